// The scopes of memory, or one of them.

import { call, withQuery } from "../lib/api.js";
import { empty, fill, h } from "../lib/dom.js";
import { counted, dotted, when } from "../lib/format.js";
import { button, oneLineForm } from "../lib/forms.js";
import { Scope } from "./scope.js";

const addressOf = (name) => `#/memory/${encodeURIComponent(name)}`;

export function memoryView({ argument: name, signal }) {
  return name ? new Scope(name, signal).open() : scopeList(signal);
}

function entry({ name, memories, local_memories, updated_at }) {
  const facts = dotted(
    counted(memories, "memory", "memories"),
    local_memories > 0 && `${local_memories.toLocaleString()} local`,
    updated_at && `the newest from ${when(updated_at)}`,
  );
  return h("a.card.entry", { href: addressOf(name) }, h("b", {}, name), h("span.soft", {}, facts));
}

async function scopeList(signal) {
  const list = h("div.stack");
  const more = h("div.row");
  async function load(after = "") {
    const page = await call(withQuery("memories/scopes", { after }), { signal });
    list.append(...page.data.map(entry));
    fill(more, page.has_more && button("Show more", () => load(page.data.at(-1).name)));
  }
  await load();

  const input = {
    name: "scope",
    maxlength: 128,
    placeholder: "project-x",
    "data-missing": "Give the scope a name.",
  };
  return h(
    "div.stack.narrow",
    {},
    h("h1", {}, "Memory"),
    h(
      "p.soft",
      {},
      "A scope is a named set of memories. A debate that names one recalls from it, and adds to it.",
    ),
    list.children.length > 0
      ? list
      : empty("There are no scopes yet. Name one when you ask, or start one below."),
    more,
    oneLineForm(
      "Start or open a scope",
      input,
      "Open",
      ({ scope }) => (location.hash = addressOf(scope.trim())),
    ),
  );
}
