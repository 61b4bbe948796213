"""The points made in a debate, a sentence each, and which of them are new."""

from dataclasses import dataclass

from innerpond.text.similarity import Matrix, NgramIndex, sentences

# Where precision reaches 0.8 on ArgKP's training split: see benchmarks/novelty.py.
SAME_POINT = 0.2
_SAME_WORDS = 0.7
_MOST_SENTENCES = 40


@dataclass(frozen=True, slots=True)
class Point:
    turn: str
    role: str
    round: int
    text: str
    origin: int  # the number of the point that first made it: its own, if it is new


@dataclass(frozen=True, slots=True)
class Reading:
    """Each figure is a share of the turn's text, but for the last."""

    novelty: float  # makes a point not made before
    copied: float  # repeats an earlier sentence almost word for word
    relevance: float  # the similarity of its nearest earlier point


class Points:
    def __init__(self, question: str) -> None:
        self.all: list[Point] = []
        self.novelty: dict[str, float] = {}  # by turn
        self._index = NgramIndex(question)

    def read(self, text: str, known: int | None = None) -> Reading:
        """Scores a turn against the first `known` points, without recording it."""
        pieces = sentences(text)[:_MOST_SENTENCES]
        return _reading(pieces, self._index.compare(pieces)[:, :known])

    def add(self, turn: str, role: str, round: int, text: str) -> None:
        pieces = sentences(text)[:_MOST_SENTENCES]
        scores = self._index.add(pieces)
        self.novelty[turn] = _reading(pieces, scores).novelty
        for piece, row in zip(pieces, scores, strict=True):
            origin = self.all[row.argmax()].origin if row.size and row.max() >= SAME_POINT else len(self.all)
            self.all.append(Point(turn, role, round, piece, origin))

    def similarities(self, text: str) -> Matrix:
        """Of the text to each point."""
        row: Matrix = self._index.compare([text])[0]
        return row

    def source_of(self, text: str) -> Point | None:
        """The earliest point that says the same, if any does."""
        row = self.similarities(text) * [bool(point.turn) for point in self.all]
        if not row.size or row.max() < SAME_POINT:
            return None
        return self.all[int((row >= row.max() * 0.9).argmax())]


def _reading(pieces: list[str], scores: Matrix) -> Reading:
    nearest = scores.max(axis=1, initial=0)
    lengths = [len(piece) for piece in pieces]
    total = sum(lengths) or 1
    return Reading(
        sum(n for n, score in zip(lengths, nearest, strict=True) if score < SAME_POINT) / total,
        sum(n for n, score in zip(lengths, nearest, strict=True) if score >= _SAME_WORDS) / total,
        float(nearest.max(initial=0)),
    )
