"""Finds the memories that matter to a query, by relevance, recency and importance."""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from innerpond.memory.records import USUAL_IMPORTANCE
from innerpond.text.similarity import grams_of

Terms = NDArray[np.uint32]
Vector = NDArray[np.float32]
Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Chosen on ArgKP's training split: see benchmarks/recall.py.
WORDS_WEIGHT = 0.2
BUCKETS = 1 << 20  # that n-grams are hashed into
_MAX_QUERY_TERMS = 30_000  # so that their numbers fit in 16 bits
_BM25_K1 = 1.2
_BM25_B = 0.75
# A memory below both of these is not about the query at all.
_MIN_COVERAGE = 0.05
_MIN_COSINE = 0.35
_SHORTLIST = 50  # of the most relevant, which recency and importance then reorder
_HALF_LIFE_S = 30 * 86_400
# Relevance has a weight of 1.
_RECENCY_WEIGHT = 0.1
_IMPORTANCE_WEIGHT = 0.25
_METADATA = np.dtype(
    [(name, float) for name in ("used_at", "expires_at", "importance", "is_local", "role", "has_vector")]
)


def terms_of(text: str) -> Terms:
    """The text's hashed n-grams. These are stored, so changing them takes a migration."""
    hashes = [zlib.crc32(gram.encode()) % BUCKETS for gram in grams_of(text)]
    return np.unique(np.array(hashes, np.uint32))


@dataclass(frozen=True, slots=True)
class IndexedMemory:
    """What the index needs to know of a memory to rank it."""

    id: str
    terms: Terms
    vector: Vector | None = None
    used_at: float = 0
    expires_at: float | None = None
    importance: int | None = None
    is_local: bool = False
    role: str = ""


@dataclass(frozen=True, slots=True)
class Query:
    """What to search for, and which memories the search may see."""

    text: str
    now: float
    vector: Vector | None = None
    may_be_local: bool = True
    roles: Collection[str] | None = None  # whose own memories count too; None for everyone's


class MemoryIndex:
    """One scope's memories as arrays. A search reads each once, so it takes linear time."""

    def __init__(self, terms_of: Callable[[str], Terms] = terms_of) -> None:
        self._terms_of = terms_of  # for queries: it must be what gave the entries their terms
        # Each memory has a row. One that is dropped or replaced keeps its row, marked as expired.
        self._ids: list[str] = []  # by row
        self._rows: dict[str, int] = {}  # by id, of those that are live
        self._role_numbers = {"": 0}
        self._terms: Terms = np.zeros(0, np.uint32)  # of every row, end to end
        self._ends = np.zeros(0, np.intp)  # where each row's terms end
        self._vectors: Vector = np.zeros((0, 0), np.float32)  # with room to grow
        self._metadata = np.zeros(0, _METADATA)

    @property
    def waste(self) -> float:
        """The share of entries that were replaced or dropped."""
        if not self._ids:
            return 0
        return 1 - len(self._rows) / len(self._ids)

    def put(self, entries: Sequence[IndexedMemory]) -> None:
        ids = [entry.id for entry in entries]
        self.drop(ids)
        first_row = len(self._ids)
        metadata = []
        for row, entry in enumerate(entries, first_row):
            self._rows[entry.id] = row
            expires_at = entry.expires_at or np.inf
            importance = entry.importance or USUAL_IMPORTANCE
            role = self._role_numbers.setdefault(entry.role, len(self._role_numbers))
            has_vector = self._store_vector(row, entry.vector, rows_needed=first_row + len(entries))
            metadata.append((entry.used_at, expires_at, importance, entry.is_local, role, has_vector))
        self._ids += ids
        ends = len(self._terms) + np.cumsum([len(entry.terms) for entry in entries], dtype=np.intp)
        self._ends = np.concatenate([self._ends, ends])
        self._terms = np.concatenate([self._terms, *(entry.terms for entry in entries)])
        self._metadata = np.concatenate([self._metadata, np.array(metadata, _METADATA)])

    def drop(self, ids: Collection[str]) -> None:
        rows = [self._rows.pop(id) for id in ids if id in self._rows]
        self._metadata["expires_at"][rows] = -np.inf

    def keep_only(self, ids: Collection[str]) -> None:
        self.drop(self._rows.keys() - set(ids))

    def search(self, query: Query, limit: int) -> list[str]:
        relevance = self.relevance(query)
        shortlist = np.argsort(-relevance, kind="stable")[: max(limit, _SHORTLIST)]
        shortlist = shortlist[relevance[shortlist] > 0]
        metadata = self._metadata[shortlist]
        age_s = np.maximum(query.now - metadata["used_at"], 0)
        recency_bonus = _RECENCY_WEIGHT * 0.5 ** (age_s / _HALF_LIFE_S)
        importance_bonus = _IMPORTANCE_WEIGHT * metadata["importance"] / 10
        scores = relevance[shortlist] + recency_bonus + importance_bonus
        ranked = shortlist[np.argsort(-scores, kind="stable")]
        return [self._ids[row] for row in ranked[:limit]]

    def relevance(self, query: Query, words_weight: float = WORDS_WEIGHT) -> Scores:
        """From 0 to 1, and 0 for what the query may not see."""
        is_visible = self._visible_to(query)
        if not is_visible.any():
            return np.zeros(len(self._ids))
        coverage = self._by_words(query.text, is_visible)
        is_related = coverage >= _MIN_COVERAGE
        scores = coverage / (coverage.max() or 1)

        has_vector = is_visible & (self._metadata["has_vector"] == 1)
        if query.vector is not None and has_vector.any() and len(query.vector) == self._vectors.shape[1]:
            cosines = self._cosines(query.vector)
            is_related |= has_vector & (cosines >= _MIN_COSINE)
            by_meaning = np.maximum(cosines, 0) / max(cosines[has_vector].max(), _MIN_COSINE)
            blended = words_weight * scores + (1 - words_weight) * by_meaning
            scores = np.where(has_vector, blended, scores)
        return np.where(is_related, scores, 0)

    def _visible_to(self, query: Query) -> Mask:
        is_visible: Mask = self._metadata["expires_at"] > query.now
        if not query.may_be_local:
            is_visible &= self._metadata["is_local"] == 0
        if query.roles is not None:
            roles = [self._role_numbers.get(role, 0) for role in ("", *query.roles)]
            is_visible &= np.isin(self._metadata["role"], roles)
        return is_visible

    def _cosines(self, vector: Vector) -> Scores:
        # The matrix may have spare rows, or lack the last ones if those have no vectors.
        stored = self._vectors[: len(self._ids)]
        cosines = np.zeros(len(self._ids))
        cosines[: len(stored)] = stored @ vector
        return cosines

    def _by_words(self, text: str, is_visible: Mask) -> Scores:
        """BM25, as a share of what a memory with all the query's known terms would score."""
        terms, rows = self._matches(text, is_visible)
        counts = np.bincount(terms)
        idf = np.log(1 + (is_visible.sum() - counts + 0.5) / (counts + 0.5))
        idf[counts == 0] = 0
        lengths = np.diff(self._ends, prepend=0)
        length_norm = 1 - _BM25_B + _BM25_B * lengths / (lengths.mean() or 1)
        damping = (_BM25_K1 + 1) / (1 + _BM25_K1 * length_norm)  # a memory has each term at most once
        matched_idf = np.bincount(rows, weights=idf[terms], minlength=len(lengths))
        scores: Scores = matched_idf * damping / (idf.sum() or 1)
        return scores

    def _matches(self, text: str, is_visible: Mask) -> tuple[NDArray[np.int16], NDArray[np.intp]]:
        """For each time a visible memory has one of the text's terms: the term's number, and the row."""
        query_terms = self._terms_of(text)[:_MAX_QUERY_TERMS]
        term_numbers = np.zeros(BUCKETS, np.int16)  # from 1; 0 for a term that the text lacks
        term_numbers[query_terms] = np.arange(1, len(query_terms) + 1)
        positions = np.flatnonzero(np.take(term_numbers > 0, self._terms))
        terms = term_numbers[self._terms[positions]]
        matches_per_row = np.diff(np.searchsorted(positions, self._ends), prepend=0)
        rows = np.repeat(np.arange(len(self._ends)), matches_per_row)
        keep = is_visible[rows]
        return terms[keep], rows[keep]

    def _store_vector(self, row: int, vector: Vector | None, rows_needed: int) -> bool:
        """False if there is no vector, or if its size differs from that of the others."""
        if vector is None or self._vectors.shape[1] not in (0, len(vector)):
            return False
        if len(self._vectors) < rows_needed:
            grown = np.zeros((rows_needed * 5 // 4, len(vector)), np.float32)
            if len(self._vectors):
                grown[: len(self._vectors)] = self._vectors
            self._vectors = grown
        self._vectors[row] = vector
        return True
