// What a person can do with a debate: stop, resume or rule on it, and then rate, export or delete it.

import { call, download } from "../lib/api.js";
import { formDialog } from "../lib/dialogs.js";
import { h, notice, Part, problem } from "../lib/dom.js";
import { button, field, form } from "../lib/forms.js";

const EXPORTS = { HTML: "html", Markdown: "md", JSON: "json" };
const rulings = new Map(); // as typed so far, by debate

export class Actions {
  pending = new Part("div.stack"); // what the debate needs now, which goes above the answer
  finished = new Part("div.stack");

  /** `onChange` is called when the debate may have been resumed or stopped. */
  constructor(id, debate, citations, onChange) {
    Object.assign(this, { id, debate, citations, onChange });
  }

  draw(rating) {
    const { status, end } = this.debate;
    const escalation = end?.question ?? end?.report?.escalation;
    this.pending.update([status, end?.message, escalation], () => [
      this.#standing(),
      escalation && this.#rulingForm(escalation),
    ]);
    this.finished.update(status, () => end && this.#toolbar(rating));
  }

  async #post(action, body = {}) {
    try {
      await call(`debates/${this.id}/${action}`, { body });
    } finally {
      this.onChange(); // a refusal often means that someone else got there first
    }
  }

  #stopButton() {
    return button("Stop the debate", () => this.#post("cancel"));
  }

  #standing() {
    const { status, end } = this.debate;
    const resume = h(
      "div.row",
      {},
      button("Resume", () => this.#post("resume"), { class: "primary" }),
    );
    switch (status) {
      case "queued":
        return [
          notice("It waits in the queue. Its deadline starts when it does."),
          h("div.row", {}, this.#stopButton()),
        ];
      case "running":
        return h("div.row", {}, this.#stopButton());
      case "failed":
        return [problem(`The debate failed. ${end.message}`), resume];
      case "cancelled":
        return [
          notice("The debate was stopped. Its finished turns are kept, and it can go on from them."),
          resume,
        ];
    }
    return null;
  }

  #rulingForm(escalation) {
    const ruling = h(
      "textarea",
      {
        name: "ruling",
        rows: 2,
        maxlength: 4000,
        "data-missing": "Write your ruling first.",
        oninput: () => rulings.set(this.id, ruling.value),
      },
      rulings.get(this.id),
    );
    const otherWays = [button("Keep both positions", () => this.#post("resume")), this.#stopButton()];
    return form(
      ".stack.dissent",
      (values) => this.#post("resume", values),
      h("h2", {}, "The panel needs your ruling"),
      this.citations.markdown().show(escalation),
      field("Your ruling", ruling),
      h(
        "div.row",
        {},
        h("button.primary", {}, "Rule, and write the answer"),
        this.debate.status === "waiting" && otherWays,
      ),
    );
  }

  #toolbar(rating) {
    const exportButton = ([name, ending]) =>
      button(name, () =>
        download(
          `debates/${this.id}/export?format=${name.toLowerCase()}`,
          `debate-${this.id.slice(0, 8)}.${ending}`,
        ),
      );
    return h(
      "div.row.apart",
      {},
      this.debate.status === "completed" && this.#stars(rating),
      h(
        "div.row",
        {},
        h("span.soft", {}, "Export"),
        Object.entries(EXPORTS).map(exportButton),
        button("Delete", () => this.#delete(), { class: "danger" }),
      ),
    );
  }

  #stars(rating) {
    const label = h("span.soft", { role: "status" });
    const show = (given) => {
      label.textContent = given ? `Rated ${given} of 5` : "Rate this answer";
      stars.forEach((star, index) => {
        star.textContent = index < given ? "★" : "☆";
        star.ariaPressed = String(index + 1 === given);
      });
    };
    let sending = Promise.resolve(); // in order, so that the last click is the rating that stands
    const rate = async (given) => {
      const send = () => call(`debates/${this.id}/feedback`, { body: { rating: given } });
      sending = sending.then(send, send);
      await sending;
      show(given);
    };
    const stars = [1, 2, 3, 4, 5].map((value) =>
      button("☆", () => rate(value), { class: "star", "aria-label": `Rate ${value} of 5` }),
    );
    show(rating);
    return h("div.row", {}, h("span", {}, stars), label);
  }

  async #delete() {
    const work = () => call(`debates/${this.id}`, { method: "DELETE" });
    const { memory } = this.debate.start;
    const wasDeleted = await formDialog(
      { title: "Delete this debate?", action: "Delete it", isDestructive: true, work },
      h(
        "p",
        {},
        "Its question, answer, turns and ratings will be gone for good. What it cost stays in the spending figures.",
      ),
      memory &&
        h("p", {}, `The memories that it added to “${memory}” go too, with all that was derived from them.`),
    );
    if (wasDeleted) location.replace("#/history");
  }
}
