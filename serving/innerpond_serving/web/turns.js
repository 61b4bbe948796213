// The speakers' cards. Those who speak at once, or answer each other, stand side by side.

import { fill, h, usd } from "./dom.js";
import { markdown } from "./markdown.js";

export class Turns {
  element = h("section.stack", { "aria-label": "The debate" });
  #cards = new Map();
  #colours = new Map();
  #row = null;

  cite(label) {
    const jump = (event) => {
      event.preventDefault();
      this.#cards.get(label).focus({ preventScroll: true });
      this.#cards.get(label).scrollIntoView({ block: "center" });
    };
    return this.#cards.has(label) ? h("a.cite", { href: location.hash, onclick: jump }, label) : null;
  }

  draw(debate) {
    for (const turn of debate.turns.values()) {
      const isLive = turn.status === "speaking" && !debate.end;
      const card = this.#cards.get(turn.id) ?? this.#place(turn);
      card.classList.toggle("live", isLive);
      if (turn.isStale) this.#write(card, turn, [...debate.calls.values()].filter((call) => call.turn === turn.id));
      turn.isStale = false;
    }
  }

  #place(turn) {
    if (!this.#colours.has(turn.role)) this.#colours.set(turn.role, this.#colours.size % 6);
    const card = h(`article.turn.voice${this.#colours.get(turn.role)}`, { id: turn.id, tabindex: -1 });
    const name = `${turn.stage}${turn.round && turn.step >= 0 ? `, round ${turn.round}` : ""}`;
    const isSameStep = turn.step >= 0 && turn.step === this.#row?.step;
    if (this.#row?.name !== name && !isSameStep) {
      this.#row = { name, step: turn.step, element: h("div.speakers") };
      this.element.append(h("h2.stage", {}, name), this.#row.element);
    }
    this.#row.element.append(card);
    this.#cards.set(turn.id, card);
    return card;
  }

  #write(card, turn, calls) {
    const call = calls.findLast(({ status }) => ["ok", "running"].includes(status)) ?? calls.at(-1);
    const cost = calls.reduce((sum, { cost_usd }) => sum + cost_usd, 0);
    const isAnswer = ["report", "answer"].includes(turn.stage) && turn.status !== "lost";
    fill(card,
      h("header", {}, h("b", {}, turn.role), h("span.soft", {}, turn.id),
        call && [h(`span.badge.${call.tier}`, {}, call.tier), h("span.soft.model", {}, call.model)],
        call && call.status !== "running" && h("span.soft.cost", {}, usd(cost))),
      turn.option && h("p", {}, h("b", {}, `For “${turn.option}”`)),
      turn.stage === "proposal" && h("p", {}, h("b", {}, "A draft of the answer")),
      isAnswer ? h("p.soft", {}, `The ${turn.stage} is at the top of the page.`) : markdown(turn.text, (label) => this.cite(label)),
      turn.remarks.map((remark) => h("p.notice", {}, remark)),
      call && h("footer", {}, `${call.endpoint}: ${call.reason}`));
  }
}
