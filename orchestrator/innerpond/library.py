"""The seam between a debate and the files that it may read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from innerpond.model import estimate_tokens


@dataclass(frozen=True, slots=True)
class Page:
    """Text as it was extracted. A file that has no pages is one page with no number."""

    number: int | None  # from 1
    text: str


@dataclass(frozen=True, slots=True)
class Passage:
    """A stretch of one page: what a search finds, and what a source cites."""

    text: str  # joined with nothing between them, a page's passages are its text
    page: int | None = None
    heading: str = ""  # what it needs to be read alone: its section's title, or its table's first row


@dataclass(frozen=True)
class FileText:
    """One file, cut into passages."""

    name: str
    passages: tuple[Passage, ...]

    @cached_property
    def tokens(self) -> int:
        return sum(estimate_tokens(passage.text) for passage in self.passages)

    @property
    def text(self) -> str:
        return "".join(passage.text for passage in self.passages)


class Place(NamedTuple):
    """Where a passage is in a library."""

    file: int
    passage: int


class Library(Protocol):
    """The files of one debate."""

    @property
    def files(self) -> Sequence[FileText]: ...

    async def search(self, query: str, limit: int) -> list[Place]:
        """The best first. Passages that have nothing to do with the query are left out."""
