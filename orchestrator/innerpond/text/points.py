"""The points made in a debate, a sentence each, and which of them are new."""

from dataclasses import dataclass

import numpy as np

from innerpond.text.similarity import Matrix, NgramIndex, sentences

# Where precision reaches 0.8 on ArgKP's training split: see benchmarks/novelty.py.
SAME_POINT = 0.2
_SAME_WORDS = 0.7
_NEAR_BEST = 0.9  # a share of the best similarity
_MAX_SENTENCES = 40
_MAX_CHARS = 4000


@dataclass(frozen=True, slots=True)
class Point:
    """One sentence of a turn, traced to where its point was first made."""

    turn: str
    role: str
    round: int
    text: str
    origin: int  # the number of the point that first made it: its own, if it is new


@dataclass(frozen=True, slots=True)
class Comparison:
    """How a turn compares with the points made before it."""

    novelty: float  # the share of its text that makes a point not made before
    copied: float  # the share that repeats an earlier sentence almost word for word
    relevance: float  # the similarity of its nearest earlier point


class Points:
    """Collects a debate's points, to tell how new a turn is and where a claim came from."""

    def __init__(self, question: str) -> None:
        self.all: list[Point] = []
        self.novelty: dict[str, float] = {}  # by turn
        self._index = NgramIndex(question)

    def compare(self, text: str, known: int | None = None) -> Comparison:
        """Scores a turn against the first `known` points, without recording it."""
        pieces = sentences(text[:_MAX_CHARS])[:_MAX_SENTENCES]
        return _comparison(pieces, self._index.compare(pieces)[:, :known])

    def add(self, turn: str, role: str, round: int, text: str) -> None:
        pieces = sentences(text[:_MAX_CHARS])[:_MAX_SENTENCES]
        scores = self._index.add(pieces)
        self.novelty[turn] = _comparison(pieces, scores).novelty
        for piece, row in zip(pieces, scores, strict=True):
            origin = len(self.all)
            if row.size and row.max() >= SAME_POINT:
                origin = self.all[row.argmax()].origin
            self.all.append(Point(turn=turn, role=role, round=round, text=piece, origin=origin))

    def similarities(self, text: str) -> Matrix:
        """The similarity of the text to each point."""
        row: Matrix = self._index.compare([text])[0]
        return row

    def source_of(self, text: str) -> Point | None:
        """The earliest point of a turn that says the same, if any does."""
        is_from_turn = [bool(point.turn) for point in self.all]
        row = np.where(is_from_turn, self.similarities(text), 0)
        if not row.size or row.max() < SAME_POINT:
            return None
        near_best = np.flatnonzero(row >= row.max() * _NEAR_BEST)
        return self.all[int(near_best[0])]


def _comparison(pieces: list[str], scores: Matrix) -> Comparison:
    nearest = scores.max(axis=1, initial=0)
    new_chars = 0
    copied_chars = 0
    for piece, score in zip(pieces, nearest, strict=True):
        if score < SAME_POINT:
            new_chars += len(piece)
        if score >= _SAME_WORDS:
            copied_chars += len(piece)
    total_chars = sum(len(piece) for piece in pieces) or 1
    return Comparison(
        novelty=new_chars / total_chars,
        copied=copied_chars / total_chars,
        relevance=float(nearest.max(initial=0)),
    )
