// The answer, with the options that were weighed, the dissent, and whatever was given up on the way.

import { h, notice, Part, smallPrint } from "../lib/dom.js";
import { review } from "./review.js";

export class Answer {
  #warning = new Part("div.stack");
  #review = new Part("div.stack");
  #record = new Part("div.stack.record");
  #notes = new Part("div.stack");

  constructor(debate, citations) {
    Object.assign(this, { debate, citations });
    this.text = citations.markdown({ level: 2, arrange: (blocks) => this.#withDissentMarked(blocks) });
    this.card = h(
      "section.card.report",
      { hidden: true, "aria-label": "Answer" },
      h("div.stack.answer", {}, this.#warning.element, this.text.element),
      this.#record.element,
    );
    this.element = h("div.stack", {}, this.#review.element, this.card, this.#notes.element);
  }

  /** `words` are the report's headings, in the question's `language`. */
  draw({ words, language, excerpts }) {
    const { answer, report, panel, status, notes, choice, reused } = this.debate;
    this.words = words;
    const isReview = panel?.kind === "review" && (status !== "completed" || Boolean(report?.verdict));
    const calls = this.debate.end?.tool_calls ?? [];
    this.card.hidden = isReview || !(answer || calls.length > 0);
    if (language === "zh") this.card.lang = language;

    this.text.show(isReview ? "" : answer);
    this.#review.update([isReview && report, excerpts], () => isReview && report && review(report, excerpts));
    this.#warning.update([status, calls], () => this.#warnings(calls));
    this.#record.update(report, () => report && !isReview && this.#sections(report));
    this.#notes.update([notes, choice, reused], () => [
      choice && smallPrint(choice),
      reused && smallPrint(`The ${reused} was reused from an earlier debate with the same question.`),
      notes.map(notice),
    ]);
  }

  #warnings(toolCalls) {
    const { status, end } = this.debate;
    const names = toolCalls.map(({ name }) => name).join(", ");
    return [
      ["failed", "cancelled"].includes(status) &&
        notice("This answer is unfinished, since the debate stopped."),
      end?.finish_reason === "length" && notice("This answer was cut off before its end."),
      names && h("p", {}, `It answered by calling the caller’s tools: ${names}.`),
    ];
  }

  /** A sectioned report has its own heading for the dissent. */
  #withDissentMarked(blocks) {
    const sections = [];
    for (const block of blocks) {
      if (block.tagName === "H2" || sections.length === 0) {
        sections.push(h(block.textContent === this.words.disagreements ? "div.prose.dissent" : "div.prose"));
      }
      sections.at(-1).append(block);
    }
    return sections;
  }

  /** Those of the record that the answer does not already have. */
  #sections(report) {
    const has = (key) => report[key].length > 0 && !this.debate.answer.includes(`## ${this.words[key]}\n`);
    const section = (name, key, content) => h(name, {}, h("h2", {}, this.words[key]), content);
    const prose = (text) => text && this.citations.markdown().show(text);
    const list = (key) =>
      h(
        "ul",
        {},
        report[key].map((item) => h("li", {}, prose(item))),
      );
    const dispute = ({ point, suggestion }) =>
      h(
        "li",
        {},
        prose(point),
        suggestion && h("div.soft", {}, prose(`${this.words.suggestion} ${suggestion}`)),
      );
    const option = ({ name, verdict }) => h("li", {}, h("b", {}, name), prose(verdict));
    const options = () => h("ul.options", {}, report.options.map(option));
    const disputes = () => h("ul", {}, report.disagreements.map(dispute));
    return [
      has("options") && section("div.stack", "options", options()),
      has("disagreements") && section("div.stack.dissent", "disagreements", disputes()),
      ["would_change", "missing_facts"].filter(has).map((key) => section("div.stack", key, list(key))),
    ];
  }
}
