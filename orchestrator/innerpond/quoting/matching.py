"""Finds a quotation in its source."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from innerpond.quoting import faithfulness
from innerpond.quoting.skeleton import Skeleton

_MOST_PARTS = 6
# Text that repeats itself has a match at every place, so only so many are examined.
_EFFORT = 20_000  # characters
_EFFORT_PER_TRY = 100
_LATER_PART_TRIES = 4

_ELLIPSIS = re.compile(r"[\[(]?(?:[…⋯]+|\.(?: ?\.){2,})[\])]?")
_SIC = re.compile(r"\[sic\]", re.IGNORECASE)
_FOOTNOTE = (
    r"\[\^?(?:(?:note )?\d{1,3}(?:[,–-] ?\d{1,3}){0,9}|citation needed|edit)\]|(?<=[.,])\[[a-z]\]"
    r"|(?:(?<=[^\W\d]{3})|(?<=[.,;:”\"。，]))(?<![⁰¹²³⁴-⁹])[⁰¹²³⁴-⁹]+"  # but not m² or 10²
)
_LINK_TARGET = r"(?<=\])\((?:[a-z]{3,6}:|[#/.])(?:[^()\n]|\([^()\n]{0,80}\)){0,400}\)"
_ASIDE = re.compile(rf"{_FOOTNOTE}|{_LINK_TARGET}|<br ?/?>|^>[> ]*", re.MULTILINE)
_BOLD = re.compile(r"(?!(?<= )\*\* |(?<=\w)\*\*\w)\*\*", re.ASCII)  # but not a power, such as 2**8
_BROKEN_WORD = re.compile(r"\b(\w+)(?:[-‐\u00ad] ?\r?\n\s*|[\u00ad\x02\ufffe])(?=(\w+))")
_OPENING = "([\"'"
_CLOSING = ".,;:!?)]\"'"


class _Match(NamedTuple):
    """Where one part of a quotation is in its source."""

    content_end: int
    start: int  # in the folded text
    end: int


class Quotable:
    """A text, prepared so that quotations can be looked up in it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._whole = Skeleton(text)

    def find(self, quotation: str) -> str | None:
        """The source's own words for the quotation, which comes without its outer marks."""
        quotation = _SIC.sub("", quotation).strip()
        tries = 1 + _EFFORT // (len(quotation) + _EFFORT_PER_TRY)
        for parts in _readings(quotation):
            for source in self._sources():
                matches = _locate(source, parts, tries)
                if matches:
                    words = [_words(source, *pair) for pair in zip(matches, parts, strict=True)]
                    return _tidied(" … ".join(words), quotation)
        return None

    def _sources(self) -> Iterator[Skeleton]:
        yield self._whole
        if self._without_asides:
            yield self._without_asides

    @cached_property
    def _without_asides(self) -> Skeleton | None:
        """A quotation may leave out footnote marks and links' addresses, but it may not change them."""
        plain = _ASIDE.sub(_in_place_of_aside, self._text)
        return None if plain == self._text else Skeleton(plain)


def _in_place_of_aside(aside: re.Match[str]) -> str:
    """What is on either side must not run together."""
    return " " if aside.string[aside.end() : aside.end() + 1].isalnum() else ""


def _readings(quotation: str) -> Iterator[list[Skeleton]]:
    """The quotation whole, since its dots may be the source's own, and then in parts."""
    whole = Skeleton(quotation)
    if not whole.content:
        return
    yield [whole]
    pieces = _ELLIPSIS.split(quotation)
    if 1 < len(pieces) <= _MOST_PARTS:
        parts = [Skeleton(piece.strip()) for piece in pieces]
        parts = [part for part in parts if part.content]
        if parts:
            yield parts


def _locate(source: Skeleton, parts: Sequence[Skeleton], tries: int) -> list[_Match] | None:
    for first in _matches(source, parts[0], 0, len(source.content), 1 + tries // len(parts) ** 2):
        matches = [first]
        for part in parts[1:]:
            following = _match_after(source, part, matches[-1])
            if not following:
                break
            matches.append(following)
        else:
            return matches
    return None


def _match_after(source: Skeleton, part: Skeleton, previous: _Match) -> _Match | None:
    latest = previous.content_end + faithfulness.MOST_OMITTED_CHARS
    for match in _matches(source, part, previous.content_end, latest, _LATER_PART_TRIES):
        omitted = source.folded[previous.end : match.start]
        if faithfulness.may_be_left_out(omitted, source.folded[match.start : match.end]):
            return match
    return None


def _matches(source: Skeleton, part: Skeleton, earliest: int, latest: int, tries: int) -> Iterator[_Match]:
    size = len(part.content)
    for _ in range(tries):
        at = source.content.find(part.content, earliest, latest + size)
        if at < 0:
            return
        earliest = at + 1
        start, end = source.folded_span(at, at + size)
        if not faithfulness.has_clean_edges(source.folded, start, end):
            continue
        if faithfulness.gaps_agree(source.gaps(at, at + size), part.gaps(0, size)):
            yield _Match(at + size, start, end)


def _words(source: Skeleton, match: _Match, part: Skeleton) -> str:
    """The source's words for a match, with any punctuation at the ends that the quotation has too."""
    start = match.start
    end = match.end
    part_start, part_end = part.folded_span(0, len(part.content))
    opening = part.folded[part_start - 1 : part_start] if part_start else ""
    if opening in _OPENING and source.folded.endswith(opening, 0, start):
        start -= len(opening)
    for mark in part.folded[part_end : part_end + 3]:
        if not (mark in _CLOSING and source.folded.startswith(mark, end)):
            break
        end += 1
    return source.original(start, end)


def _tidied(words: str, quotation: str) -> str:
    """Puts the words on one line, and drops marks of emphasis, whose other halves may lie outside."""
    quoted_words = set(re.findall(r"\w+", quotation.casefold()))

    def mended(broken: re.Match[str]) -> str:
        first, second = broken.groups()
        return first if f"{first}{second}".casefold() in quoted_words else f"{first}-"

    if "**" not in quotation:
        words = _BOLD.sub("", words)
    return " ".join(_BROKEN_WORD.sub(mended, words).split())
