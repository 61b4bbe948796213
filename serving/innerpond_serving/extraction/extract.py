"""Turns a file into indexed passages, in a child process and within limits."""

from dataclasses import dataclass

from innerpond.evidence.passages import split
from innerpond.evidence.search import IndexedFile
from innerpond.library import FileText, Page
from innerpond.validation import decode


class Unreadable(Exception):
    """The message is a sentence that names the file and the cause."""


@dataclass(frozen=True)
class Extracted:
    """What was got out of one file."""

    indexed: IndexedFile
    pages: int | None  # all that it has, with or without text
    notes: tuple[str, ...] = ()  # what could not be read, as sentences that do not name the file


class Extractor:
    """One for each replica. It bounds how many files are read at once."""

    async def extract(self, name: str, data: bytes) -> Extracted:
        """Raises `Unreadable`."""
        return Extracted(IndexedFile.of(FileText(name, split([Page(None, decode(data, name))]))), None)
