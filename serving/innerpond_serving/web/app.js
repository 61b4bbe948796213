// Shows the view that the address names.

import { key } from "./api.js";
import { askView } from "./ask.js";
import { debateView } from "./debate.js";
import { button, field, fill, form, h, problem } from "./dom.js";
import { historyView } from "./history.js";
import { memoryView } from "./memory.js";

const main = document.querySelector("main");
const VIEWS = { "": askView, debates: debateView, history: historyView, memory: memoryView, key: () => keyView() };
let leaving = new AbortController();

function keyView(reason = "It is needed only where the server has keys.") {
  const save = (values) => {
    if (!/^[ -~]*$/.test(values.key)) throw new Error("A key has only plain letters, digits and signs.");
    key.set(values.key);
    if (location.hash === "#/key") location.hash = "#/";
    else show();
  };
  return h("div.stack.narrow", {}, h("h1", {}, "Your API key"),
    form(".card.stack", save,
      h("p.soft", {}, `${reason} It is kept until you close this tab.`),
      field("Key", h("input", { name: "key", type: "password", autocomplete: "off", autofocus: true })),
      h("div", {}, h("button.primary", {}, "Use this key"))));
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, name = "", argument = ""] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  document.title = "InnerPond";
  let view;
  try {
    if (!Object.hasOwn(VIEWS, name)) throw new Error("There is no such page.");
    view = await VIEWS[name](decodeURIComponent(argument), signal);
  } catch (error) {
    view = error.status === 401
      ? keyView(key.get() ? "The server refused that key." : "This server needs a key.")
      : h("div.stack.narrow", {}, problem(error.message), h("div", {}, button("Try again", show)));
  }
  if (signal.aborted) return;
  fill(main, view);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
show();
