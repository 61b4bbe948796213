"""Keeps text that CommonMark would drop from a model's words: backslashes, and the end of a table's row."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_inline.state_inline import StateInline
from markdown_it.token import Token

# In a path, a pattern or a formula, the backslash is meant. Only before markup is it an escape.
_MEANT_BACKSLASH = re.compile(r"\\[^*_`|#\n]")
_CODE_SPAN = re.compile(r"`[^`]*`")
_BAR = re.compile(r"(?<!\\)\|")
_INNER_BAR = re.compile(r"(?<!\\)\|(?!\s*$)")
_BEFORE_THE_FIRST_CELL = re.compile(r"[\s>]*\|?")


def keep_backslashes(parser: MarkdownIt) -> None:
    """A markdown-it plugin."""
    parser.inline.ruler.before("escape", "backslash", _read_backslash)


def _read_backslash(state: StateInline, silent: bool) -> bool:
    found = _MEANT_BACKSLASH.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def with_whole_rows(markdown: str, tokens: Sequence[Token]) -> str:
    """Escapes the bars that would give a row more cells than its table has. `tokens` are of this text."""
    lines = markdown.split("\n")
    columns = 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and columns and token.map:
            lines[token.map[0]] = _fitted(lines[token.map[0]], columns)
    return "\n".join(lines)


def _fitted(row: str, columns: int) -> str:
    opening = _BEFORE_THE_FIRST_CELL.match(row)
    assert opening is not None
    rest = row[opening.end() :]
    if len(_INNER_BAR.findall(rest)) < columns:
        return row
    cells = _INNER_BAR.split(_CODE_SPAN.sub(lambda code: _BAR.sub(r"\\|", code[0]), rest))
    last = "\\|".join(cells[columns - 1 :])
    return opening[0] + "|".join([*cells[: columns - 1], last])
