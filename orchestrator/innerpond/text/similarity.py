"""How alike short texts are, with no model and in any script.

It finds repetition, never agreement: a sentence and its negation look much the same.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts written without spaces
_WORD = re.compile(f"([{_UNSPACED}]+)|([^\\W{_UNSPACED}]+)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？；])|\n")
CITATION = re.compile(r"[\[【(（] ?([TM]\d+(?: ?(?:[-–,，;、&]|and) ?[TM]?\d+)*) ?[\]】)）]")
_TOPIC_WEIGHT = 0.1  # everyone repeats the question's own words
_MOST_TOPIC = 4000
_LEAST_BYTES = 24


def sentences(text: str) -> list[str]:
    """A fragment too short to be a point joins the sentence after it."""
    found, held = [], ""
    for piece in filter(None, map(str.strip, _SENTENCE_END.split(text))):
        held = f"{held} {piece}".lstrip()
        if len(held.encode()) >= _LEAST_BYTES:
            found.append(held)
            held = ""
    return [*found[:-1], " ".join([*found[-1:], held]).strip()] if held else found


def grams_of(text: str) -> set[str]:
    grams = set()
    for unspaced, word in set(_WORD.findall(CITATION.sub("", text).casefold())):
        if unspaced:
            grams.update([unspaced[at : at + 2] for at in range(max(1, len(unspaced) - 1))])
        else:
            word = f" {word} "
            grams.update([word[at : at + size] for size in (4, 5) for at in range(len(word) - size + 1)])
    return grams


class NgramIndex:
    """Cosine similarity of character n-grams, weighted by how rare each is among the texts at hand."""

    def __init__(self, topic: str = "") -> None:
        self.size = 0
        self._ids = {gram: number for number, gram in enumerate(grams_of(topic[:_MOST_TOPIC]))}
        self._topic_grams = len(self._ids)
        self._encoded: dict[str, NDArray[np.intp]] = {}  # a turn is compared before it is added
        # One entry for each gram of each text.
        self._grams = self._owners = np.zeros(0, np.intp)

    def add(self, texts: Sequence[str]) -> Matrix:
        """Returns `compare(texts)` as it was before they were added."""
        encoded = self._encode(texts)
        scores = self._score(encoded)
        owners = [np.full(len(grams), self.size + number) for number, grams in enumerate(encoded)]
        self._grams, self._owners = (
            np.concatenate([self._grams, *encoded]),
            np.concatenate([self._owners, *owners]),
        )
        self.size += len(texts)
        return scores

    def compare(self, texts: Sequence[str]) -> Matrix:
        """A row for each text and a column for each text in the index, from 0 to 1."""
        return self._score(self._encode(texts))

    def _encode(self, texts: Sequence[str]) -> list[NDArray[np.intp]]:
        ids, known = self._ids, self._encoded
        for text in texts:
            if text not in known:
                known[text] = np.array([ids.setdefault(gram, len(ids)) for gram in grams_of(text)], np.intp)
        return [known[text] for text in texts]

    def _score(self, encoded: Sequence[NDArray[np.intp]]) -> Matrix:
        scores = np.zeros((len(encoded), self.size))
        if not scores.size:
            return scores
        counts = np.bincount(np.concatenate([self._grams, *encoded]), minlength=len(self._ids))
        weights = np.log((self.size + len(encoded) + 1) / (counts + 0.5))
        weights[: self._topic_grams] *= _TOPIC_WEIGHT
        held_weights = weights[self._grams]
        norms = np.bincount(self._owners, held_weights, self.size)
        wanted = np.zeros((len(encoded), len(self._ids)), bool)
        for row, grams in enumerate(encoded):
            wanted[row, grams] = True
        shared = np.flatnonzero(np.take(wanted.any(axis=0), self._grams))
        held, owners, held_weights = self._grams[shared], self._owners[shared], held_weights[shared]
        for row, grams in enumerate(encoded):
            overlap = np.bincount(owners, held_weights * wanted[row][held], self.size)
            scores[row] = overlap / (np.sqrt(norms * weights[grams].sum()) + 1e-9)
        return scores


def likeness(first: str, second: str, topic: str = "") -> float:
    """The share of n-grams that two texts have in common, leaving out the topic's."""
    common = grams_of(topic[:_MOST_TOPIC])
    ours, theirs = grams_of(first) - common, grams_of(second) - common
    return len(ours & theirs) / (math.sqrt(len(ours) * len(theirs)) or 1)


def contains(text: str, other: str) -> float:
    """The share of the shorter text's n-grams that the longer one has too."""
    ours, theirs = grams_of(text), grams_of(other)
    return len(ours & theirs) / (min(len(ours), len(theirs)) or 1)


def mentions(text: str, phrases: Sequence[str]) -> bool:
    """Whether the text holds one of the phrases, give or take a word's ending."""
    grams = grams_of(text[:_MOST_TOPIC])
    return any(len(wanted & grams) >= 0.6 * len(wanted) > 0 for wanted in map(grams_of, phrases))


def cited(text: str) -> list[str]:
    """Turns as T4, and memories as M2. A bare number is of the same kind as the first in its brackets."""
    groups = CITATION.findall(text)
    return [
        (kind or group[0]) + number for group in groups for kind, number in re.findall(r"([TM]?)(\d+)", group)
    ]
