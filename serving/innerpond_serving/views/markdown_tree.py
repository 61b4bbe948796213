"""Markdown as a tree of elements, from which the page builds its own. It holds no HTML and no image."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from innerpond.sources import SOURCE_CITATION
from innerpond_serving.views.emphasis import strict_emphasis
from innerpond_serving.views.loose_markdown import keep_backslashes, with_whole_rows

Node = str | list[Any]  # text, or [tag, attributes, *children]

_LONGEST_PARSED = 100_000  # characters. Longer text is shown as it is
_DEEPEST = 40  # emphasis can nest without end
_CITATION = re.compile(rf"{SOURCE_CITATION.pattern}|\[[TM]\d{{1,6}}(?:[,，] ?[TMS]\d{{1,6}}){{0,20}}\]")
_LINE_END = re.compile(r"\r\n?")
_BREAK = re.compile(r"<br ?/?>")  # the only way to break a line in a table
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


class _Parser(MarkdownIt):
    """Leaves a link as text unless it leads to the web."""

    def validateLink(self, url: str) -> bool:
        return bool(_WEB_ADDRESS.match(url))


_PARSER = _Parser("commonmark", {"html": False})
_PARSER.use(strict_emphasis)
_PARSER.use(keep_backslashes)
_PARSER.enable("table")
# A reference's definition is not shown, so `[T1]: It is cheaper` would vanish.
_PARSER.disable(["image", "reference"])


def tree_of(markdown: str) -> list[Node]:
    if len(markdown) > _LONGEST_PARSED:
        return [["pre", {}, markdown]]
    markdown = _LINE_END.sub("\n", markdown)
    tokens = _PARSER.parse(markdown)
    mended = with_whole_rows(markdown, tokens)
    if mended != markdown:
        tokens = _PARSER.parse(mended)
    if any(inline.level > _DEEPEST for token in tokens for inline in token.children or ()):
        return [["pre", {}, markdown]]
    return _children(SyntaxTreeNode(tokens))


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes(child)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    if node.type == "inline" or node.hidden:  # a tight list's paragraphs are hidden
        return _children(node)
    match node.type:
        case "text":
            return _with_breaks(node.content)
        case "softbreak" | "hardbreak":
            return [["br", {}]]
        case "code_inline":
            return [["code", {}, node.content]]
        case "fence" | "code_block":
            return [["pre", {}, node.content.removesuffix("\n")]]
    attributes = {name: value for name, value in node.attrs.items() if name in ("href", "start")}
    return [[node.tag, attributes, *_children(node)]]


def _with_breaks(text: str) -> list[Node]:
    first, *others = _BREAK.split(text)
    nodes = _with_citations(first)
    for line in others:
        nodes += [["br", {}], *_with_citations(line)]
    return nodes


def _with_citations(text: str) -> list[Node]:
    nodes: list[Node] = []
    position = 0
    for citation in _CITATION.finditer(text):
        nodes += [text[position : citation.start()], ["cite", {}, citation[0]]]
        position = citation.end()
    nodes.append(text[position:])
    return [node for node in nodes if node]
