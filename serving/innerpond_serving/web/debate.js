// One debate, live or replayed.

import { call, download, events } from "./api.js";
import { button, empty, field, fill, form, h, problem, usd } from "./dom.js";
import { markdown } from "./markdown.js";
import { costs, timeline } from "./receipt.js";
import { Debate } from "./state.js";
import { Turns } from "./turns.js";

const DISSENT = ["Remaining disagreements", "尚存分歧"];
const STOPS = {
  converged: "the panel agreed", no_new_points: "no new points", max_rounds: "all rounds were run",
  budget: "cut to fit the price", deadline: "cut to fit the deadline", escalated: "escalated", direct: "a direct answer",
};

export async function debateView(id, signal) {
  const stored = await call(`debates/${encodeURIComponent(id)}`, { signal });
  if (!stored.text_stored) throw new Error("This server stores no text, so the debate cannot be shown.");
  document.title = `${stored.question.slice(0, 60)} · InnerPond`;
  return new View(stored, signal).element;
}

class View {
  #debate = new Debate();
  #turns = new Turns();
  #last = -1;
  #shown = {};
  #parts = {
    state: h("div.row", { role: "status" }), actions: h("div.stack"), meters: h("div.meters"), notes: h("div.stack"),
    report: h("section.card.report", { hidden: true, "aria-label": "Report" }), receipt: h("div.receipt"),
  };

  constructor(stored, signal) {
    Object.assign(this, { id: stored.id, signal });
    const { state, actions, meters, notes, report, receipt } = this.#parts;
    const [title, ...rest] = stored.question.trim().split("\n");
    const isLong = rest.length > 0 || title.length > 240;
    this.element = h("div.stack", {},
      h("h1", {}, title.slice(0, 240)),
      isLong && h("details", {}, h("summary", {}, "The whole question"), h("pre", {}, stored.question)),
      h("div.heading", {}, state, meters), actions, notes, report, this.#turns.element, receipt);
    const timer = setInterval(() => this.#draw(), 100);
    signal.addEventListener("abort", () => clearInterval(timer));
    this.#follow();
  }

  async #follow() {
    for (let pause = 500; !this.signal.aborted; pause = Math.min(pause * 2, 5000)) {
      this.#debate.forgetUnfinished();
      try {
        for await (const [number, event] of events(this.id, this.#last, this.signal)) {
          if (event.error) throw new Error(event.error.message);
          this.#debate.apply(event);
          [this.#last, this.trouble, pause] = [number ?? this.#last, null, 500];
        }
        if (this.#debate.end) return;
      } catch (error) {
        this.trouble = error.status < 500 ? error.message : "The connection was lost. The debate goes on; reconnecting…";
        if (error.status < 500) return;
      }
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  /** A part is rebuilt only when what it shows has changed, so that focus and selections last. */
  #update(name, version, build) {
    if (this.#shown[name] !== (this.#shown[name] = String(version))) fill(this.#parts[name], build());
  }

  #draw() {
    const debate = this.#debate;
    this.#update("notes", [this.trouble, debate.notes.length, debate.choice], () => [
      this.trouble && problem(this.trouble),
      debate.choice && h("p.soft", {}, debate.choice),
      debate.notes.map((note) => h("p.notice", {}, note)),
    ]);
    if (!debate.terms) return;
    this.#turns.draw(debate);
    this.#update("state", [debate.status, debate.panel], () => [
      h(`span.badge.${debate.status}`, {}, debate.status),
      h("span.soft", {}, [debate.panel, STOPS[debate.end?.stop_reason]].filter(Boolean).join(" · ")),
    ]);
    this.#update("actions", debate.end ? this.#last : "running", () => this.#actions());
    this.#update("meters", [this.#last, debate.seconds.toFixed(1)], () => this.#meters());
    this.#update("receipt", [this.#last, debate.seconds.toFixed(0)], () => debate.calls.size > 0 && [timeline(debate), costs(debate)]);
    this.#update("report", [debate.answer.length, debate.status], () => this.#report());
    this.#parts.report.hidden = !debate.answer;
  }

  #meters() {
    const debate = this.#debate;
    const [spent, cap, limit] = [debate.total("cost_usd"), Number(debate.terms.max_cost_usd), debate.terms.deadline_s];
    const meter = (name, used, most, words) =>
      h("label.meter", {}, h("span", {}, h("b", {}, name), ` ${words}`), h("progress", { max: most || 1, value: most - used }));
    return [
      meter("Budget", spent, cap, `${usd(spent)} of ${usd(cap)}`),
      meter("Clock", debate.seconds, limit, `${debate.seconds.toFixed(1)} of ${limit.toFixed(0)} s`),
    ];
  }

  #report() {
    const sections = [];
    for (const block of markdown(this.#debate.answer, (label) => this.#turns.cite(label))) {
      if (block.tagName === "H3" || !sections.length) {
        sections.push(h(DISSENT.includes(block.textContent) ? "div.dissent" : "div"));
      }
      sections.at(-1).append(block);
    }
    return sections;
  }

  #actions() {
    const { status, end } = this.#debate;
    const post = (action, body = {}) => call(`debates/${this.id}/${action}`, { body });
    const resume = async (body) => {
      await post("resume", body);
      this.#follow();
    };
    const cancel = () => button("Cancel", () => post("cancel").then(() => end && this.#follow()));
    const question = end?.question ?? end?.report?.escalation;
    if (!end) return h("div.row", {}, cancel());
    return [
      status === "failed" && problem(end.message),
      status === "cancelled" && empty("This debate was cancelled. Its finished turns are kept."),
      question && form(".card.stack.dissent", resume,
        h("h2", {}, "The panel needs your ruling"),
        markdown(question, (label) => this.#turns.cite(label)),
        field("Your ruling", h("textarea", { name: "ruling", rows: 2, maxlength: 4000, required: true })),
        h("div.row", {}, h("button.primary", {}, "Rule, and write the report"),
          status === "waiting" && [button("Keep both positions", () => resume()), cancel()])),
      h("div.row", {},
        ["failed", "cancelled"].includes(status) && button("Resume", () => resume(), { class: "primary" }),
        h("span.soft", {}, "Export"),
        Object.entries({ HTML: "html", Markdown: "md", JSON: "json" }).map(([name, ending]) => button(name, () =>
          download(`debates/${this.id}/export?format=${name.toLowerCase()}`, `debate-${this.id.slice(0, 8)}.${ending}`))),
        status === "completed" && rating((value) => post("feedback", { rating: value }))),
    ];
  }
}

function rating(send) {
  const label = h("span.soft", { role: "status" }, "Rate");
  const stars = [1, 2, 3, 4, 5].map((value) => button("★", async () => {
    await send(value);
    stars.forEach((star, at) => star.classList.toggle("lit", at < value));
    label.textContent = `Rated ${value} of 5`;
  }, { class: "star", "aria-label": `Rate ${value} of 5` }));
  return h("span.row.rating", {}, label, h("span", {}, stars));
}
