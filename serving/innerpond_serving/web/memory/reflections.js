// Reflections, each with the memories that it rests on.

import { h } from "../lib/dom.js";

export function reflectionTree(memories) {
  const byId = new Map(memories.map((memory) => [memory.id, memory]));
  const reflections = memories.filter(({ kind }) => kind === "reflection");
  const cited = new Set(reflections.flatMap(({ evidence }) => evidence));
  const expanded = new Set(); // a reflection's sources are shown only the first time

  function branch(memory) {
    let sources = [];
    if (memory.kind === "reflection" && !expanded.has(memory.id)) {
      expanded.add(memory.id);
      sources = memory.evidence.filter((id) => byId.has(id)).map((id) => byId.get(id));
    }
    return h(
      memory.kind === "observation" ? "li.soft" : "li",
      {},
      memory.kind === "profile" && h("b", {}, "Profile: "),
      memory.text,
      sources.length > 0 && h("ul.tree", {}, sources.map(branch)),
    );
  }

  return h("ul.tree", {}, memories.filter(({ id }) => !cited.has(id)).map(branch));
}
