"""Emphasis as models write it.

CommonMark takes `price*qty*rate` and `__init__` for emphasis, and misses bold Chinese that ends in a colon.
So this rule says which runs of asterisks may open and close, and markdown-it pairs them as usual.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline.state_inline import Delimiter, StateInline

_ASTERISKS = re.compile(r"\*+")
# The characters on both sides of a run that may open or close. Beyond ASCII, a script may have no spaces.
_WORD_BEGINS = r"""[\s(\["':/~\x80-\U0010ffff-]"""
_WORD_ENDS = r"""[\s.,;:!?)\]"'/~\x80-\U0010ffff-]"""
_OPENS_ITALIC = re.compile(rf"{_WORD_BEGINS}[^\s.,;:)\]/]")
_CLOSES_ITALIC = re.compile(rf"[^\s(\[/]{_WORD_ENDS}")
# Two asterisks are far rarer in code than one, so bold may begin and end with more.
_OPENS_BOLD = re.compile(rf"(?!//){_WORD_BEGINS}\S")
_CLOSES_BOLD = re.compile(rf"(?!//)[^\s(\[](?:{_WORD_ENDS}|[%$])|[:.!?].")
_CITATION_FOLLOWS = re.compile(r"\[[TMS]\d")


def strict_emphasis(parser: MarkdownIt) -> None:
    """A markdown-it plugin."""
    parser.inline.ruler.at("emphasis", _read_asterisks)


def _read_asterisks(state: StateInline, silent: bool) -> bool:
    run = _ASTERISKS.match(state.src, state.pos, state.posMax)
    if silent or run is None:
        return False
    before = state.src[run.start() - 1] if run.start() else " "
    after = state.src[run.end()] if run.end() < state.posMax else " "
    is_bold = len(run[0]) > 1
    can_open = bool((_OPENS_BOLD if is_bold else _OPENS_ITALIC).fullmatch(before + after))
    if _CITATION_FOLLOWS.match(state.src, run.end()):
        after = " "
    can_close = bool((_CLOSES_BOLD if is_bold else _CLOSES_ITALIC).fullmatch(before + after))
    for marker in run[0]:
        state.push("text", "", 0).content = marker
        state.delimiters.append(
            Delimiter(
                marker=ord(marker),
                length=len(run[0]),
                token=len(state.tokens) - 1,
                end=-1,
                open=can_open,
                close=can_close,
            )
        )
    state.pos = run.end()
    return True
