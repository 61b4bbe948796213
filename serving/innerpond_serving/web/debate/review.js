// A code review: its verdict, and each finding beside the code that it is about.

import { badge, card, h, notice, scrollable, smallPrint, withCode } from "../lib/dom.js";
import { counted } from "../lib/format.js";

const VERDICT_TONES = { pass: "good", fail: "bad", incomplete: "warn" };
const SEVERITY_TONES = { critical: "bad", high: "bad", medium: "warn" };
const LINE_CLASSES = { "+": ".added", "-": ".removed", "@": ".hunk", " ": "" };

/** `excerpts` has the lines around each finding, in the same order. */
export function review(report, excerpts) {
  const item = (words) => h("li", {}, words);
  const skipped = ({ file, reason }) => item([h("code", {}, file), ": ", withCode(reason)]);
  const dismissed = (finding) =>
    item([h("code", {}, placeOf(finding)), ": ", withCode(`${finding.issue} ${finding.ruling}`)]);
  return [
    h(
      `section.card.stack.verdict.${VERDICT_TONES[report.verdict]}`,
      {},
      h("h2", {}, `Verdict: ${report.verdict}`),
      h("p", {}, withCode(report.recommendation)),
    ),
    report.unreviewed.length > 0 && card("Not reviewed", h("ul", {}, report.unreviewed.map(skipped))),
    report.findings.map((finding, index) => findingCard(finding, excerpts[index] ?? [])),
    report.disagreements.length > 0 &&
      h(
        "section.stack.dissent",
        {},
        h("h2", {}, "Remaining disagreements"),
        h(
          "ul",
          {},
          report.disagreements.map(({ point }) => item(withCode(point))),
        ),
      ),
    report.dismissed.length > 0 &&
      card("Raised, and then dismissed", h("ul", {}, report.dismissed.map(dismissed))),
    h(
      "details",
      {},
      h(
        "summary",
        {},
        `${counted(report.reviewed.length, "file")} reviewed, ${report.left_out.length} left out`,
      ),
      h(
        "ul",
        {},
        report.reviewed.map((file) => item(h("code", {}, file))),
        report.left_out.map(skipped),
      ),
    ),
  ];
}

function placeOf({ file, line }) {
  return line ? `${file}:${line}` : file || "?";
}

function findingCard(finding, lines) {
  const said = (label, text) => text && h("p", {}, h("b", {}, `${label}: `), withCode(text));
  return h(
    "article.card.stack.finding",
    {},
    h(
      "h2.row",
      {},
      badge(finding.severity, SEVERITY_TONES[finding.severity] ?? "plain"),
      h("code", {}, placeOf(finding)),
    ),
    h(
      "div.beside",
      {},
      h(
        "div.stack",
        {},
        h("p", {}, withCode(finding.issue)),
        said("Fix", finding.fix),
        finding.also.map((words) => said("Also said", words)),
        said("On a second look", finding.ruling),
        !finding.located && notice("This place is the reviewer’s word alone: it was not found in the code."),
        finding.reviewers.length > 0 && smallPrint(`Raised by ${finding.reviewers.join(", ")}`),
      ),
      lines.length > 0 && scrollable("div.code", h("div", {}, lines.map(codeLine))),
    ),
  );
}

function codeLine({ number, mark, text, is_meant }) {
  const hasNumber = mark === " " || mark === "+";
  return h(
    `div.line${LINE_CLASSES[mark]}${is_meant ? ".meant" : ""}`,
    {},
    h("span.number", {}, hasNumber && String(number)),
    h(is_meant ? "mark" : "span", {}, `${mark} ${text}`),
  );
}
