// Earlier debates.

import { call, withQuery } from "./lib/api.js";
import { badge, empty, fill, h, notice } from "./lib/dom.js";
import { dotted, when } from "./lib/format.js";
import { button, oneLineForm } from "./lib/forms.js";
import { usd } from "./lib/money.js";

const PAGE = 20;
const LARGEST_PAGE = 200;

function entry(debate, setup) {
  const tenant = setup.role === "administrator" && debate.tenant;
  return h(
    "a.card.entry",
    { href: `#/debates/${debate.id}` },
    h("b", {}, debate.title || "No text was stored"),
    h(
      "span.row.soft",
      {},
      badge(debate.status),
      dotted(
        tenant,
        debate.panel ?? (debate.title && "direct answer"),
        usd(debate.cost_usd),
        when(debate.created_at),
      ),
    ),
  );
}

function earlierDebatesNote({ tenant }) {
  return notice(
    "Debates from before this server had keys are still stored, but belong to no tenant, so they are not listed here. " +
      "The administrator’s key shows them. To hand them to you, the administrator can use Operations, or run " +
      `\`innerpond tenants adopt ${tenant}\`.`,
  );
}

export async function historyView({ argument: query, setup, signal, place }) {
  const list = h("div.stack");
  const more = h("div.row");
  let after = "";

  async function load(limit) {
    const page = await call(withQuery("debates", { query, after, limit }), { signal });
    list.append(...page.data.map((debate) => entry(debate, setup)));
    after = page.data.at(-1)?.id;
    place.listed = list.children.length;
    fill(more, page.has_more && button("Show more", showMore));
    return page.has_more;
  }

  async function showMore() {
    const first = list.children.length;
    await load(PAGE);
    list.children[first]?.focus();
  }

  const wanted = Math.max(place.listed ?? 0, PAGE);
  let hasMore = true;
  while (hasMore && list.children.length < wanted) {
    hasMore = await load(Math.min(wanted - list.children.length, LARGEST_PAGE));
  }

  const search = (values) => (location.hash = `#/history/${encodeURIComponent(values.query.trim())}`);
  const none = query
    ? empty("No question has all those words.")
    : empty("There are no debates here yet. ", h("a", { href: "#/" }, "Ask a question."));
  return h(
    "div.stack.narrow",
    {},
    h("h1", {}, "History"),
    oneLineForm(
      "Search the questions",
      { name: "query", type: "search", value: query, autofocus: Boolean(query) },
      "Search",
      search,
    ),
    setup.role === "tenant" && setup.has_debates_from_before_keys && earlierDebatesNote(setup),
    list.children.length > 0 ? list : none,
    more,
  );
}
