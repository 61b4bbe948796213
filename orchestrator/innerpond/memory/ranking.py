"""Finds the memories that matter to a query, by relevance, recency and importance."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from innerpond.memory.records import USUAL_IMPORTANCE
from innerpond.text.similarity import grams_of

Terms = NDArray[np.uint32]
Vector = NDArray[np.float32]
Scores = NDArray[np.float64]

# Chosen on ArgKP's training split: see benchmarks/recall.py.
WORDS_WEIGHT = 0.2
_BUCKETS = 1 << 20
_LEAST_COVERAGE, _LEAST_COSINE = 0.05, 0.35  # a memory below both is not about the query at all
_SHORTLIST = 50
_HALF_LIFE_S = 30 * 86_400
_RECENCY, _IMPORTANCE = 0.1, 0.25  # against 1 for relevance


def terms_of(text: str) -> Terms:
    """These are stored, so changing them takes a migration."""
    return np.unique(np.array([zlib.crc32(gram.encode()) % _BUCKETS for gram in grams_of(text)], np.uint32))


@dataclass(frozen=True, slots=True)
class IndexedMemory:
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
    text: str
    now: float
    vector: Vector | None = None
    may_be_local: bool = True
    roles: Collection[str] | None = None  # whose own memories count too; None for everyone's


class MemoryIndex:
    """One scope's memories as arrays. A search reads each once, so it takes linear time."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._places: dict[str, int] = {}
        self._roles = {"": 0}
        self._terms: Terms = np.zeros(0, np.uint32)
        self._ends = np.zeros(0, np.intp)  # of each memory's terms
        self._vectors: Vector = np.zeros((0, 0), np.float32)  # with room to grow
        self._facts = np.zeros(
            0, [(name, float) for name in ("used", "expires", "importance", "local", "role", "vector")]
        )

    @property
    def waste(self) -> float:
        """The share of entries that were replaced or dropped."""
        return 1 - len(self._places) / len(self._ids) if self._ids else 0

    def put(self, entries: Sequence[IndexedMemory]) -> None:
        self.drop([entry.id for entry in entries])
        first, facts = len(self._ids), []
        for place, entry in enumerate(entries, first):
            self._places[entry.id] = place
            role = self._roles.setdefault(entry.role, len(self._roles))
            has_vector = entry.vector is not None and self._hold(place, entry.vector, first + len(entries))
            importance = entry.importance or USUAL_IMPORTANCE
            facts.append(
                (entry.used_at, entry.expires_at or np.inf, importance, entry.is_local, role, has_vector)
            )
        self._ids += [entry.id for entry in entries]
        ends = len(self._terms) + np.cumsum([len(entry.terms) for entry in entries], dtype=np.intp)
        self._ends = np.concatenate([self._ends, ends])
        self._terms = np.concatenate([self._terms, *(entry.terms for entry in entries)])
        self._facts = np.concatenate([self._facts, np.array(facts, self._facts.dtype)])

    def drop(self, ids: Collection[str]) -> None:
        self._facts["expires"][[self._places.pop(id) for id in ids if id in self._places]] = -np.inf

    def keep_only(self, ids: Collection[str]) -> None:
        self.drop(self._places.keys() - set(ids))

    def search(self, query: Query, limit: int) -> list[str]:
        relevance = self.relevance(query)
        best = np.argsort(-relevance, kind="stable")[: max(limit, _SHORTLIST)]
        best = best[relevance[best] > 0]
        facts = self._facts[best]
        recency = 0.5 ** (np.maximum(query.now - facts["used"], 0) / _HALF_LIFE_S)
        scores = relevance[best] + _RECENCY * recency + _IMPORTANCE * facts["importance"] / 10
        return [self._ids[place] for place in best[np.argsort(-scores, kind="stable")][:limit]]

    def relevance(self, query: Query, words_weight: float = WORDS_WEIGHT) -> Scores:
        """From 0 to 1, and 0 for what the query may not see."""
        facts = self._facts
        is_open = (facts["expires"] > query.now) & (query.may_be_local | (facts["local"] == 0))
        if query.roles is not None:
            is_open &= np.isin(facts["role"], [self._roles.get(role, 0) for role in ("", *query.roles)])
        if not is_open.any():
            return np.zeros(len(facts))
        words = self._by_words(query.text, is_open)
        is_related, scores = words >= _LEAST_COVERAGE, words / (words.max() or 1)
        has_vector = is_open & (facts["vector"] == 1)
        if query.vector is not None and has_vector.any() and len(query.vector) == self._vectors.shape[1]:
            cosines = np.zeros(len(facts))
            cosines[: len(self._vectors)] = self._vectors[: len(facts)] @ query.vector
            is_related |= has_vector & (cosines >= _LEAST_COSINE)
            meaning = np.maximum(cosines, 0) / max(cosines[has_vector].max(), _LEAST_COSINE)
            scores = np.where(has_vector, words_weight * scores + (1 - words_weight) * meaning, scores)
        return np.where(is_related, scores, 0)

    def _by_words(self, text: str, is_open: NDArray[np.bool_]) -> Scores:
        """BM25, as a share of what a memory with all the query's known terms would score."""
        asked, numbers = terms_of(text), np.zeros(_BUCKETS, np.int16)
        numbers[asked[:30_000]] = np.arange(1, len(asked[:30_000]) + 1)
        found = np.flatnonzero(np.take(numbers > 0, self._terms))
        owners = np.repeat(np.arange(len(self._ends)), np.diff(np.searchsorted(found, self._ends), prepend=0))
        terms, owners = numbers[self._terms[found]][is_open[owners]], owners[is_open[owners]]
        counts = np.bincount(terms)
        weights = np.log(1 + (is_open.sum() - counts + 0.5) / (counts + 0.5)) * (counts > 0)
        lengths = np.diff(self._ends, prepend=0)
        damping = 2.2 / (1 + 1.2 * (0.25 + 0.75 * lengths / (lengths.mean() or 1)))
        scores: Scores = np.bincount(owners, weights[terms], len(lengths)) * damping / (weights.sum() or 1)
        return scores

    def _hold(self, place: int, vector: Vector, needed: int) -> bool:
        if self._vectors.shape[1] not in (0, len(vector)):
            return False
        if len(self._vectors) < needed:
            grown = np.zeros((needed * 5 // 4, len(vector)), np.float32)
            if len(self._vectors):
                grown[: len(self._vectors)] = self._vectors
            self._vectors = grown
        self._vectors[place] = vector
        return True
