// A debate's place in its conversation: what was asked, what came before, and the form for what comes next.

import { QuestionForm } from "../ask/form.js";
import { h, scrollable } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { Markdown } from "../lib/markdown.js";

const LONG_TITLE = 90; // characters, beyond which it is set smaller
const LONGEST_TITLE = 500;

export function question({ request, echoed, panel }) {
  const whole = request.question.trim();
  const isShort = whole.length <= LONGEST_TITLE && panel?.kind !== "review"; // whose code is shown below
  const opening = isShort ? whole : whole.split("\n", 1)[0];
  const title = opening.length > LONGEST_TITLE ? `${opening.slice(0, LONGEST_TITLE)}…` : opening;
  return [
    request.history.length > 0 && earlier(request.history, echoed?.previous_response_id),
    h(title.length > LONG_TITLE ? "h1.as-typed.long-title" : "h1.as-typed", {}, title),
    title !== whole && folded("The whole question", () => scrollable("pre", whole)),
    request.files.length > 0 &&
      h(
        "ul.files",
        { "aria-label": "Files" },
        request.files.map(({ name }) => h("li", {}, name)),
      ),
  ];
}

/** Its content may be very long, so it is built only if someone opens it. */
function folded(summary, build) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

function earlier(messages, responseId) {
  const message = ({ role, text }) => {
    if (role === "user") return h("p.as-typed.asked", {}, text);
    return h("div.card", {}, new Markdown().show(text));
  };
  const previous = responseId && `#/debates/${encodeURIComponent(responseId.replace("resp_", ""))}`;
  return h(
    "div.stack",
    {},
    previous && h("p", {}, h("a", { href: previous }, "← The debate that this follows")),
    folded(`Earlier in this conversation (${counted(messages.length, "message")})`, () =>
      h("div.stack", {}, messages.map(message)),
    ),
  );
}

/** A follow-up keeps the settings that its debate had. */
export function followUp({ start }, setup, signal) {
  const cap = Number(start.asked_usd ?? start.terms.max_cost_usd);
  const deadline = start.terms.deadline_s;
  // A question about a review is no diff to review.
  const panel =
    setup.panels.find(({ model, reviews }) => model === start.model && !reviews) ?? setup.panels[0];
  const settings = {
    model: panel.model,
    price: cap === Number(setup.max_cost_usd) ? "" : cap.toFixed(9).replace(/\.?0+$/, ""),
    deadline: deadline === setup.deadline_s ? "" : String(deadline),
    memory: start.memory,
    local: start.terms.privacy === "local",
    tools: start.tools?.filter((name) => setup.tools.some((tool) => tool.name === name)) ?? null,
  };
  return new QuestionForm({ setup, signal, previous: { id: start.debate_id, settings } }).element;
}
