// The page on which a debate is started.

import { h, notice } from "../lib/dom.js";
import { button } from "../lib/forms.js";
import { QuestionForm } from "./form.js";

const EXAMPLES = [
  "Should a five-person startup split its monolith into microservices?",
  "Should we build our own search, or buy it?",
  "我们应该改用四天工作制吗？",
];

export function askView({ setup, signal, place }) {
  const heading = [
    h("h1.lead", {}, "Put it to the panel"),
    h("p.soft", {}, "Name a price and a deadline, and get the best debate that fits, with an exact receipt."),
  ];
  if (!setup.stores_text) {
    return h(
      "div.stack.narrow",
      {},
      heading,
      notice("This server stores no text, so this page cannot run debates. Ask through the API under `/v1`."),
    );
  }
  const form = new QuestionForm({ setup, signal, place });
  return h(
    "div.stack.narrow",
    {},
    heading,
    form.element,
    h(
      "div.row.examples",
      {},
      EXAMPLES.map((text) => button(text, () => form.ask(text))),
    ),
  );
}
