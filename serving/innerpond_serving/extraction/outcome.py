"""What comes of reading a file."""

from dataclasses import dataclass

from innerpond.evidence.search import IndexedFile
from innerpond.library import Page


class Unreadable(Exception):
    """A file cannot be read. The message is a sentence that names the file and the cause."""


@dataclass(frozen=True)
class Contents:
    """A file's text, before it is cut into passages."""

    pages: tuple[Page, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Extracted:
    """A file's text, cut into passages and indexed."""

    indexed: IndexedFile
    pages: int | None  # all that it has, with or without text
    notes: tuple[str, ...] = ()  # what could not be read, as sentences that do not name the file
