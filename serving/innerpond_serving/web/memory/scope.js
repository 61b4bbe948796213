// One scope: its memories, reflections and plan.

import { call, withQuery } from "../lib/api.js";
import { card, empty, fill, h } from "../lib/dom.js";
import { counted, dotted, when } from "../lib/format.js";
import { button, checkbox, oneLineForm, valuesOf } from "../lib/forms.js";
import { confirmForgetting } from "./forgetting.js";
import { plan } from "./plan.js";
import { reflectionTree } from "./reflections.js";

const PAGE = 50;
const LARGEST_PAGE = 1000;
const NOT_PLANS = ["observation", "reflection", "profile"].map((kind) => ["kind", kind]);

export class Scope {
  #list = h("div.stack");
  #tree = h("div");
  #plan = h("div.stack");
  #outcomes = {
    memories: h("p.outcome", { role: "status" }),
    reflections: h("p.outcome", { role: "status" }),
  };
  #localBox = checkbox("Use local models only. What is added here is then never sent to a hosted one.");
  #query = "";
  #wanted = PAGE; // how many memories to list

  constructor(name, signal) {
    Object.assign(this, { name, signal });
  }

  async open() {
    await this.#refresh();
    this.#localBox.control.checked = await this.#holdsLocalMemories();
    const adding = (route) => async (values, form) => {
      await this.change(route, values);
      if (JSON.stringify(valuesOf(form)) === JSON.stringify(values)) form.reset(); // unless more was typed
    };
    const note = { name: "text", maxlength: 8000, "data-missing": "Write the note first." };
    const goal = { name: "goal", maxlength: 2000, "data-missing": "Write the goal first." };
    return h(
      "div.stack",
      {},
      h("p", {}, h("a", { href: "#/memory" }, "← All scopes")),
      h(
        "div.row.apart",
        {},
        h("h1", {}, this.name),
        button("Forget this scope", () => this.#forgetAll(), { class: "danger" }),
      ),
      this.#localBox,
      h(
        "div.columns",
        {},
        card(
          "Memories",
          oneLineForm("A note or an outcome", note, "Add", adding("")),
          oneLineForm("Find", { name: "query", type: "search" }, "Search", ({ query }) =>
            this.#search(query),
          ),
          this.#outcomes.memories,
          this.#list,
        ),
        h(
          "div.stack",
          {},
          card(
            "Reflections",
            this.#tree,
            h(
              "div.row",
              {},
              button("Reflect now", () => this.#reflect()),
            ),
            this.#outcomes.reflections,
          ),
          card(
            "Plan",
            this.#plan,
            oneLineForm("A goal for the next four weeks", goal, "Draft", adding("/plan")),
          ),
        ),
      ),
    );
  }

  path(route, parameters = []) {
    return withQuery(`memories${route}`, [["scope", this.name], ...parameters]);
  }

  async change(route, fields) {
    const body = { scope: this.name, privacy: this.#privacy, ...fields };
    const reply = await call(`memories${route}`, { body, signal: this.signal });
    await this.#refresh();
    return reply;
  }

  get #privacy() {
    return this.#localBox.control.checked ? "local" : null;
  }

  async #get(route, parameters) {
    return call(this.path(route, parameters), { signal: this.signal });
  }

  async #holdsLocalMemories() {
    const { data } = await call(withQuery("memories/scopes", { name: this.name }), { signal: this.signal });
    return data.some(({ local_memories }) => local_memories > 0);
  }

  async #refresh() {
    const [memories, reflections, steps] = await Promise.all([
      this.#memories(),
      this.#get("/reflections"),
      this.#get("/plan"),
    ]);
    const none = this.#query ? "Nothing is about that." : "No note or outcome is remembered here yet.";
    fill(
      this.#list,
      memories.data.length > 0 ? memories.data.map((memory) => this.#entry(memory)) : empty(none),
      memories.has_more &&
        h(
          "div.row",
          {},
          button("Show more", () => this.#showMore()),
        ),
    );
    fill(
      this.#tree,
      reflections.data.length > 0
        ? reflectionTree(reflections.data)
        : empty("Insights appear once enough has happened."),
    );
    fill(this.#plan, steps.data.length > 0 ? plan(steps.data, this) : empty("There is no plan."));
  }

  async #memories() {
    if (this.#query) {
      const limit = Math.min(this.#wanted, LARGEST_PAGE);
      const privacy = this.#privacy ? [["privacy", this.#privacy]] : [];
      const found = await this.#get("", [["query", this.#query], ["limit", limit], ...privacy]);
      return { data: found.data, has_more: found.has_more && limit < LARGEST_PAGE };
    }
    const listed = { data: [], has_more: true };
    while (listed.has_more && listed.data.length < this.#wanted) {
      const limit = Math.min(this.#wanted - listed.data.length, LARGEST_PAGE);
      const page = await this.#get("", [
        ["limit", limit],
        ["after", listed.data.at(-1)?.id ?? ""],
        ...NOT_PLANS,
      ]);
      listed.data.push(...page.data);
      listed.has_more = page.has_more;
    }
    return listed;
  }

  async #showMore() {
    const first = this.#wanted;
    this.#wanted += PAGE;
    await this.#refresh();
    this.#list.children[first]?.focus();
  }

  #search(query) {
    this.#query = query.trim();
    this.#wanted = PAGE;
    return this.#refresh();
  }

  #entry(memory) {
    const facts = dotted(
      memory.kind,
      memory.role,
      memory.importance && `importance ${memory.importance}`,
      memory.privacy === "local" && "local",
      when(memory.created_at),
    );
    return h(
      "article.memory",
      { tabindex: -1 },
      h("p.as-typed", {}, memory.text),
      h(
        "div.row.soft.small-print",
        {},
        facts,
        memory.debate_id && h("a", { href: `#/debates/${memory.debate_id}` }, "Its debate"),
        button("Forget", () => this.forget(memory), { class: "quiet" }),
      ),
    );
  }

  async forget(memory) {
    const forgotten = await confirmForgetting(`memories/${memory.id}?`);
    if (!forgotten) return;
    await this.#refresh();
    this.#outcomes.memories.textContent = `Forgot ${counted(forgotten.count, "memory", "memories")}.`;
  }

  async refine(step) {
    await call(`memories/${step.id}/refine`, { method: "POST", signal: this.signal });
    await this.#refresh();
  }

  async #forgetAll() {
    if (await confirmForgetting(`${this.path("")}&`)) location.replace("#/memory");
  }

  async #reflect() {
    const outcome = this.#outcomes.reflections;
    outcome.textContent = "Reflecting…";
    try {
      const { data } = await this.change("/reflections", {});
      const sentences = [
        data.length > 0 ? `It drew ${counted(data.length, "new insight")}.` : "It found nothing new to say.",
      ];
      if (!this.#privacy && (await this.#holdsLocalMemories())) {
        sentences.push("Local memories were left out. To use them, tick “Use local models only”.");
      }
      outcome.textContent = sentences.join(" ");
    } catch (error) {
      outcome.textContent = "";
      throw error.code === "scope_not_found"
        ? new Error("There is nothing to reflect on yet. Add a note first.")
        : error;
    }
  }
}
