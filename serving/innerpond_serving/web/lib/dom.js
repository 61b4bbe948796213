// Builds elements. Text only ever becomes a text node, and the page's policy forbids any other way in.

/** `name` is a tag with any classes, as in "p.soft". */
export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  return fill(element, ...children);
}

/** Children may be nested in arrays. Those that are false, null or empty are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** An element that is rebuilt only when what it shows has changed, so that focus and selections last. */
export class Part {
  #version;

  constructor(name, properties) {
    this.element = h(name, properties);
  }

  update(facts, build) {
    const version = JSON.stringify(facts);
    if (version === this.#version) return;
    this.#version = version;
    const focused = this.element.contains(document.activeElement) && document.activeElement.id;
    fill(this.element, build());
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

/** Plain text, in which only `code` is marked up. */
export function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

export const notice = (message) => h("p.notice", {}, withCode(message));
export const problem = (message) => h("p.notice.bad", { role: "alert" }, withCode(message));
export const empty = (...words) => h("p.empty", {}, ...words);
export const badge = (word, tone = word) => h(`span.badge.${tone}`, {}, word);
export const smallPrint = (...words) => h("p.soft.small-print", {}, ...words);
export const card = (title, ...children) => h("section.card.stack", {}, h("h2", {}, title), ...children);

/** A block that may scroll, which a keyboard must be able to reach. */
export const scrollable = (name, ...children) => h(name, { tabindex: 0 }, ...children);

export function meter(name, used, most, words) {
  return h(
    "label.meter",
    {},
    h("span", {}, h("b", {}, name), ` ${words}`),
    h("progress", { max: most || 1, value: used }),
  );
}

/** On a phone each row becomes a block. A column whose name starts with "#" holds figures. */
export function table(columns, rows, totals) {
  const label = (column) => column.replace("#", "");
  const classOf = (column) => (column.startsWith("#") ? ".figure" : "");
  const cell = (content, index) => {
    const column = columns[index];
    return h(`td${classOf(column)}`, { "data-label": label(column) }, content && h("div", {}, content));
  };
  const row = (cells) => h("tr", {}, cells.map(cell));
  return h(
    "table.records",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        columns.map((column) => h(`th${classOf(column)}`, {}, label(column))),
      ),
    ),
    h("tbody", {}, rows.map(row)),
    totals && h("tfoot", {}, row(totals)),
  );
}
