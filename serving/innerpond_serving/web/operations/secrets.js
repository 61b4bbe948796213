// Shows a secret, which the server will never give again.

import { showDialog } from "../lib/dialogs.js";
import { h, notice } from "../lib/dom.js";
import { button, field } from "../lib/forms.js";

export function showSecret(title, secret) {
  const box = h("textarea.secret", { readonly: true, rows: 3, onfocus: () => box.select() }, secret);
  const outcome = h("span.soft", { role: "status" });
  const copy = async () => {
    await navigator.clipboard.writeText(secret);
    outcome.textContent = "Copied.";
  };
  showDialog(
    title,
    notice("Copy it now. It cannot be shown again."),
    field("Secret", box),
    navigator.clipboard && h("div.row", {}, button("Copy", copy), outcome),
  ); // a page on plain HTTP has no clipboard
}
