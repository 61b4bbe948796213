// One debate, live or replayed: its answer first, then the debate itself, then the receipt.

import { call } from "../lib/api.js";
import { badge, h, meter, Part, problem } from "../lib/dom.js";
import { dotted, duration, when } from "../lib/format.js";
import { usd } from "../lib/money.js";
import { Actions } from "./actions.js";
import { Answer } from "./answer.js";
import { Citations } from "./citations.js";
import { Connection } from "./connection.js";
import { followUp, question } from "./conversation.js";
import { receipt } from "./receipt.js";
import { Debate } from "./state.js";
import { Turns } from "./turns.js";

const DRAW_EVERY_MS = 100;
const STOPS = {
  converged: "the panel agreed",
  no_new_points: "it stopped when no new points came",
  budget: "cut to fit the price",
  deadline: "cut to fit the deadline",
  escalated: "the panel was deadlocked",
  direct: "a direct answer",
};

export async function debateView({ argument, setup, signal }) {
  const view = new DebateView(encodeURIComponent(argument), setup, signal);
  await view.open();
  return view.element;
}

class DebateView {
  #debate = new Debate();
  #facts; // what the server knows beyond the events, as of `#factsAt`
  #factsAt;
  #factsFor = {}; // the status and the ending for which they were fetched
  #isFetchingFacts = false;
  #parts = {
    question: new Part("div.stack"),
    status: new Part("div.row", { role: "status" }),
    meters: new Part("div.meters"),
    trouble: new Part("div.stack"),
    followUp: new Part("div.stack"),
    receipt: new Part("div.stack"),
  };

  constructor(id, setup, signal) {
    Object.assign(this, { id, setup, signal });
    const debate = this.#debate;
    this.connection = new Connection(id, debate, signal);
    const citations = new Citations(debate, (turnId) => this.turns.reveal(turnId));
    this.turns = new Turns(debate, citations);
    this.answer = new Answer(debate, citations);
    this.actions = new Actions(id, debate, citations, () => this.connection.follow());
    const parts = this.#parts;
    this.element = h(
      "div.stack",
      {},
      parts.question.element,
      h("div.heading", {}, parts.status.element, parts.meters.element),
      parts.trouble.element,
      this.actions.pending.element,
      this.answer.element,
      this.actions.finished.element,
      parts.followUp.element,
      this.turns.element,
      parts.receipt.element,
    );
  }

  async open() {
    await this.#fetchFacts();
    if (!this.#facts.text_stored)
      throw new Error("No text of this debate was stored, so it cannot be shown.");
    this.connection.follow();
    const timer = setInterval(() => this.#draw(), DRAW_EVERY_MS);
    this.signal.addEventListener("abort", () => clearInterval(timer));
  }

  async #fetchFacts() {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(15_000)]);
    this.#facts = await call(`page/debates/${this.id}`, { signal });
    this.#factsAt = Date.now();
  }

  /** The clock and a review's code come from the server, so they are fetched again when the status changes. */
  async #keepFactsCurrent() {
    const { status, end } = this.#debate;
    if (this.#isFetchingFacts || (this.#factsFor.status === status && this.#factsFor.end === end)) return;
    this.#isFetchingFacts = true;
    try {
      await this.#fetchFacts();
      this.#factsFor = { status, end };
      this.#isFetchingFacts = false;
    } catch {
      setTimeout(() => (this.#isFetchingFacts = false), 3000); // the connection tells the user
    }
  }

  get #seconds() {
    const { status, elapsed_s } = this.#facts;
    return status === "running" ? elapsed_s + (Date.now() - this.#factsAt) / 1000 : elapsed_s;
  }

  #draw() {
    const debate = this.#debate;
    const parts = this.#parts;
    const { trouble } = this.connection;
    parts.trouble.update(trouble, () => trouble && problem(trouble));
    if (!debate.start) return;
    this.#keepFactsCurrent();
    const seconds = this.#seconds;
    const spent = debate.total("cost_usd");
    const callStatuses = [...debate.calls.values()].map(({ status }) => status);

    parts.question.update(true, () => {
      document.title = `${debate.start.request.question.slice(0, 60)} · InnerPond`;
      return question(debate.start);
    });
    parts.status.update([debate.status, debate.panel?.name], () => this.#status());
    parts.meters.update([spent, debate.terms, duration(seconds)], () => this.#meters(spent, seconds));
    this.turns.draw();
    this.answer.draw(this.#facts);
    this.actions.draw(this.#facts.rating);
    const mayFollowUp = debate.status === "completed" && this.setup.stores_text;
    parts.followUp.update(mayFollowUp, () => mayFollowUp && followUp(debate, this.setup, this.signal));
    parts.receipt.update(
      [callStatuses, Math.round(seconds), this.#facts.upkeep],
      () => debate.calls.size > 0 && receipt(debate, seconds, this.#facts.upkeep),
    );
  }

  #status() {
    const { status, panel, end } = this.#debate;
    return [
      badge(status),
      h("span.soft", {}, dotted(panel?.name, STOPS[end?.stop_reason], when(this.#facts.created_at))),
    ];
  }

  #meters(spent, seconds) {
    const { max_cost_usd: cap, deadline_s: deadline } = this.#debate.terms;
    return [
      meter("Budget", Number(spent), Number(cap), `${usd(spent)} used of ${usd(cap)}`),
      meter("Clock", seconds, deadline, `${duration(seconds)} used of ${duration(deadline)}`),
    ];
  }
}
