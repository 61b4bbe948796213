// Citations as buttons. A turn's leads to its card, and a source's opens the passage at the words that were quoted.

import { showDialog } from "../lib/dialogs.js";
import { h, scrollable, smallPrint } from "../lib/dom.js";
import { Markdown } from "../lib/markdown.js";

export class Citations {
  constructor(debate, revealTurn) {
    Object.assign(this, { debate, revealTurn });
  }

  /** Markdown whose citations can be followed. `turnId` says whose words they are, if not the answer's. */
  markdown({ turnId, ...options } = {}) {
    return new Markdown({ ...options, cite: (citation) => this.buttons(citation, turnId) });
  }

  /** For a citation such as "[T4, S2]". One that names nothing known stays as it was written. */
  buttons(citation, turnId) {
    const labels = citation.match(/[TMS]\d+/g);
    if (!labels.some((label) => this.#isKnown(label))) return citation;
    return labels.map((label) => (this.#isKnown(label) ? this.#button(label, turnId) : `[${label}]`));
  }

  #isKnown(label) {
    return this.debate.turns.has(label) || this.debate.sources.has(label);
  }

  #button(label, turnId) {
    const turn = this.debate.turns.get(label);
    const title = turn ? `What the ${turn.role} said` : originOf(this.debate.sources.get(label));
    const onclick = () => (turn ? this.revealTurn(label) : this.#open(label, turnId));
    return h("button.cite", { type: "button", title, onclick }, label);
  }

  #open(label, turnId) {
    const source = this.debate.sources.get(label);
    if (!source) return; // a memory that has since been forgotten
    const quote = this.#quoteOf(label, turnId);
    const dialog = showDialog(
      `${label}: ${originOf(source)}`,
      source.heading && h("p.soft", {}, source.heading),
      scrollable("blockquote.passage", withMarked(source.text.trim(), quote)),
      !quote && smallPrint("It is cited as a whole, with no quotation."),
    );
    dialog.querySelector("mark")?.scrollIntoView({ block: "center" });
  }

  /** What the citing turn quoted, or failing that, the latest turn that quoted it. */
  #quoteOf(label, turnId) {
    const { turns } = this.debate;
    const citing = turnId ? [turns.get(turnId)] : [];
    const cites = [...citing, ...[...turns.values()].reverse()].flatMap((turn) => turn.cites);
    return cites.find((cite) => cite.label === label && cite.quote)?.quote;
  }
}

function originOf(source) {
  if (source.tool) return `the tool ${source.tool}`;
  if (source.date) return `a memory from ${source.date}`;
  return source.page ? `${source.file}, page ${source.page}` : source.file;
}

/** A quotation has the source's own words, but not its line breaks, and may leave some out at an ellipsis. */
function withMarked(text, quote = "") {
  const nodes = [];
  let rest = text;
  for (const piece of quote.split(/…|\.\.\./).filter((piece) => piece.trim())) {
    const characters = [...piece.replace(/\s/g, "")].map((character) =>
      character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&"),
    );
    const found = new RegExp(characters.join("\\s*")).exec(rest);
    if (!found) continue;
    nodes.push(rest.slice(0, found.index), h("mark", {}, found[0]));
    rest = rest.slice(found.index + found[0].length);
  }
  return [...nodes, rest];
}
