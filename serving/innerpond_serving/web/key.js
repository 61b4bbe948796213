// Asks for an API key, and tries it before keeping it.

import { call, key } from "./lib/api.js";
import { h, notice, smallPrint } from "./lib/dom.js";
import { button, field, FieldError, form } from "./lib/forms.js";

function standing(setup) {
  if (setup.role === "administrator") return "You are using the administrator’s key.";
  if (setup.role === "tenant") return `You are using a key of the tenant ${setup.tenant}.`;
  return "This server has no keys, so you need none.";
}

async function tryKey(secret) {
  if (!/^[ -~]*$/.test(secret))
    throw new FieldError("key", "A key has only plain letters, digits and signs.");
  try {
    await call("page/setup", { triedKey: secret });
  } catch (error) {
    if (error.status !== 401) throw error;
    throw new FieldError("key", "The server does not take this key. Check that you have copied all of it.");
  }
}

/** It has a `reason` if the server has just refused a request, and otherwise the `setup`. */
export function keyView({ reason, setup, then }) {
  const save = async (values) => {
    await tryKey(values.key.trim());
    key.set(values.key.trim());
    then();
  };
  const forget = () => {
    key.set("");
    location.reload();
  };
  const input = h("input", {
    name: "key",
    type: "password",
    autocomplete: "off",
    autofocus: true,
    "data-missing": "Paste your key here.",
  });
  return h(
    reason ? "div.stack.narrow.key-prompt" : "div.stack.narrow",
    {},
    h("h1", {}, "Your API key"),
    form(
      ".card.stack",
      save,
      reason ? notice(reason) : h("p", {}, standing(setup)),
      field("Key", input),
      h("div.row", {}, h("button.primary", {}, "Use this key"), key.get() && button("Forget my key", forget)),
      smallPrint("It is kept until you close this tab."),
    ),
  );
}
