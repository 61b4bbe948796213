// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { h } from "./dom.js";
import { button, form } from "./forms.js";

function open(title, ...children) {
  const dialog = h("dialog", { "aria-label": title }, h("div.stack", {}, h("h2", {}, title), ...children));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** Something to read. */
export function showDialog(title, ...children) {
  const close = button("Close", () => dialog.close(), { autofocus: true });
  const dialog = open(title, ...children, h("div.row", {}, close));
  return dialog;
}

/** Stays open until `work` succeeds, and then gives what that returned. Gives null if the user backs out. */
export function formDialog({ title, action, isDestructive = false, work }, ...children) {
  return new Promise((resolve) => {
    const submit = async (values) => {
      const result = await work(values);
      resolve(result ?? true);
      dialog.close();
    };
    const actions = h(
      "div.row",
      {},
      h(isDestructive ? "button.primary.danger" : "button.primary", {}, action),
      button("Go back", () => dialog.close(), { autofocus: isDestructive }),
    );
    const dialog = open(title, form(".stack", submit, ...children, actions));
    dialog.addEventListener("close", () => resolve(null));
  });
}
