"""Finds passages with the memory's index."""

from collections.abc import Sequence
from dataclasses import dataclass

from innerpond.library import FileText, Passage, Place
from innerpond.memory.ranking import IndexedMemory, MemoryIndex, Query, Terms, Vector, terms_of


def passage_terms(passage: Passage) -> Terms:
    """These are stored, so changing them takes a migration."""
    return terms_of(f"{passage.heading} {passage.text}")


@dataclass(frozen=True)
class IndexedFile:
    """A file with what a search needs, for each of its passages."""

    file: FileText
    terms: Sequence[Terms]
    vectors: Sequence[Vector] | None = None

    @classmethod
    def of(cls, file: FileText) -> "IndexedFile":
        return cls(file, [passage_terms(passage) for passage in file.passages])


class PassageIndex:
    """The passages of several files. Building and searching it only compute, so a thread may do either."""

    def __init__(self, files: Sequence[IndexedFile]) -> None:
        self._places = [
            Place(number, passage) for number, file in enumerate(files) for passage in range(len(file.terms))
        ]
        self._index = MemoryIndex()
        self._index.put(
            [
                IndexedMemory(str(row), files[place.file].terms[place.passage])
                for row, place in enumerate(self._places)
            ]
        )

    def search(self, query: str, limit: int, vector: Vector | None = None) -> list[Place]:
        """Meaning counts only if the query has a vector, and so has every passage."""
        return [self._places[int(row)] for row in self._index.search(Query(query, now=0), limit)]
