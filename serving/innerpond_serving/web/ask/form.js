// The form that starts a debate, or a follow-up to one.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  checkbox,
  clearErrors,
  field,
  FieldError,
  form,
  numberIn,
  showError,
  valuesOf,
} from "../lib/forms.js";
import { usd } from "../lib/money.js";
import { FilePicker } from "./files.js";
import { Forecast } from "./forecast.js";
import { PanelPicker } from "./panels.js";
import { inUsersWords } from "./refusals.js";

const STAND_IN_QUESTION = "Should we go ahead with this plan?"; // so that an empty form has a forecast
const AFTER_TYPING_MS = 600;
const drafts = new Map(); // by the debate that is followed up, or by "" for a new one

function newDraft(setup, previous) {
  const blank = {
    question: "",
    price: "",
    deadline: "",
    memory: "",
    local: setup.is_local,
    tools: null,
    files: [],
    sent: {}, // the last request that was tried, and its idempotency key
  };
  return { ...blank, model: setup.panels[0].model, ...previous?.settings };
}

export class QuestionForm {
  #forecast = new Forecast();
  #timer;
  #hasStarted = false;

  /** `previous` is the debate to follow up: its `id`, and the `settings` that it ran with. */
  constructor({ setup, signal, place = {}, previous = null }) {
    Object.assign(this, { setup, signal, place, previous });
    const name = previous?.id ?? "";
    if (!drafts.has(name)) drafts.set(name, newDraft(setup, previous));
    this.draft = place.asked ?? drafts.get(name);
    this.question = this.#questionBox();
    const files = new FilePicker(this.draft, setup.max_upload_bytes, () => this.#refreshForecast());
    const settings = [new PanelPicker(this.draft, setup).element, this.#terms()];
    this.element = form(
      ".card.stack",
      () => this.#start(),
      field(previous ? "Ask a follow-up" : "Question", this.question),
      files.element,
      previous
        ? h("details", {}, h("summary", {}, "Panel, price and deadline"), h("div.stack", {}, settings))
        : settings,
      h(
        "div.start",
        {},
        this.#forecast.element,
        h("button.primary", {}, previous ? "Ask" : "Start the debate"),
      ),
    );
    files.acceptDropsOn(this.element);
    this.element.addEventListener("input", (event) => this.#changed(event.target));
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
    if (previous) this.element.addEventListener("focusin", () => this.#refreshForecast(), { once: true });
    else this.#refreshForecast();
  }

  ask(text) {
    this.question.value = text;
    this.question.focus();
    this.#changed(this.question);
  }

  #questionBox() {
    const sendOnControlEnter = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.element.requestSubmit();
    };
    return h(
      "textarea",
      {
        name: "question",
        rows: this.previous ? 2 : 4,
        autofocus: !this.previous,
        placeholder: this.previous ? "And what if…" : "Should we…",
        onkeydown: sendOnControlEnter,
      },
      this.draft.question,
    );
  }

  #terms() {
    const { setup, draft } = this;
    const number = (name) =>
      h("input", { name, inputmode: "decimal", autocomplete: "off", value: draft[name] });
    const isBound = setup.must_be_local || Boolean(this.previous?.settings.local);
    return [
      h(
        "div.fields",
        {},
        field("Price cap (USD)", number("price"), `${usd(setup.max_cost_usd)} if left empty`),
        field("Deadline (seconds)", number("deadline"), `${setup.deadline_s} if left empty`),
        field(
          "Memory scope",
          h("input", { name: "memory", maxlength: 128, value: draft.memory }),
          "A name, to remember under",
        ),
      ),
      h(
        "div.field",
        {},
        checkbox("Use local models only", {
          name: "local",
          checked: isBound || draft.local,
          disabled: isBound,
        }),
      ),
    ];
  }

  #changed(control) {
    const { question, price, deadline, memory } = valuesOf(this.element);
    const local = this.element.elements.local.checked; // it is not among the values while it is disabled
    Object.assign(this.draft, { question, price, deadline, memory, local });
    // A forecast sends the files again, which a few more words are not worth.
    if (control.name === "question" && this.draft.files.length > 0 && !control.ariaInvalid) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#refreshForecast(), AFTER_TYPING_MS);
  }

  async #refreshForecast() {
    try {
      const isCurrent = await this.#forecast.update(() =>
        this.#request(this.draft.question.trim() || STAND_IN_QUESTION),
      );
      if (isCurrent) clearErrors(this.element);
    } catch (error) {
      if (this.signal.aborted) return;
      clearErrors(this.element);
      showError(this.element, inUsersWords(error));
    }
  }

  /** In the form of the Responses API, which carries the conversation and its files over to a follow-up. */
  #request(question) {
    const { draft } = this;
    const deadline = numberIn(draft, "deadline", "Give a number of seconds, such as 120.");
    if (deadline === 0) throw new FieldError("deadline", "A debate needs more than 0 seconds.");
    const files = draft.files.map(({ name, data }) => ({
      type: "input_file",
      filename: name,
      file_data: data,
    }));
    return {
      model: draft.model,
      background: true,
      previous_response_id: this.previous ? `resp_${this.previous.id}` : null,
      input: [{ role: "user", content: [...files, { type: "input_text", text: question.toWellFormed() }] }],
      innerpond: {
        max_cost_usd: numberIn(draft, "price", "Give a price in dollars, such as 0.25."),
        deadline_s: deadline,
        memory: draft.memory.trim() || null,
        privacy: draft.local ? "local" : "any",
        tools: draft.tools,
      },
    };
  }

  async #start() {
    if (this.#hasStarted) return;
    clearTimeout(this.#timer);
    this.#forecast.abandon();
    if (!this.draft.question.trim() && this.draft.files.length === 0) {
      throw new FieldError("question", "Write your question first.");
    }
    const body = this.#request(this.draft.question);
    let started;
    try {
      started = await call("responses", { body, headers: { "idempotency-key": this.#idempotencyKey(body) } });
    } catch (error) {
      throw inUsersWords(error);
    }
    this.#hasStarted = true;
    // Going back finds the question as it was asked. The next one starts with only its settings.
    this.draft.sent = {};
    this.place.asked = this.draft;
    drafts.set(this.previous?.id ?? "", { ...this.draft, question: "", files: [] });
    if (!this.signal.aborted) location.hash = `#/debates/${started.id.replace("resp_", "")}`;
  }

  /** If the reply was lost on its way, sending the same request again finds the debate that it started. */
  #idempotencyKey(body) {
    const text = JSON.stringify(body);
    if (this.draft.sent.text !== text) {
      this.draft.sent = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    return this.draft.sent.key;
  }
}
