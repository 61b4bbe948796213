"""What a debate has read: passages of files, notes on their parts, and the results of tools."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Method = Literal["whole", "searched", "in_parts"]

# As in [S1], [S1, S4], [Source S1] and [S2, p. 7]. Never in round brackets, where S3 is more likely a
# product, nor after a name in code, such as a[S1].
SOURCE_CITATION = re.compile(
    r"(?:(?<![_`])(?<!\b[A-Za-z])\[|【) ?(?:Sources?:? )?S\d{1,6}(?:[-–,，;、: ][^\[\]【】\n]{0,40})?[\]】]"
)
_LABEL = re.compile(r"(?<![A-Za-z])S\d{1,6}")


@dataclass(frozen=True, slots=True)
class Source:
    """A passage or a tool's result, under the label by which it is cited."""

    label: str
    text: str
    file: str = ""
    page: int | None = None
    heading: str = ""
    place: tuple[int, int] | None = None  # its file's number in the library, and its own in that file
    tool: str = ""


@dataclass(frozen=True, slots=True)
class Cited:
    """A source that a turn cites."""

    label: str
    quote: str = ""  # the source's own words, if the turn quotes it


@dataclass(frozen=True, slots=True)
class OpenedFile:
    """A file that a debate can read, and its size."""

    name: str
    tokens: int


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A speaker's call of a tool, and what came of it."""

    turn: str
    reader: str  # as in `Evidence.readings`
    tool: str
    arguments: str  # JSON, with its keys in order
    label: str = ""  # of the result
    failure: str = ""  # why there is none


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a debate has gathered, at one moment."""

    files: tuple[OpenedFile, ...] = ()
    method: Method | None = None  # None until the files are opened
    searches: tuple[str, ...] = ()  # the librarian's
    notes: str = ""  # on the files, if they were read in parts
    noted: tuple[tuple[int, int], ...] = ()  # the places of the passages behind those notes
    noted_tokens: int = 0
    sources: Mapping[str, Source] = field(default_factory=dict)  # by label
    readings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each reader's labels, best first
    tool_uses: tuple[ToolUse, ...] = ()

    @property
    def is_searched(self) -> bool:
        return self.method in ("searched", "in_parts")

    def next_label(self, ahead: int = 0) -> str:
        return f"S{len(self.sources) + ahead + 1}"


def labels_in(citation: str) -> list[str]:
    return _LABEL.findall(citation)


def cited_sources(text: str) -> list[str]:
    """Each label once, in the order of its first citation."""
    labels = [label for citation in SOURCE_CITATION.findall(text) for label in labels_in(citation)]
    return list(dict.fromkeys(labels))
