"""Numbers the lines of a diff or of attached files, so that a finding can name one and be checked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from innerpond.panels.schema import Panel
from innerpond.request import Request

Place = tuple[str, int]  # a file, and a line in it

MOST_LINES = 50_000
_MOST_NAME_CHARS = 500  # a file's name is repeated for each of its lines

_HUNK = re.compile(
    r"(?P<at_signs>@@+) -\d{1,9}(?:,(?P<old_count>\d{1,9}))?(?: -[\d,]+)*"
    r" \+(?P<new_start>\d{1,9})(?:,(?P<new_count>\d{1,9}))? @@"
)
_ANY_HUNK = re.compile(f"^{_HUNK.pattern}", re.MULTILINE)
# As `innerpond ask --file` writes it. A name with spaces needs an extension, or prose would match.
_FILE = re.compile(r"(?:\A|\n\n)File (\S+|\S[^\n]{0,300}\.\w+):\n")
_NUMBERED = re.compile(r"^(?:=== (.+)|(\d{1,10})\|)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def is_too_long(request: Request) -> bool:
    return request.question.count("\n") > MOST_LINES


def as_seen_by(panel: Panel | None, request: Request) -> Request:
    if panel is None or not panel.protocol.numbers_lines:
        return request
    question = _COLOUR.sub("", request.question)
    return replace(request, question="\n".join(_numbered(question)))


@lru_cache(maxsize=2)  # each reviewer asks, and all at once
def places(listing: str) -> Sequence[Place]:
    """Every numbered line of a listing."""
    found = []
    file = ""
    for name, number in _NUMBERED.findall(listing):
        if name:
            file = name[:_MOST_NAME_CHARS]
        elif file:
            found.append((file, int(number)))
    return found


def _numbered(text: str) -> Iterator[str]:
    text = text.replace("\r\n", "\n")
    if not (_ANY_HUNK.search(text) or _FILE.search(text)):
        text = f"File input.txt:\n{text}"
    diff, *files = _FILE.split(text)  # each file gives its name, then its content
    if diff:
        yield from _numbered_diff(diff.split("\n"))
    for name, content in zip(files[::2], files[1::2], strict=True):
        yield f"=== {name}"
        for number, line in enumerate(content.split("\n"), 1):
            yield f"{number}|{line}"


@dataclass
class _Hunk:
    """Numbers the lines of one hunk, and counts them, since a line of code may look like a header."""

    mark_columns: int  # a merge's diff has a column of + and - for each parent
    next_number: int
    old_lines_left: int
    new_lines_left: int

    @classmethod
    def from_header(cls, header: re.Match[str]) -> "_Hunk":
        return cls(
            mark_columns=len(header["at_signs"]) - 1,
            next_number=int(header["new_start"]),
            old_lines_left=int(header["old_count"] or 1),
            new_lines_left=int(header["new_count"] or 1),
        )

    @property
    def has_lines_left(self) -> bool:
        return self.old_lines_left > 0 or self.new_lines_left > 0

    def heading(self) -> str:
        if self.new_lines_left:
            return "..."
        # A hunk that only removes still needs a line for a finding to name.
        return f"{max(self.next_number, 1)}| (lines removed here)"

    def number(self, line: str) -> str:
        is_removed = "-" in line[: self.mark_columns]
        if is_removed:
            if line.startswith("-"):
                self.old_lines_left -= 1
            return f"  |{line}"
        if not line.startswith("+"):
            self.old_lines_left -= 1
        self.new_lines_left -= 1
        numbered = f"{self.next_number}|{line}"
        self.next_number += 1
        return numbered


def _numbered_diff(lines: Sequence[str]) -> Iterator[str]:
    hunk: _Hunk | None = None
    old_name = ""
    for line in lines:
        if line.startswith("\\"):  # "\\ No newline at end of file"
            continue
        if hunk and hunk.has_lines_left:
            yield hunk.number(line)
            continue
        header = _HUNK.match(line)
        if header:
            hunk = _Hunk.from_header(header)
            yield hunk.heading()
        elif line.startswith("--- "):
            old_name = _path(line)
        elif line.startswith("+++ /dev/null"):  # the file was deleted
            yield f"=== {old_name}"
            old_name = ""
        elif line.startswith("+++ "):
            yield f"=== {_path(line)}"
        elif not line.startswith(("index ", "diff --")):
            yield line


def _path(header: str) -> str:
    """The file that a `---` or `+++` line names, without git's one-letter prefix."""
    name = header[len("+++ ") :].partition("\t")[0].strip()
    if name.startswith('"'):  # git writes the bytes of a name that is not ASCII in octal
        with suppress(UnicodeError):
            unescaped = name.strip('"').encode().decode("unicode_escape")
            name = unescaped.encode("latin-1").decode()
    return re.sub("^[abciwo]/", "", name)
