"""Emphasis as models write it.

CommonMark takes `price*qty*rate` and `__init__` for emphasis, and misses bold Chinese that ends in a colon.
So this rule says which runs of asterisks may open and close, and markdown-it pairs them as usual.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline.state_inline import Delimiter, StateInline

_ASTERISKS = re.compile(r"\*+")
# What may stand before and after a run, for it to open. Beyond ASCII, a script may have no spaces.
_OPENS = re.compile(r"""[\s(\["':/~\x80-\U0010ffff-][^\s.,;:)\]/]""")
_CLOSES = re.compile(r"""[^\s(\[/][\s.,;:!?)\]"'/~\x80-\U0010ffff-]""")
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
    can_open = bool(_OPENS.fullmatch(before + after))
    if _CITATION_FOLLOWS.match(state.src, run.end()):
        after = " "
    can_close = bool(_CLOSES.fullmatch(before + after))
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
