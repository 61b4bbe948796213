// A part of the page that keeps itself up to date.

import { call, pause } from "../lib/api.js";
import { fill, h, Part, problem } from "../lib/dom.js";

const EVERY_MS = 2000;

/** `build` gets the reply from `path`, and a function that fetches it again at once. */
export async function polled(path, signal, build) {
  const part = new Part("div.stack");
  const trouble = h("div.stack");
  let latest = 0;

  async function refresh() {
    const number = ++latest;
    const reply = await call(path, { signal });
    if (number === latest) part.update(reply, () => build(reply, refresh));
  }

  async function keepRefreshing() {
    for (await pause(EVERY_MS); !signal.aborted; await pause(EVERY_MS)) {
      if (document.hidden) continue;
      try {
        await refresh();
        fill(trouble);
      } catch (error) {
        if (!trouble.firstChild) fill(trouble, problem(`This may be out of date. ${error.message}`));
      }
    }
  }

  await refresh();
  keepRefreshing();
  return h("div.stack", {}, trouble, part.element);
}
