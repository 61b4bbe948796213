"""How alike short texts are, with no model and in any script.

It finds repetition, never agreement: a sentence and its negation look much the same.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
GramIds = NDArray[np.intp]

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts written without spaces
_WORD = re.compile(f"([{_UNSPACED}]+)|([^\\W{_UNSPACED}]+)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？；])|\n\s*")
CITATION = re.compile(r"[\[【(（] ?([TM]\d+(?: ?(?:[-–,，;、&]|and) ?[TM]?\d+)*) ?[\]】)）]")
_CITED_NUMBER = re.compile(r"([TM]?)(\d+)")
# Stricter, for text that is not ours to change: `Generic[T1]` and "(T1)" may be the user's own.
LABEL = re.compile(r" ?(?:(?<![A-Za-z0-9_`])\[|【)[TM]\d+(?: ?(?:[-–,，、]|and) ?[TM]?\d+)*[\]】]")
_LABEL_OPENING = re.compile(r"[\[【][TM]\d")
_TOPIC_WEIGHT = 0.1  # everyone repeats the question's own words
_MAX_TOPIC_CHARS = 4000
_MAX_LIKENESS_CHARS = 4000  # of each text, since every pair of a round's turns is compared
_MAX_TEXT_CHARS = 16_000  # that are read of any one text
_LONGEST_WORD = 24
_MIN_SENTENCE_BYTES = 24
_MENTIONED = 0.6  # the share of a phrase's n-grams that a text must have


def sentences(text: str) -> list[str]:
    """A fragment too short to be a point joins the sentence after it or, at the end, the one before."""
    found = []
    pending = ""
    for piece in _SENTENCE_END.split(text[:_MAX_TEXT_CHARS]):
        pending = f"{pending} {piece.strip()}".strip()
        if len(pending.encode()) >= _MIN_SENTENCE_BYTES:
            found.append(pending)
            pending = ""
    if pending and found:
        found[-1] += f" {pending}"
    elif pending:
        found.append(pending)
    return found


def grams_of(text: str) -> set[str]:
    """Character n-grams: of 4 and 5 within each word, and of 2 in scripts that have no spaces."""
    plain = CITATION.sub("", text[:_MAX_TEXT_CHARS]).casefold()
    grams: set[str] = set()
    for piece in set(plain.split()):
        grams.update(_grams_of_word(piece) if len(piece) <= _LONGEST_WORD else _grams_in(piece))
    return grams


def _grams_in(piece: str) -> tuple[str, ...]:
    grams = []
    for unspaced, word in _WORD.findall(piece):
        if unspaced:
            grams += [unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1))]
        else:
            word = f" {word} "
            grams += [word[at : at + size] for size in (4, 5) for at in range(len(word) - size + 1)]
    return tuple(grams)


_grams_of_word = lru_cache(maxsize=8192)(_grams_in)  # most of any text is the same few words


class NgramIndex:
    """Cosine similarity of character n-grams, weighted by how rare each is among the texts at hand."""

    def __init__(self, topic: str = "") -> None:
        self.size = 0
        # Each new n-gram takes the next id, so the topic's take the first.
        self._ids: dict[str, int] = defaultdict(count().__next__)
        self._encoded: dict[str, GramIds] = {}  # cached, since a turn is compared before it is added
        self._encode(topic[:_MAX_TOPIC_CHARS])
        self._topic_grams = len(self._ids)
        # Side by side, an entry for each n-gram of each text: the n-gram's id, and the text's number.
        self._grams = np.zeros(0, np.intp)
        self._owners = np.zeros(0, np.intp)

    def add(self, texts: Sequence[str]) -> Matrix:
        """Returns `compare(texts)` as it was before they were added."""
        encoded = [self._encode(text) for text in texts]
        scores = self._score(encoded)
        owners = [np.full(len(grams), number) for number, grams in enumerate(encoded, self.size)]
        self._grams = np.concatenate([self._grams, *encoded])
        self._owners = np.concatenate([self._owners, *owners])
        self.size += len(texts)
        return scores

    def compare(self, texts: Sequence[str]) -> Matrix:
        """A row for each text and a column for each text in the index, from 0 to 1."""
        return self._score([self._encode(text) for text in texts])

    def _encode(self, text: str) -> GramIds:
        if text not in self._encoded:
            self._encoded[text] = np.fromiter(map(self._ids.__getitem__, grams_of(text)), np.intp)
        return self._encoded[text]

    def _score(self, queries: Sequence[GramIds]) -> Matrix:
        scores = np.zeros((len(queries), self.size))
        if not scores.size:
            return scores
        weights = self._weights(queries)
        entry_weights = weights[self._grams]
        text_weights = np.bincount(self._owners, weights=entry_weights, minlength=self.size)

        in_query = np.zeros((len(queries), len(self._ids)), bool)
        for row, grams in enumerate(queries):
            in_query[row, grams] = True
        # Only the entries that some query shares can add to a score, so the loop reads no others.
        shared = np.flatnonzero(np.take(in_query.any(axis=0), self._grams))
        shared_grams = self._grams[shared]
        shared_owners = self._owners[shared]
        shared_weights = entry_weights[shared]

        for row, grams in enumerate(queries):
            matched_weights = shared_weights * in_query[row][shared_grams]
            overlap = np.bincount(shared_owners, weights=matched_weights, minlength=self.size)
            scores[row] = overlap / (np.sqrt(text_weights * weights[grams].sum()) + 1e-9)
        return scores

    def _weights(self, queries: Sequence[GramIds]) -> Matrix:
        """Each n-gram's inverse document frequency, over the index and the queries together."""
        counts = np.bincount(np.concatenate([self._grams, *queries]), minlength=len(self._ids))
        weights: Matrix = np.log((self.size + len(queries) + 1) / (counts + 0.5))
        weights[: self._topic_grams] *= _TOPIC_WEIGHT
        return weights


def likeness(first: str, second: str, topic: str = "") -> float:
    """The share of n-grams that two texts have in common, leaving out the topic's."""
    topic = topic[:_MAX_TOPIC_CHARS]
    ours = _grams_beyond(first[:_MAX_LIKENESS_CHARS], topic)
    theirs = _grams_beyond(second[:_MAX_LIKENESS_CHARS], topic)
    return len(ours & theirs) / (math.sqrt(len(ours) * len(theirs)) or 1)


@lru_cache(maxsize=32)
def _grams_beyond(text: str, topic: str) -> frozenset[str]:
    return frozenset(grams_of(text) - grams_of(topic))


def contains(text: str, other: str) -> float:
    """The share of the shorter text's n-grams that the longer one has too."""
    ours = grams_of(text)
    theirs = grams_of(other)
    return len(ours & theirs) / (min(len(ours), len(theirs)) or 1)


def mentions(text: str, phrases: Sequence[str]) -> bool:
    """Whether the text holds one of the phrases, give or take a word's ending."""
    grams = grams_of(text[:_MAX_TOPIC_CHARS])
    for phrase in phrases:
        wanted = grams_of(phrase)
        if wanted and len(wanted & grams) >= _MENTIONED * len(wanted):
            return True
    return False


def without_labels(text: str) -> str:
    """Drops citations such as [T4], which mean nothing outside their own debate."""
    if not _LABEL_OPENING.search(text):  # which is many times quicker
        return text
    return LABEL.sub("", text)


def cited(text: str) -> list[str]:
    """Turns as T4, and memories as M2. A bare number is of the same kind as the first in its brackets."""
    labels = []
    for group in CITATION.findall(text):
        first_kind = group[0]
        for kind, number in _CITED_NUMBER.findall(group):
            labels.append((kind or first_kind) + number)
    return labels
