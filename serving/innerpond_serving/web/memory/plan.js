// A scope's plan, with each step's own steps under it.

import { download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dotted, when } from "../lib/format.js";
import { button } from "../lib/forms.js";

const LONGEST_ACTION_MS = 15 * 60_000; // a step this short cannot be refined

/** The first of the `parts` is the plan itself. */
export function plan([whole, ...parts], scope) {
  const byParent = Map.groupBy(parts, ({ parent }) => parent);
  const stepsOf = ({ id }) => byParent.has(id) && h("ol.tree", {}, byParent.get(id).map(step));

  function step(part) {
    const [start, end] = [part.start, part.end].map(Date.parse);
    return h(
      "li",
      {},
      part.text,
      h(
        "div.row.soft.small-print",
        {},
        dotted(`${when(start / 1000)} to ${when(end / 1000)}`, part.owner, part.place),
        end - start > LONGEST_ACTION_MS && button("Refine", () => scope.refine(part), { class: "quiet" }),
      ),
      stepsOf(part),
    );
  }

  const save = (name, format, file) =>
    button(name, () => download(scope.path("/plan", [["format", format]]), file));
  return [
    h("b", {}, whole.text),
    stepsOf(whole),
    h(
      "div.row",
      {},
      save("Markdown", "markdown", "plan.md"),
      save("iCalendar", "ics", "plan.ics"),
      button("Forget the plan", () => scope.forget(whole), { class: "danger" }),
    ),
  ];
}
