// Shows Markdown. The server parses it into a tree, and this builds elements from the tags that it knows.

import { call, pause } from "./api.js";
import { fill, h, scrollable } from "./dom.js";

const PLAIN_TAGS = new Set([
  "p",
  "br",
  "hr",
  "strong",
  "em",
  "code",
  "blockquote",
  "ul",
  "li",
  "thead",
  "tbody",
  "tr",
  "th",
  "td",
]);
const MOST_TEXTS = 80; // in one request
const MOST_CHARACTERS = 120_000;
const BETWEEN_REQUESTS_MS = 200;
const AFTER_FAILURE_MS = 2000;
const PATIENCE_MS = 8000;

const waiting = new Set();
let isParsing = false;

export class Markdown {
  element = h("div.prose");
  text = "";

  /** `cite` turns a citation such as "[T4, S2]" into elements. The highest headings get `level`. */
  constructor({ cite = (text) => text, level = 3, arrange = (blocks) => blocks } = {}) {
    Object.assign(this, { cite, level, arrange });
  }

  show(text) {
    if (text === this.text) return this.element;
    this.text = text;
    if (text) {
      waiting.add(this);
      parseWaiting();
    } else {
      waiting.delete(this);
      fill(this.element);
    }
    return this.element;
  }

  draw(tree) {
    const levels = tree.map(([tag]) => headingLevel(tag)).filter(Boolean);
    const shift = this.level - Math.min(...levels, 6);
    fill(this.element, this.arrange(tree.map((node) => this.#build(node, shift))));
  }

  drawUnparsed() {
    fill(this.element, h("p.as-typed", {}, this.text));
  }

  #build(node, shift) {
    if (typeof node === "string") return node;
    const [tag, attributes, ...nodes] = node;
    if (tag === "cite") return this.cite(nodes[0]);
    const children = nodes.map((child) => this.#build(child, shift));
    if (headingLevel(tag))
      return h(`h${Math.max(this.level, Math.min(6, headingLevel(tag) + shift))}`, {}, children);
    switch (tag) {
      case "a":
        return h(
          "a",
          { href: attributes.href, title: attributes.href, rel: "noopener noreferrer", target: "_blank" },
          children,
        );
      case "ol":
        return h("ol", { start: attributes.start }, children);
      case "pre":
        return scrollable("pre", children);
      case "table":
        return scrollable("div.scroll", h("table", {}, children));
      default:
        return h(PLAIN_TAGS.has(tag) ? tag : "span", {}, children);
    }
  }
}

function headingLevel(tag) {
  return /^h[1-6]$/.test(tag) ? Number(tag[1]) : 0;
}

/** One request at a time takes all that has changed, so a live debate costs a few a second. */
async function parseWaiting() {
  if (isParsing) return;
  isParsing = true;
  await pause(0);
  while (waiting.size > 0) {
    const succeeded = await parse(takeBatch());
    await pause(succeeded ? BETWEEN_REQUESTS_MS : AFTER_FAILURE_MS);
  }
  isParsing = false;
}

function takeBatch() {
  const batch = [];
  let characters = 0;
  for (const markdown of waiting) {
    characters += markdown.text.length;
    if (batch.length === MOST_TEXTS || (batch.length > 0 && characters > MOST_CHARACTERS)) break;
    batch.push(markdown);
    waiting.delete(markdown);
  }
  return batch;
}

async function parse(batch) {
  const texts = batch.map((markdown) => markdown.text.toWellFormed());
  try {
    const trees = await call("page/markdown", { body: { texts }, signal: AbortSignal.timeout(PATIENCE_MS) });
    batch.forEach((markdown, index) => markdown.text && markdown.draw(trees[index]));
    return true;
  } catch (error) {
    const willNeverWork = error.status >= 400 && error.status < 429;
    for (const markdown of batch) {
      markdown.drawUnparsed();
      if (!willNeverWork && markdown.element.isConnected) waiting.add(markdown);
    }
    return false;
  }
}
