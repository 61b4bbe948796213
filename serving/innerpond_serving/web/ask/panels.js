// Chooses the panel, and the tools that its speakers may call.

import { fill, h } from "../lib/dom.js";
import { checkbox } from "../lib/forms.js";
import { usd } from "../lib/money.js";

export class PanelPicker {
  #summary = h("summary");
  #tools = h("div.row");

  /** It keeps the choices in `draft`, whose `tools` stay null for as long as they are the panel's own. */
  constructor(draft, setup) {
    Object.assign(this, { draft, setup });
    if (!setup.panels.some(({ model }) => model === draft.model)) draft.model = setup.panels[0].model;
    const choices = h(
      "fieldset.panels",
      { "aria-label": "Panel" },
      setup.panels.map((panel) => this.#choice(panel)),
    );
    this.element = h(
      "div.stack",
      {},
      h("details.panel-picker", {}, this.#summary, choices),
      h("fieldset.field", {}, h("legend", {}, "Tools that the speakers may call"), this.#tools),
    );
    this.#draw();
  }

  #choice(panel) {
    const choose = () => {
      this.draft.model = panel.model;
      this.#draw();
    };
    return h(
      "label.choice",
      {},
      h("input", {
        type: "radio",
        name: "model",
        value: panel.model,
        checked: panel.model === this.draft.model,
        oninput: choose,
      }),
      h(
        "span",
        {},
        h("b", {}, panel.name),
        panel === this.setup.panels[0] && " (the default)",
        h("span.soft", {}, panel.description),
      ),
    );
  }

  #draw() {
    const panel = this.setup.panels.find(({ model }) => model === this.draft.model);
    fill(this.#summary, "Panel: ", h("b", {}, panel.name), h("span.soft", {}, panel.description));
    const chosen = this.draft.tools ?? panel.tools;
    fill(
      this.#tools,
      this.setup.tools.map((tool) => this.#tool(tool, chosen.includes(tool.name))),
    );
  }

  #tool({ name, price_usd }, isChosen) {
    const keep = () => {
      this.draft.tools = [...this.#tools.querySelectorAll(":checked")].map((box) => box.value);
    };
    const label = Number(price_usd) > 0 ? `${name} (${usd(price_usd)} a call)` : name;
    return checkbox(label, { name: "tools", value: name, checked: isChosen, oninput: keep });
  }
}
