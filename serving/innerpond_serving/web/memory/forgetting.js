// Says all that would go with a memory or a scope, and forgets it if the user agrees.

import { call } from "../lib/api.js";
import { formDialog } from "../lib/dialogs.js";
import { h, scrollable } from "../lib/dom.js";
import { counted } from "../lib/format.js";

/** `path` ends where a query parameter may follow. Gives what was forgotten, or null if the user backed out. */
export async function confirmForgetting(path) {
  let foreseen;
  try {
    foreseen = await call(`${path}dry_run=true`, { method: "DELETE" });
  } catch (error) {
    throw error.code === "scope_not_found"
      ? new Error("Nothing is stored in this scope, so there is nothing to forget.")
      : error;
  }
  const { count, memories, restored, debates } = foreseen;
  const howMany = counted(count, "memory", "memories");
  const unlisted = count - memories.length;
  const completed = debates.filter(({ status }) => status === "completed");
  const unfinished = debates.length - completed.length;
  const link = ({ id }) => [" ", h("a", { href: `#/debates/${id}` }, id.slice(0, 8))];
  const work = () => call(`${path}dry_run=false`, { method: "DELETE" });
  return formDialog(
    { title: `Forget ${howMany}?`, action: `Forget ${howMany}`, isDestructive: true, work },
    h("p", {}, "Whatever was derived from a memory, or repeats it, goes with it. This cannot be undone."),
    scrollable(
      "ul.doomed",
      memories.map(({ kind, text }) => h("li", {}, h("span.soft", {}, `${kind}: `), text)),
      unlisted > 0 && h("li", {}, `and ${unlisted.toLocaleString()} more`),
    ),
    restored.length > 0 && h("p", {}, `The plan gets back ${counted(restored.length, "earlier step")}.`),
    unfinished > 0 && h("p", {}, `${counted(unfinished, "unfinished debate")} will start again without it.`),
    completed.length > 0 &&
      h(
        "p",
        {},
        "These finished debates recalled it, and keep their copy until you delete them:",
        completed.map(link),
      ),
  );
}
