// The form that starts a debate.

import { call } from "./api.js";
import { button, field, form, h } from "./dom.js";

const EXAMPLES = [
  "Should a five-person startup split its monolith into microservices?",
  "Should we build our own search, or buy it?",
  "我们应该改用四天工作制吗？",
];

async function start(values) {
  const innerpond = {
    max_cost_usd: values.price ? Number(values.price) : null,
    deadline_s: values.deadline ? Number(values.deadline) : null,
    memory: values.memory.trim() || null,
    privacy: values.local ? "local" : null,
  };
  const messages = [{ role: "user", content: values.question }];
  const { id } = await call("debates", { body: { model: values.model, messages, innerpond } });
  location.hash = `#/debates/${id}`;
}

export async function askView(_, signal) {
  const models = (await call("models", { signal })).data.map(({ id }) => id).filter((id) => id.startsWith("innerpond"));
  const label = (id) => ({ innerpond: "Default", "innerpond/auto": "Auto" })[id];
  const question = h("textarea", {
    name: "question", rows: 4, required: true, autofocus: true, placeholder: "Should we…",
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && question.form.requestSubmit(),
  });
  const number = (name, min) => h("input", { name, type: "number", min, step: "any", placeholder: "Default" });
  const use = (text) => {
    question.value = text;
    question.focus();
  };
  return h("div.stack.narrow", {},
    h("h1.lead", {}, "Put it to the panel"),
    h("p.soft", {}, "Name a price and a deadline, and get the best debate that fits, with an exact receipt."),
    form(".card.stack", start,
      field("Question", question),
      h("div.fields", {},
        field("Panel", h("select", { name: "model" },
          models.map((id) => h("option", { value: id }, label(id) ?? id.split("/")[1])))),
        field("Price cap (USD)", number("price", 0)),
        field("Deadline (seconds)", number("deadline", 1)),
        field("Memory scope", h("input", { name: "memory", maxlength: 128, placeholder: "None" }))),
      h("div.row.apart", {},
        h("label.row", {}, h("input", { type: "checkbox", name: "local" }), "Local models only"),
        h("button.primary", {}, "Start the debate"))),
    h("div.row.examples", {}, EXAMPLES.map((text) => button(text, () => use(text)))));
}
