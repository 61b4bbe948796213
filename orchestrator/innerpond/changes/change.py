"""The code under review, as data."""

from dataclasses import dataclass
from typing import Literal

Mark = Literal[" ", "+", "-", "@"]  # unchanged, added, removed; the heading of a hunk

MOST_LINES = 50_000
UNNAMED = "input.txt"


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a file. A removed one has the number of the line that now stands in its place."""

    number: int
    mark: Mark
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangedFile:
    """One file's share of a change. A series of patches may have several for one path."""

    path: str
    lines: tuple[Line, ...] = ()
    facts: tuple[str, ...] = ()  # such as that it is new, or was renamed
    commit: str = ""  # the message that it came with
    exclusion: str = ""  # why it needs no review
    fault: str = ""  # why some of it cannot be reviewed
    is_whole: bool = False  # it is given to be reviewed as it stands, and not as a change
    withheld: range = range(0)  # the lines of the input that must be neither sent nor stored
    stand_in: str = ""  # the text to put in their place


@dataclass(frozen=True, slots=True)
class Change:
    """Diffs and whole files, and the words that came with them."""

    files: tuple[ChangedFile, ...]
    notes: str = ""
    has_diff: bool = False

    @property
    def to_review(self) -> list[ChangedFile]:
        return [file for file in self.files if not file.exclusion]


def is_too_long(text: str) -> bool:
    return text.count("\n") > MOST_LINES
