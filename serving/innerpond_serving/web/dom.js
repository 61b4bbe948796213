// Builds elements. Text only ever becomes a text node, and the page's policy forbids any other way in.

export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);
export const problem = (message) => h("p.notice.bad", { role: "alert" }, message);
export const empty = (...words) => h("p.empty", {}, ...words);

export function usd(amount) {
  const digits = amount >= 0.1 || amount === Number(amount.toFixed(2)) ? 2 : amount >= 0.001 ? 4 : 5;
  return `$${amount.toFixed(digits)}`;
}

export const when = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Runs the work with the control disabled, and shows a failure beside it. */
async function attempt(control, place, work) {
  place.nextElementSibling?.matches(".bad") && place.nextElementSibling.remove();
  control.disabled = true;
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") place.after(problem(error.message));
  } finally {
    control.disabled = false;
  }
}

export function button(label, work, properties = {}) {
  const element = h("button", { type: "button", ...properties }, label);
  element.addEventListener("click", () => attempt(element, element.parentElement, work));
  return element;
}

export function form(classes, work, ...children) {
  const element = h(`form${classes}`, {}, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(element));
    attempt(element.querySelector("button.primary"), element, () => work(values, element));
  });
  return element;
}
