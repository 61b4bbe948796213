"""Cuts a long text down to the passages that bear most on a query."""

from innerpond.evidence.passages import split
from innerpond.evidence.search import IndexedFile, PassageIndex
from innerpond.library import FileText, Page
from innerpond.model import estimate_tokens

_MOST_CHARS = 120_000  # that are searched, since it is done on the event loop
_GAP = "\n[…]\n"


def excerpt(text: str, query: str, tokens: int) -> str:
    """The text cut to about `tokens`. It always keeps the opening, and marks what is left out."""
    if len(text) < _MOST_CHARS and estimate_tokens(text) <= tokens:
        return text
    passages = split([Page(None, text[:_MOST_CHARS])])
    index = PassageIndex([IndexedFile.of(FileText("", passages))])
    best = [place.passage for place in index.search(query, limit=20)]
    kept = set()
    for number in dict.fromkeys([0, *best, *range(len(passages))]):
        tokens -= estimate_tokens(passages[number].text)
        if tokens < 0:
            break
        kept.add(number)
    pieces = []
    for number in sorted(kept):
        pieces.append(passages[number].text)
        if number + 1 not in kept:
            pieces.append(_GAP)
    return "".join(pieces)
