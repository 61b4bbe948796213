// The debate itself, as a card for each turn. Those who speak at once stand side by side.

import { badge, h, notice, Part, smallPrint } from "../lib/dom.js";
import { counted, dotted } from "../lib/format.js";
import { sum, usd } from "../lib/money.js";

const COLOURS = 6;
const CONCLUSIONS = ["report", "answer"];

export class Turns {
  #summary = h("h2");
  #rows = h("div.stack");
  #cards = new Map();
  #colours = new Map();
  #row = null;
  #wasUnfolded = null; // by this code, as against by the reader

  constructor(debate, citations) {
    Object.assign(this, { debate, citations });
    this.element = h("details.turns", { hidden: true }, h("summary", {}, this.#summary), this.#rows);
  }

  reveal(turnId) {
    const { element } = this.#cards.get(turnId);
    this.element.open = true;
    element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "center" });
  }

  draw() {
    const { turns, calls, status } = this.debate;
    const title = `The debate (${counted(turns.size, "turn")})`;
    if (this.#summary.textContent !== title) this.#summary.textContent = title;
    this.element.hidden = turns.size === 0;
    const shouldUnfold = status !== "completed"; // until there is an answer, the debate is what there is to read
    if (shouldUnfold !== this.#wasUnfolded) this.element.open = shouldUnfold;
    this.#wasUnfolded = shouldUnfold;

    const callsByTurn = Map.groupBy(calls.values(), (call) => call.turn);
    for (const turn of turns.values()) {
      const card = this.#cards.get(turn.id) ?? this.#place(turn);
      card.draw(turn, callsByTurn.get(turn.id) ?? []);
    }
  }

  #place(turn) {
    if (!this.#colours.has(turn.role)) this.#colours.set(turn.role, this.#colours.size % COLOURS);
    const card = new TurnCard(turn.id, this.#colours.get(turn.role), this.debate, this.citations);
    const isScheduled = turn.step >= 0;
    const name = isScheduled && turn.round ? `${turn.stage}, round ${turn.round}` : turn.stage;
    const isSameStep = isScheduled && turn.step === this.#row?.step;
    if (this.#row?.name !== name && !isSameStep) {
      this.#row = { name, step: turn.step, element: h("div.speakers") };
      this.#rows.append(h("h3.stage", {}, name), this.#row.element);
    }
    this.#row.element.append(card.element);
    this.#cards.set(turn.id, card);
    return card;
  }
}

class TurnCard {
  #header = new Part("header");
  #before = new Part("div.stack");
  #after = new Part("div.stack");

  constructor(id, colour, debate, citations) {
    Object.assign(this, { debate, citations });
    this.text = citations.markdown({ turnId: id, level: 4 });
    this.element = h(
      `article.turn.voice${colour}`,
      { id, tabindex: -1 },
      this.#header.element,
      this.#before.element,
      this.text.element,
      this.#after.element,
    );
  }

  draw(turn, calls) {
    const isOver = Boolean(this.debate.end);
    const isShownAbove =
      CONCLUSIONS.includes(turn.stage) &&
      Boolean(this.debate.answer) &&
      this.debate.answer.startsWith(turn.text);
    const wasLeftUnfinished = turn.status === "speaking" && isOver;
    this.element.classList.toggle("live", turn.status === "speaking" && !isOver);
    this.#header.update(
      calls.map(({ status }) => status),
      () => header(turn, calls),
    );
    this.#before.update([turn.toolUses.length, isShownAbove], () => [
      turn.option && h("p", {}, h("b", {}, `For “${turn.option}”`)),
      turn.stage === "proposal" && h("p", {}, h("b", {}, "A draft of the answer")),
      turn.toolUses.map((use) => this.#toolUse(use)),
      isShownAbove && turn.status !== "lost" && h("p.soft", {}, "Its words are the answer above."),
    ]);
    this.text.show(isShownAbove ? "" : turn.text);
    this.#after.update([turn.remarks, wasLeftUnfinished, turn.isCut], () => [
      turn.remarks.map(notice),
      turn.isCut && notice("It was cut off at its limit."),
      wasLeftUnfinished && notice("It had not finished when the debate stopped."),
    ]);
  }

  #toolUse({ tool, arguments: given, label, failure }) {
    const outcome = label ? this.citations.buttons(`[${label}]`) : `No result: ${failure}`;
    return smallPrint("It called ", h("code", {}, `${tool} ${given}`), ". ", outcome);
  }
}

function header(turn, calls) {
  const modelCalls = calls.filter(({ tier }) => tier !== "tool");
  const call = modelCalls.findLast(({ status }) => ["ok", "running"].includes(status)) ?? modelCalls.at(-1);
  const cost = call && call.status !== "running" && usd(sum(calls.map(({ cost_usd }) => cost_usd)));
  return [
    h("b", {}, turn.role),
    h("span.soft", {}, turn.id),
    call && [badge(call.tier), h("span.soft.model", {}, dotted(call.model, cost))],
  ];
}
