// A debate's state: a fold over its events.

export class Debate {
  turns = new Map();
  calls = new Map();
  notes = [];
  answer = "";
  end = null;
  isQueued = false;
  #clock = { seconds: 0, at: performance.now() };

  apply(event) {
    const turn = this.turns.get(event.turn?.id);
    if (turn) turn.isStale = true;
    switch (event.type) {
      case "debate.started":
        Object.assign(this, { terms: event.terms, panel: event.panel?.name });
        break;
      case "debate.queued":
        Object.assign(this, { end: null, isQueued: true });
        break;
      case "debate.dequeued":
        Object.assign(this, { terms: event.terms, isQueued: false });
        this.#clock = { seconds: 0, at: performance.now() };
        break;
      case "debate.resumed":
        Object.assign(this, { terms: event.terms, end: null, answer: "", isQueued: false });
        this.#clock = { seconds: event.elapsed_s, at: performance.now() };
        break;
      case "mode.chosen":
        Object.assign(this, { panel: event.panel?.name, choice: event.reason });
        break;
      case "turn.started":
        this.turns.set(event.turn.id, { ...event.turn, text: "", remarks: [], status: "speaking", isStale: true });
        break;
      case "turn.text":
        turn.text += event.text;
        break;
      case "turn.restarted":
      case "turn.ruled_out":
        turn.text = "";
        turn.remarks.push(event.reason ? `One try was ruled out, as ${event.reason}.` : "It was cut off, and began again.");
        break;
      case "turn.finished":
        Object.assign(turn, { text: event.text, status: "finished" });
        if (event.directive) turn.remarks.push(`Directive: ${event.directive.action} ${event.directive.item}`);
        break;
      case "turn.lost":
        Object.assign(turn, { text: "", status: "lost" }).remarks.push(`This turn was lost: ${event.reason}`);
        break;
      case "call.started":
      case "call.finished":
        this.#record(event.receipt ?? { ...event.if_interrupted, status: "running", cost_usd: 0, large_usd: 0 });
        break;
      case "answer.text":
        this.answer += event.text;
        break;
      case "debate.degraded":
        this.notes.push(event.note);
        break;
      case "debate.completed":
        this.answer = event.answer;
        this.end = event;
        break;
      case "debate.failed":
      case "debate.cancelled":
      case "debate.waiting":
        this.end = event;
    }
  }

  /** A new connection sends unfinished text again from its beginning. */
  forgetUnfinished() {
    for (const turn of this.turns.values()) if (turn.status === "speaking") turn.text = "";
    if (!this.end) this.answer = "";
  }

  get status() {
    return this.end?.type.split(".")[1] ?? (this.isQueued ? "queued" : "running");
  }

  get seconds() {
    return this.#clock.seconds + (this.end || this.isQueued ? 0 : (performance.now() - this.#clock.at) / 1000);
  }

  total(field) {
    return [...this.calls.values()].reduce((sum, call) => sum + call[field], 0);
  }

  #record(receipt) {
    const call = { ...receipt, cost_usd: Number(receipt.cost_usd), large_usd: Number(receipt.large_usd) };
    if (call.choice === "tool") call.tier = "tool";
    this.calls.set(call.id, call);
    this.#clock = { seconds: Math.max(this.#clock.seconds, call.start_s + call.duration_s), at: performance.now() };
    if (this.turns.has(call.turn)) this.turns.get(call.turn).isStale = true;
  }
}
