// A scope's memories, reflection tree and plan.

import { call, download } from "./api.js";
import { button, empty, field, fill, form, h, when } from "./dom.js";

export async function memoryView(scope, signal) {
  const picker = form(".row.search", (values) => (location.hash = `#/memory/${encodeURIComponent(values.scope.trim())}`),
    field("Scope", h("input", { name: "scope", value: scope, required: true, placeholder: "project-x", autofocus: !scope })),
    h("button.primary", {}, "Open"));
  const view = h("div.stack", {}, h("h1", {}, "Memory"), picker);
  view.append(scope
    ? await new Scope(scope, signal).open()
    : empty("A debate that names a memory scope recalls from it, and adds to it. Open a scope to see what it holds."));
  return view;
}

class Scope {
  #parts = { memories: h("div.stack"), tree: h("div"), plan: h("div.stack") };
  #query = "";

  constructor(scope, signal) {
    Object.assign(this, { scope, signal });
  }

  #path = (route, more = {}) => `memories${route}?${new URLSearchParams({ scope: this.scope, ...more })}`;

  async #change(route, body, method) {
    await call(`memories${route}`, { body: body && { scope: this.scope, ...body }, method, signal: this.signal });
    await this.#refresh();
  }

  async open() {
    await this.#refresh();
    const line = (label, name, action, work) =>
      form(".row.search", work, field(label, h("input", { name, required: name !== "query" })), h("button.primary", {}, action));
    const send = (route) => (values, element) => this.#change(route, values).then(() => element.reset());
    const search = ({ query }) => {
      this.#query = query;
      return this.#refresh();
    };
    return h("div.columns", {},
      h("section.card.stack", {}, h("h2", {}, "Memories"),
        line("A note or an outcome", "text", "Add", send("")), line("Find", "query", "Search", search), this.#parts.memories),
      h("div.stack", {},
        h("section.card.stack", {}, h("h2", {}, "Reflections"), this.#parts.tree,
          h("div.row", {}, button("Reflect now", () => this.#change("/reflections", {})))),
        h("section.card.stack", {}, h("h2", {}, "Plan"), this.#parts.plan, line("A goal for the next four weeks", "goal", "Draft", send("/plan")))));
  }

  async #refresh() {
    const get = async (path) => (await call(path, { signal: this.signal })).data;
    const paths = [this.#path("", { query: this.#query, limit: 50 }), this.#path("/reflections"), this.#path("/plan")];
    const [memories, reflections, plan] = await Promise.all(paths.map(get));
    const listed = memories.filter(({ kind }) => kind !== "plan" || this.#query);
    const none = this.#query ? "Nothing is about that." : "Nothing is remembered here yet.";
    fill(this.#parts.memories, listed.length ? listed.map((memory) => this.#memory(memory)) : empty(none));
    fill(this.#parts.tree, reflections.length ? tree(reflections) : empty("Insights appear once enough has happened."));
    fill(this.#parts.plan, plan.length ? this.#plan(plan) : empty("There is no plan."));
  }

  #memory(memory) {
    const facts = [memory.kind, memory.role, memory.importance && `importance ${memory.importance}`, memory.privacy === "local" && "local"];
    const forget = () => confirm("Forget this, and all that was derived from it?") && this.#change(`/${memory.id}`, null, "DELETE");
    return h("article.memory", {}, h("p", {}, memory.text),
      h("div.row.soft.small-print", {}, [...facts, when(memory.created_at)].filter(Boolean).join(" · "),
        memory.debate_id && h("a", { href: `#/debates/${memory.debate_id}` }, "Its debate"),
        button("Forget", forget, { class: "quiet" })));
  }

  #plan(parts) {
    const time = (text) => when(Date.parse(text) / 1000);
    const step = (part) => h("li", {}, part.text,
      h("div.row.soft.small-print", {}, [`${time(part.start)} to ${time(part.end)}`, part.owner, part.place].filter(Boolean).join(" · "),
        Date.parse(part.end) - Date.parse(part.start) > 15 * 60_000 &&
          button("Refine", () => this.#change(`/${part.id}/refine`, null, "POST"), { class: "quiet" })),
      under(part));
    const under = ({ id }) => parts.some(({ parent }) => parent === id) && h("ol.tree", {}, parts.filter(({ parent }) => parent === id).map(step));
    const save = (name, format, file) => button(name, () => download(this.#path("/plan", { format }), file));
    return [h("b", {}, parts[0].text), under(parts[0]), h("div.row", {}, save("Markdown", "markdown", "plan.md"), save("iCalendar", "ics", "plan.ics"))];
  }
}

function tree(memories) {
  const byId = new Map(memories.map((memory) => [memory.id, memory]));
  const cited = new Set(memories.filter(({ kind }) => kind === "reflection").flatMap(({ evidence }) => evidence));
  const opened = new Set();
  function branch(memory) {
    const isOpen = memory.kind === "reflection" && !opened.has(memory.id) && opened.add(memory.id);
    const sources = isOpen ? memory.evidence.map((id) => byId.get(id)).filter(Boolean) : [];
    return h(memory.kind === "observation" ? "li.soft" : "li", {}, memory.kind === "profile" && h("b", {}, "Profile: "), memory.text,
      sources.length > 0 && h("ul.tree", {}, sources.map(branch)));
  }
  return h("ul.tree", {}, memories.filter(({ id }) => !cited.has(id)).map(branch));
}
