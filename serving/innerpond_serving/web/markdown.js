// The Markdown that reports use, as elements. There are no images and no HTML, and links are only http(s).

import { h } from "./dom.js";

const INLINE =
  /`([^`\n]+)`|\*\*([^*\n]+)\*\*|\*([^*\s][^*\n]*)\*|\[([^[\]\n]+)\]\((https?:\/\/[^\s)]+)\)|\[([TM]\d+(?:, ?[TM]\d+)*)\]/g;
const ITEM = /^(\s*)([-*+]|\d+[.)])\s+(.*)/;

/** `cite` turns a label such as T4 into an element, or into nothing if there is no such thing. */
export function markdown(text, cite = () => null) {
  const lines = text.split("\n");
  const blocks = [];
  const take = (test) => {
    const end = lines.findIndex((line) => !test(line));
    return lines.splice(0, end < 0 ? lines.length : end);
  };
  const isSpecial = (line) => /^(#{1,6} |```|\||\s*$)/.test(line) || ITEM.test(line);
  while (lines.length) {
    const [, hashes, title] = lines[0].match(/^(#{1,6}) (.*)/) ?? [];
    if (hashes) {
      lines.shift();
      blocks.push(h(`h${Math.min(6, Math.max(3, hashes.length + 1))}`, {}, inline(title, cite)));
    } else if (lines[0].startsWith("```")) {
      lines.shift();
      blocks.push(h("pre", {}, take((line) => !line.startsWith("```")).join("\n")));
      lines.shift();
    } else if (lines[0].startsWith("|")) {
      blocks.push(table(take((line) => line.startsWith("|")), cite));
    } else if (ITEM.test(lines[0])) {
      blocks.push(list(take((line) => ITEM.test(line)), cite));
    } else if (lines[0].trim()) {
      blocks.push(h("p", {}, inline(take((line) => !isSpecial(line)).join("\n"), cite)));
    } else {
      lines.shift();
    }
  }
  return blocks;
}

function inline(text, cite) {
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, code, strong, emphasis, label, href, cited] = match;
    nodes.push(text.slice(at, match.index));
    at = match.index + whole.length;
    if (code) nodes.push(h("code", {}, code));
    else if (strong) nodes.push(h("strong", {}, inline(strong, cite)));
    else if (emphasis) nodes.push(h("em", {}, inline(emphasis, cite)));
    else if (href) nodes.push(h("a", { href, title: href, rel: "noopener noreferrer", target: "_blank" }, label));
    else nodes.push(cited.split(/, ?/).map((name) => cite(name) ?? `[${name}]`));
  }
  return [...nodes, text.slice(at)];
}

function table(lines, cite) {
  const cells = (line) => line.replace(/^\||(?<!\\)\|\s*$/g, "").split(/(?<!\\)\|/);
  const row = (line, tag) =>
    h("tr", {}, cells(line).map((cell) => h(tag, {}, inline(cell.trim().replaceAll("\\|", "|"), cite))));
  const [head, ...body] = lines.filter((line, n) => n === 0 || !/^[|:\s-]+$/.test(line));
  return h("div.scroll", {}, h("table", {}, row(head, "th"), body.map((line) => row(line, "td"))));
}

function list(lines, cite) {
  const open = [];
  for (const [, indent, marker, text] of lines.map((line) => line.match(ITEM))) {
    while (open.length > 1 && indent.length < open.at(-1).depth) open.pop();
    if (!open.length || indent.length > open.at(-1).depth) {
      const element = /\d/.test(marker) ? h("ol", { start: parseInt(marker, 10) }) : h("ul");
      open.at(-1)?.element.lastChild.append(element);
      open.push({ depth: indent.length, element });
    }
    open.at(-1).element.append(h("li", {}, inline(text, cite)));
  }
  return open[0].element;
}
