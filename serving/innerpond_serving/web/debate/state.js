// A debate's state: a fold over its events.

import { sum } from "../lib/money.js";

const ENDINGS = ["debate.completed", "debate.failed", "debate.cancelled", "debate.waiting"];

export class Debate {
  start = null; // the first event
  turns = new Map();
  calls = new Map();
  sources = new Map(); // passages, tools' results and memories, by label
  notes = [];
  answer = "";
  end = null;
  isQueued = false;
  #toolUse = null; // the latest, whose receipt comes next

  apply(event) {
    if (ENDINGS.includes(event.type)) {
      this.end = event;
      this.answer = event.answer ?? this.answer;
    } else if (event.type.startsWith("turn.")) {
      this.#applyToTurn(event);
    } else if (event.type.startsWith("call.")) {
      this.#applyToCall(event);
    } else {
      this.#applyToDebate(event);
    }
  }

  /** A new connection sends unfinished text again from its beginning. */
  forgetUnfinished() {
    for (const turn of this.turns.values()) {
      if (turn.status === "speaking") turn.text = "";
    }
    if (!this.end) this.answer = "";
  }

  get status() {
    if (this.end) return this.end.type.split(".")[1];
    return this.isQueued ? "queued" : "running";
  }

  get report() {
    return this.end?.report ?? null;
  }

  total(field) {
    return sum([...this.calls.values()].map((call) => call[field]));
  }

  #applyToDebate(event) {
    switch (event.type) {
      case "debate.started":
        Object.assign(this, { start: event, terms: event.terms, panel: event.panel });
        break;
      case "debate.queued":
        Object.assign(this, { end: null, isQueued: true });
        break;
      case "debate.dequeued":
        Object.assign(this, { terms: event.terms, isQueued: false });
        break;
      case "debate.resumed":
        Object.assign(this, { terms: event.terms, end: null, answer: "", isQueued: false });
        break;
      case "debate.degraded":
        this.notes.push(event.note);
        break;
      case "mode.chosen":
        Object.assign(this, { panel: event.panel, choice: event.reason });
        break;
      case "cache.hit":
        this.reused = event.part;
        break;
      case "answer.text":
        this.answer += event.text;
        break;
      case "memory.recalled":
        this.#addSources(event.memories);
        break;
      case "memory.forgotten":
        this.sources.clear();
        for (const turn of this.turns.values()) Object.assign(turn, { text: "", status: "lost" });
        break;
      case "sources.read":
        this.#addSources(event.new);
        break;
      case "tool.used":
        this.#addSources(event.new ? [event.new] : []);
        this.turns.get(event.use.turn)?.toolUses.push(event.use);
        this.#toolUse = event.use;
    }
  }

  #addSources(sources) {
    for (const source of sources) this.sources.set(source.label, source);
  }

  #applyToTurn(event) {
    if (event.type === "turn.started" || !this.turns.has(event.turn.id)) {
      this.turns.set(event.turn.id, {
        ...event.turn,
        text: "",
        status: "speaking",
        remarks: [],
        toolUses: [],
        cites: [],
      });
    }
    const turn = this.turns.get(event.turn.id);
    switch (event.type) {
      case "turn.text":
        turn.text += event.text;
        break;
      case "turn.restarted":
        turn.text = "";
        turn.remarks.push("It was cut off, and began again.");
        break;
      case "turn.ruled_out":
        turn.text = "";
        turn.remarks.push(`One try was ruled out, as ${event.reason}.`);
        break;
      case "turn.finished":
        Object.assign(turn, {
          text: event.text,
          status: "finished",
          cites: event.cites,
          isCut: event.is_cut,
        });
        if (event.directive)
          turn.remarks.push(`Directive: ${event.directive.action} ${event.directive.item}`);
        break;
      case "turn.lost":
        Object.assign(turn, { text: "", status: "lost" });
        turn.remarks.push(`This turn was lost: ${event.reason}`);
    }
  }

  #applyToCall(event) {
    const call = event.receipt ?? {
      ...event.if_interrupted,
      status: "running",
      cost_usd: "0",
      large_usd: "0",
    };
    if (call.choice === "tool") {
      call.tier = "tool";
      const use = this.#toolUse;
      if (event.receipt && use?.turn === call.turn && use.tool === call.model) call.use = use;
    }
    this.#toolUse = null;
    this.calls.set(call.id, call);
  }
}
