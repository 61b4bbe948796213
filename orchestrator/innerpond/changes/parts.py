"""Splits a change into parts that one prompt can hold, and lists a part with its line numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from innerpond.changes.change import ChangedFile, Line
from innerpond.model import estimate_tokens

_LONGEST_ROW = 400  # characters; a longer line goes on in the next row
_ROW_TOKENS = 3  # for its number and mark
# These could end a row early, and so let code pose as a heading.
_LINE_BREAKS = re.compile(r"[\x00-\x08\x0a-\x1f\x85\u2028\u2029]")


@dataclass(frozen=True)
class Part:
    """Whole files, or a stretch of one that is too long for a part."""

    number: int  # from 1
    files: tuple[ChangedFile, ...]

    @cached_property
    def listing(self) -> str:
        rows = []
        commit = ""
        for file in self.files:
            if file.commit and file.commit != commit:
                rows.append(f"##### Commit {file.commit}")
            commit = file.commit
            rows.append(_heading(file))
            rows += map(_row, file.lines)
        return "\n".join(_LINE_BREAKS.sub("\ufffd", row) for row in rows)

    def near(self, places: Sequence[tuple[str, int]], distance: int) -> "Part":
        """The same part, with only the lines within `distance` of these files and line numbers."""
        files = []
        for file in self.files:
            numbers = [number for path, number in places if path == file.path]
            lines = [line for line in file.lines if any(abs(line.number - at) <= distance for at in numbers)]
            if numbers:
                files.append(replace(file, lines=tuple(lines), facts=(*file.facts, "only in part")))
        return Part(self.number, tuple(files))


def split(files: Sequence[ChangedFile], most_tokens: int) -> Iterator[Part]:
    """Packs the files into parts, in the diff's order, which keeps a folder's files together."""
    number = 1
    pieces: list[ChangedFile] = []
    room = most_tokens
    for file in files:
        for piece, tokens in _pieces(file, most_tokens):
            if pieces and tokens > room:
                yield Part(number, tuple(pieces))
                number += 1
                pieces = []
                room = most_tokens
            pieces.append(piece)
            room -= tokens
    if pieces:
        yield Part(number, tuple(pieces))


def _pieces(file: ChangedFile, most_tokens: int) -> Iterator[tuple[ChangedFile, int]]:
    """Cuts a file into pieces that each fit a part, and gives each with its tokens."""
    heading_tokens = estimate_tokens(_heading(file) + file.commit) + _ROW_TOKENS
    in_part = replace(file, facts=(*file.facts, "only in part"))
    lines: list[Line] = []
    tokens = heading_tokens
    for line in _wrapped(file.lines):
        line_tokens = estimate_tokens(line.text) + _ROW_TOKENS
        if lines and tokens + line_tokens > most_tokens:
            file = in_part
            yield replace(file, lines=tuple(lines)), tokens
            lines = []
            tokens = heading_tokens
        lines.append(line)
        tokens += line_tokens
    yield replace(file, lines=tuple(lines)), tokens


def _wrapped(lines: Sequence[Line]) -> Iterator[Line]:
    for line in lines:
        if len(line.text) <= _LONGEST_ROW:
            yield line
            continue
        for start in range(0, len(line.text), _LONGEST_ROW):
            yield replace(line, text=line.text[start : start + _LONGEST_ROW])


def _heading(file: ChangedFile) -> str:
    if file.facts:
        return f"=== {file.path} ({'; '.join(file.facts)})"
    return f"=== {file.path}"


def _row(line: Line) -> str:
    if line.mark == "@":
        return f"... {line.text}".rstrip()
    return f"{line.number}|{line.mark}{line.text}"
