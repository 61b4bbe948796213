"""Finds which source holds a quotation."""

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from innerpond.quoting.matching import Quotable
from innerpond.sources import Cited, Source

_MOST_CANDIDATES = 6
_SLICE_CHARS = 5
_MOST_SLICES = 40
_MOST_JOINED = 3  # passages, that one quotation may run through
_AROUND_CHARS = 3000


def in_sources(words: str, sources: Mapping[str, Source], cited: Collection[str]) -> Cited | None:
    """The source that holds the words, or None. The `cited` ones are tried first."""
    slices = _slices(words)
    likeliest = sorted(sources.values(), key=lambda source: -_overlap(slices, source.text))
    candidates = [sources[label] for label in cited if label in sources] + likeliest[:_MOST_CANDIDATES]
    for source in candidates:
        quote = _quotable(source.text).find(words) or _quotable(source.heading).find(words)
        if quote:
            return Cited(source.label, quote)
    by_place = {source.place: source for source in sources.values() if source.place}
    for source in candidates:
        quote = _quotable("".join(_with_neighbours(source, by_place))).find(words)
        if quote:
            return Cited(source.label, quote)
    return None


def is_in(words: str, text: str) -> bool:
    """Whether a text of any length holds the words. Only its likeliest stretches are searched."""
    slices = _slices(words)
    stretches = [text[start : start + 2 * _AROUND_CHARS] for start in range(0, len(text), _AROUND_CHARS)]
    stretches.sort(key=lambda stretch: -_overlap(slices, stretch))
    return any(_quotable(stretch).find(words) for stretch in stretches[:_MOST_CANDIDATES])


def _with_neighbours(source: Source, by_place: Mapping[tuple[int, int], Source]) -> Iterator[str]:
    if source.place is None:
        return
    file, number = source.place
    page = None
    for near in range(number - 1, number - 1 + _MOST_JOINED):
        neighbour = by_place.get((file, near))
        if neighbour:
            yield neighbour.text if neighbour.page == page else f"\n{neighbour.text}"
            page = neighbour.page


def _slices(words: str) -> list[str]:
    folded = words[: _SLICE_CHARS * _MOST_SLICES].casefold()
    return [folded[start : start + _SLICE_CHARS] for start in range(0, len(folded), _SLICE_CHARS)]


def _overlap(slices: Collection[str], text: str) -> int:
    folded = text.casefold()
    return sum(piece in folded for piece in slices)


@lru_cache(maxsize=128)
def _quotable(text: str) -> Quotable:
    return Quotable(text)
