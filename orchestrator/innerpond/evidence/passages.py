"""Cuts pages into passages."""

from collections.abc import Iterable

from innerpond.library import Page, Passage

_CHARS = 800


def split(pages: Iterable[Page]) -> tuple[Passage, ...]:
    passages = []
    for page in pages:
        for start in range(0, len(page.text), _CHARS):
            passages.append(Passage(page.text[start : start + _CHARS], page.number))
    return tuple(passages)
