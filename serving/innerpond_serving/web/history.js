// Earlier debates.

import { call } from "./api.js";
import { button, empty, field, fill, form, h, usd, when } from "./dom.js";

const entry = (debate) =>
  h("a.card.entry", { href: `#/debates/${debate.id}` },
    h("b", {}, debate.title || "No text was stored"),
    h("span.row.soft", {}, h(`span.badge.${debate.status}`, {}, debate.status),
      [debate.panel ?? "direct", usd(debate.cost_usd), when(debate.created_at)].join(" · ")));

export async function historyView(query, signal) {
  const [list, more] = [h("div.stack"), h("div")];

  async function load(after = "") {
    const page = await call(`debates?${new URLSearchParams({ query, after })}`, { signal });
    list.append(...page.data.map(entry));
    fill(more, page.has_more && button("Show more", () => load(page.data.at(-1).id)));
  }

  await load();
  const none = query ? empty("No question has all those words.") : empty("There are no debates yet. ", h("a", { href: "#/" }, "Ask one."));
  return h("div.stack.narrow", {}, h("h1", {}, "History"),
    form(".row.search", (values) => (location.hash = `#/history/${encodeURIComponent(values.query)}`),
      field("Search the questions", h("input", { name: "query", type: "search", value: query, autofocus: Boolean(query) })),
      h("button.primary", {}, "Search")),
    list.children.length ? list : none, more);
}
