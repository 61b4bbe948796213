// Forms and buttons that do one thing at a time, and that show a failure beside its cause.

import { h, problem } from "./dom.js";
import { capitalised } from "./format.js";

let lastId = 0;

/** Something is wrong with the field of this name. */
export class FieldError extends Error {
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

export function field(label, control, hint) {
  control.id ||= `field-${++lastId}`;
  control.setAttribute("aria-describedby", `${control.id}-hint ${control.id}-error`);
  return h(
    "div.field",
    {},
    h("label", { for: control.id }, label),
    control,
    hint && h("span.soft.small-print", { id: `${control.id}-hint` }, hint),
  );
}

export function checkbox(label, properties) {
  return h("label.choice", {}, h("input", { type: "checkbox", ...properties }), h("span", {}, label));
}

export function select(name, labelsByValue, chosen) {
  const options = Object.entries(labelsByValue).map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", { name }, options);
}

/** Reads "0.25", "$0.25" or "0,25". Null if it was left empty. */
export function numberIn(values, name, complaint) {
  const text = values[name].trim().replace(/^\$\s*/, "");
  if (!text) return null;
  const mayGroupThousands = /^[1-9]\d{0,2},\d{3}$/.test(text);
  if (mayGroupThousands || !/^(\d{1,12}([.,]\d*)?|[.,]\d+)$/.test(text))
    throw new FieldError(name, complaint);
  return Number(text.replace(",", "."));
}

export function valuesOf(element) {
  return Object.fromEntries(new FormData(element));
}

export function clearErrors(element) {
  for (const shown of element.querySelectorAll(".form-error")) shown.remove();
  for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Beside its field, or else at the end of the form. Returns the field's control, if there is one. */
export function showError(element, error) {
  // The API begins a message with the name of the field, as in "`tenant`: a tenant is…".
  const [, named, cause] = error.message.match(/^`(\w+)`: (.*)/s) ?? [];
  const control = element.querySelector(`[name="${error.field ?? named}"]`);
  const shown = problem(control && cause && !error.field ? capitalised(cause) : error.message);
  shown.classList.add("form-error");
  if (!control) {
    element.append(shown);
    return null;
  }
  shown.id = `${control.id}-error`;
  control.ariaInvalid = "true";
  control.closest(".field").append(shown);
  control.closest("details")?.setAttribute("open", "");
  return control;
}

function checkFilledIn(element) {
  // The browser gives a half-typed date as an empty one.
  for (const control of element.querySelectorAll("[type=date]")) {
    if (control.validity.badInput) throw new FieldError(control.name, "Give a whole date, or none.");
  }
  for (const control of element.querySelectorAll("[data-missing]")) {
    if (!control.value.trim()) throw new FieldError(control.name, control.dataset.missing);
  }
}

/** A control with `data-missing` must not be blank, and that is what the user is told if it is. */
export function form(classes, work, ...children) {
  const element = h(`form${classes}`, { novalidate: true }, ...children);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    clearErrors(element);
    try {
      checkFilledIn(element);
      await work(valuesOf(element), element);
    } catch (error) {
      if (error.name === "AbortError") return;
      clearErrors(element);
      showError(element, error)?.focus();
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/** It is marked busy and not disabled, since a disabled button loses the keyboard's focus. */
export function button(label, work, properties = {}) {
  const element = h("button", { type: "button", ...properties }, label);
  let failure;
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    failure?.remove();
    try {
      await work();
    } catch (error) {
      if (error.name === "AbortError") return;
      failure = problem(error.message);
      element.parentElement.after(failure);
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/** One field, with its button beside it. */
export function oneLineForm(label, input, action, work) {
  const labelled = field(label, h("input", input));
  labelled.append(h("button.primary", {}, action));
  return form(".one-line.stack", work, labelled);
}
