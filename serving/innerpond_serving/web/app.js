// Shows the view that the address names.

import { askView } from "./ask/view.js";
import { debateView } from "./debate/view.js";
import { historyView } from "./history.js";
import { keyView } from "./key.js";
import { call, key } from "./lib/api.js";
import { closeDialogs } from "./lib/dialogs.js";
import { fill, h, problem } from "./lib/dom.js";
import { button } from "./lib/forms.js";
import { memoryView } from "./memory/view.js";
import { operationsView } from "./operations/view.js";

const VIEWS = {
  "": askView,
  debates: debateView,
  history: historyView,
  memory: memoryView,
  operations: operationsView,
  key: ({ setup }) => keyView({ setup, then: () => (location.hash = "#/") }),
};
const main = document.querySelector("main");
const places = new Map(); // what each entry of the tab's history keeps, for when the user comes back to it
let place = {};
let leaving = new AbortController();

function leave() {
  leaving.abort();
  leaving = new AbortController();
  closeDialogs();
  return leaving.signal;
}

function enterPlace() {
  place.scrollY = scrollY;
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  if (!places.has(history.state.entry)) places.set(history.state.entry, {});
  place = places.get(history.state.entry);
}

function display(view) {
  fill(main, view);
  const title = main.querySelector("h1")?.textContent.slice(0, 60);
  document.title = title ? `${title} · InnerPond` : "InnerPond";
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, place.scrollY ?? 0);
}

async function show() {
  const signal = leave();
  enterPlace();
  const [, name = "", argument = ""] = location.hash.split("/");
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  let view;
  try {
    if (!Object.hasOwn(VIEWS, name)) throw new Error("There is no such page.");
    const setup = await call("page/setup", { signal });
    document.querySelector('nav a[href="#/operations"]').textContent =
      setup.role === "tenant" ? "Spend" : "Operations";
    view = await VIEWS[name]({ argument: decodeURIComponent(argument), setup, signal, place });
  } catch (error) {
    if (error.status === 401) return; // the key prompt is showing
    view = h(
      "div.stack.narrow",
      {},
      h("h1", {}, "This cannot be shown"),
      problem(error.message),
      h("div.row", {}, button("Try again", show), h("a", { href: "#/" }, "Ask a question")),
    );
  }
  if (!signal.aborted) display(view);
}

function askForKey() {
  if (main.querySelector(".key-prompt")) return;
  leave();
  const reason = key.get()
    ? "The server no longer takes your key. It may have been revoked, or have expired."
    : "This server needs a key. Its administrator can make you one.";
  display(keyView({ reason, then: () => (location.hash === "#/key" ? (location.hash = "#/") : show()) }));
}

history.scrollRestoration = "manual";
addEventListener("hashchange", show);
addEventListener("key-refused", askForKey);
show();
