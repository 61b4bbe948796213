"""Cuts pages into passages."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable

from innerpond.evidence.outline import Outline
from innerpond.library import Page, Passage
from innerpond.model import estimate_tokens

_AIM_TOKENS = 200
_LEAST_TOKENS = 100
_LEAST_SECTION_TOKENS = 40  # a shorter section shares a passage with the next
_MOST_TOKENS = 300
_MOST_BYTES = _MOST_TOKENS * 7 // 2
_CLOSERS = "\"'”’»)\\]」』）"
# A passage ends where one of these does. The best kind comes first.
_BREAKS = (
    re.compile(r"\n[ \t\r]*\n(?:\r?\n)*"),
    re.compile(r"[|;{}]\r?\n|\n(?=[ \t]|[-*] )"),  # a table's row, a line of code, a list's item
    re.compile(rf"[.!?؟।](?<=[^\s.]{{3}}.)[{_CLOSERS}]*\s+(?![\sa-z])|[。！？][{_CLOSERS}]*\s*"),
    re.compile(r"\n(?<!-\n)(?<!-\r\n)"),
    re.compile(r"[,;:،]\s+|[，；：、]"),
    re.compile(r"\s+"),
    re.compile(r"[,;)}\]>](?!\d)"),
)


def split(pages: Iterable[Page]) -> tuple[Passage, ...]:
    passages = []
    title = ""
    for page in pages:
        outline = Outline(page.text, title)
        # Only to the next page, since a later title may have gone unrecognised.
        title = outline.title if outline.section_starts else ""
        start = 0
        while start < len(page.text):
            end = _end_of_passage(page.text, start, outline)
            passages.append(Passage(page.text[start:end], page.number, outline.heading_at(start)))
            start = end
    return tuple(passages)


def _end_of_passage(text: str, start: int, outline: Outline) -> int:
    window, tokens = _what_fits(text[start : start + _MOST_BYTES])
    chars_per_token = len(window) / tokens

    earliest = start + max(1, int(_LEAST_SECTION_TOKENS * chars_per_token))
    section = bisect_left(outline.section_starts, earliest)
    if section < len(outline.section_starts) and outline.section_starts[section] <= start + len(window):
        return outline.section_starts[section]
    if start + len(window) == len(text):
        return len(text)

    least = min(int(_LEAST_TOKENS * chars_per_token), len(window) // 2)
    aim = min(int(_AIM_TOKENS * chars_per_token), len(window) - 1)
    return start + _best_cut(window, least, aim)


def _what_fits(text: str) -> tuple[str, int]:
    """A beginning of the text that is not too long for a passage, and its tokens."""
    text = text.encode()[:_MOST_BYTES].decode(errors="ignore")  # since estimating is slow outside ASCII
    while (tokens := estimate_tokens(text)) > _MOST_TOKENS:
        text = text[: len(text) * (_MOST_TOKENS - 10) // tokens]
    return text, tokens


def _best_cut(window: str, least: int, aim: int) -> int:
    for kind in _BREAKS:
        # A break at the very end may go on beyond the window.
        cuts = [found.end() for found in kind.finditer(window, least) if found.end() < len(window)]
        if cuts:
            return min(cuts, key=lambda cut: abs(cut - aim))
    for cut in range(aim, least, -1):
        is_in_number = window[cut - 1].isdigit() and window[cut].isdigit()
        if not is_in_number and not unicodedata.category(window[cut]).startswith("M"):
            return cut
    return aim
