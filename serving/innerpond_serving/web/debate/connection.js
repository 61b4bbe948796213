// Follows a debate's events, and picks them up again whenever the connection is cut or goes silent.

import { pause, request } from "../lib/api.js";

// A dead connection looks just like a quiet debate, and a new one costs little.
const LONGEST_SILENCE_MS = 4000;
const LONGEST_PAUSE_MS = 4000;

export class Connection {
  trouble = null; // in words for the user
  #last = -1; // the number of the last stored event that was applied
  #isFollowing = false;
  #mustLookAgain = false; // though the debate seems to have ended

  constructor(id, debate, signal) {
    Object.assign(this, { id, debate, signal });
  }

  /** Goes on until the debate has ended. Call it again once the debate has been resumed. */
  async follow() {
    this.#mustLookAgain = true;
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    let pauseMs = 0;
    while (!this.signal.aborted && (this.#mustLookAgain || !this.debate.end)) {
      await pause(pauseMs);
      const outcome = await this.#readOnce();
      if (outcome === "refused") break;
      pauseMs = outcome === "quiet" ? 0 : Math.min(Math.max(pauseMs * 2, 250), LONGEST_PAUSE_MS);
    }
    this.#isFollowing = false;
  }

  async #readOnce() {
    const silence = new AbortController();
    let timer;
    let hasHeard = false;
    const watch = () => {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), LONGEST_SILENCE_MS);
    };
    const wasAskedToLook = this.#mustLookAgain;
    this.#mustLookAgain = false;
    try {
      watch();
      for await (const blocks of this.#blocks(AbortSignal.any([this.signal, silence.signal]))) {
        watch();
        if (!hasHeard) this.debate.forgetUnfinished();
        hasHeard = true;
        this.trouble = null;
        blocks.forEach((block) => this.#apply(block));
      }
      return "closed";
    } catch (error) {
      if (hasHeard && silence.signal.aborted) return "quiet";
      if (error.status >= 400 && error.status < 429) {
        this.trouble = error.status === 404 ? "This debate has been deleted." : error.message;
        return "refused";
      }
      this.#mustLookAgain ||= wasAskedToLook;
      this.trouble = "The connection to the server was lost, so this page may be behind. Reconnecting…";
      return "lost";
    } finally {
      clearTimeout(timer);
    }
  }

  /** Server-sent events. EventSource will not do, since it cannot send a key. */
  async *#blocks(signal) {
    const response = await request(`debates/${this.id}/events`, {
      signal,
      headers: { "last-event-id": this.#last },
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const blocks = (rest + read.value).split("\n\n");
      rest = blocks.pop();
      yield blocks;
    }
  }

  #apply(block) {
    const lines = block.split("\n");
    const value = (name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
    if (!value("data: ")) return;
    const event = JSON.parse(value("data: "));
    if (event.error) throw new Error(event.error.message);
    this.debate.apply(event);
    this.#last = value("id: ") ?? this.#last;
  }
}
