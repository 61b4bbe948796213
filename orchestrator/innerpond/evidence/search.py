"""Finds passages with the memory's index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from innerpond.evidence.terms import terms_of
from innerpond.library import FileText, Passage, Place
from innerpond.memory.ranking import IndexedMemory, MemoryIndex, Query, Scores, Terms, Vector

# Names and numbers matter in documents, and small embedders blur them.
_WORDS_WEIGHT = 0.6
# A passage's own relevance has a weight of 1.
_NEIGHBOUR_WEIGHT = 0.3
_NAMED_FILE_BONUS = 0.5
# A table of contents names every subject and treats none. A balance sheet has dots too, but no such number.
_CONTENTS_LINE = re.compile(r"^\d[\d.]*\s[^\n.]{1,100}(?:\. ?){6,}+\s*\d{1,4}$", re.MULTILINE)


def passage_terms(passage: Passage) -> Terms:
    """The terms by which a passage is found. These are stored, so changing them takes a migration."""
    return terms_of(f"{passage.heading} {_CONTENTS_LINE.sub('', passage.text)}")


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
        self._names = [PurePosixPath(indexed.file.name).name.casefold() for indexed in files]
        self._has_vectors = _all_have_vectors(files)
        self._places: list[Place] = []
        entries: list[IndexedMemory] = []
        for number, indexed in enumerate(files):
            for passage, terms in enumerate(indexed.terms):
                # On every passage, the name's words would be too common to count.
                if passage == 0:
                    terms = np.union1d(terms, terms_of(indexed.file.name))
                vector = None
                if self._has_vectors and indexed.vectors is not None:
                    vector = indexed.vectors[passage]
                entries.append(IndexedMemory(str(len(entries)), terms, vector))
                self._places.append(Place(number, passage))
        self._files = np.array([place.file for place in self._places], np.intp)  # by row
        self._index = MemoryIndex(terms_of)
        self._index.put(entries)

    def search(self, query: str, limit: int, vector: Vector | None = None) -> list[Place]:
        """Meaning counts only if the query has a vector, and so has every passage."""
        relevance = self._index.relevance(Query(query, now=0, vector=vector), _WORDS_WEIGHT)
        scores = relevance + _NEIGHBOUR_WEIGHT * self._of_best_neighbour(relevance)
        scores[relevance == 0] = 0
        scores[np.isin(self._files, self._named_in(query))] += _NAMED_FILE_BONUS
        best = np.argsort(-scores, kind="stable")[:limit]
        return [self._places[row] for row in best if scores[row] > 0]

    def _of_best_neighbour(self, relevance: Scores) -> Scores:
        """A passage often goes on about what only the one beside it names."""
        is_same_file = self._files[1:] == self._files[:-1]
        best = np.zeros(len(relevance))
        best[1:] = relevance[:-1] * is_same_file
        best[:-1] = np.maximum(best[:-1], relevance[1:] * is_same_file)
        return best

    def _named_in(self, query: str) -> list[int]:
        query = query.casefold()
        named = []
        for number, name in enumerate(self._names):
            if name and name in query and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query, re.ASCII):
                named.append(number)
        return named


def _all_have_vectors(files: Sequence[IndexedFile]) -> bool:
    sizes: set[int] = set()
    for indexed in files:
        vectors = () if indexed.vectors is None else indexed.vectors
        if len(vectors) != len(indexed.terms):
            return False
        sizes.update(map(len, vectors))
    return len(sizes) == 1
