"""Numbers the lines of a diff or of attached files, so that a finding can name one and be checked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from innerpond.panels.schema import Panel
from innerpond.request import Request

Place = tuple[str, int]

_HUNK = re.compile(r"(@@+) -\d{1,9}(?:,(\d{1,9}))?(?: -[\d,]+)* \+(\d{1,9})(?:,(\d{1,9}))? @@")
_ANY_HUNK = re.compile(f"^{_HUNK.pattern}", re.MULTILINE)
# As `innerpond ask --file` writes it. A name with spaces needs an extension, or prose would match.
_FILE = re.compile(r"(?:\A|\n\n)File (\S+|\S[^\n]{0,300}\.\w+):\n")
_NUMBERED = re.compile(r"^(?:=== (.+)|(\d+)\|.*)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def as_seen_by(panel: Panel | None, request: Request) -> Request:
    if panel is None or panel.kind != "review":
        return request
    return replace(request, question="\n".join(_numbered(_COLOUR.sub("", request.question))))


def places(listing: str) -> list[Place]:
    found, file = [], ""
    for name, number in _NUMBERED.findall(listing):
        file = name or file
        if number and file:
            found.append((file, int(number)))
    return found


def _numbered(text: str) -> Iterator[str]:
    text = text.replace("\r\n", "\n")
    if not (_ANY_HUNK.search(text) or _FILE.search(text)):
        text = f"File input.txt:\n{text}"
    changes, *files = _FILE.split(text)
    yield from _numbered_diff(changes.split("\n")) if changes else ()
    for name, content in zip(files[::2], files[1::2], strict=True):
        yield f"=== {name}"
        yield from (f"{number}|{line}" for number, line in enumerate(content.split("\n"), 1))


def _numbered_diff(lines: Sequence[str]) -> Iterator[str]:
    number = old_left = new_left = 0
    marks, old_name = 1, ""  # a merge's diff has a column of marks for each parent
    for line in lines:
        if line.startswith("\\"):  # "\\ No newline at end of file"
            continue
        if old_left > 0 or new_left > 0:  # counted, since a line of code may look like a header
            is_removed = "-" in line[:marks]
            old_left -= line.startswith("-") if is_removed else not line.startswith("+")
            yield f"  |{line}" if is_removed else f"{number}|{line}"
            number, new_left = number + (not is_removed), new_left - (not is_removed)
        elif hunk := _HUNK.match(line):
            marks, old_left, number, new_left = (
                len(hunk[1]) - 1,
                int(hunk[2] or 1),
                int(hunk[3]),
                int(hunk[4] or 1),
            )
            yield "..." if new_left else f"{max(number, 1)}| (lines removed here)"
        elif line.startswith("--- "):
            old_name = _path(line)
        elif line.startswith("+++ "):
            yield f"=== {old_name if line[4:].startswith('/dev/null') else _path(line)}"
        elif not line.startswith(("index ", "diff --")):
            yield line


def _path(header: str) -> str:
    name = header[4:].partition("\t")[0].strip()
    if name.startswith('"'):  # git writes the bytes of a name that is not ASCII in octal
        with suppress(UnicodeError):
            name = name.strip('"').encode().decode("unicode_escape").encode("latin-1").decode()
    return re.sub("^[abciwo]/", "", name)
