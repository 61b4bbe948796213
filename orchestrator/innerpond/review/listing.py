"""Numbers the lines of a diff or of attached files, so that a finding can name one and be checked."""

import re
from collections.abc import Iterator
from dataclasses import replace

from innerpond.panels.schema import Panel
from innerpond.request import Request

Place = tuple[str, int]

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_FILE = re.compile(r"File (\S.*):")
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
    lines = text.replace("\r\n", "\n").split("\n")
    if not any(_HUNK.match(line) or _FILE.fullmatch(line) for line in lines):
        lines = ["File input:", *lines]
    number = old_left = new_left = 0
    in_file, old_name = False, ""
    for line in lines:
        if line.startswith("\\") and not in_file:  # "\ No newline at end of file"
            continue
        if old_left > 0 or new_left > 0:  # counted, since a line of code may look like a header
            old_left -= not line.startswith("+")
            if line.startswith("-"):
                yield f"  |{line}"
            else:
                yield f"{number}|{line}"
                number, new_left = number + 1, new_left - 1
        elif hunk := _HUNK.match(line):
            old_left, number, new_left = int(hunk[1] or 1), int(hunk[2]), int(hunk[3] or 1)
            in_file = False
            yield "..." if new_left else f"{max(number, 1)}| (lines removed here)"
        elif line.startswith(("diff --git ", "--- a/", "--- /dev/null")) or (
            line.startswith("--- ") and not in_file
        ):
            in_file, old_name = False, _path(line[4:], "a/")
        elif line.startswith("+++ ") and not in_file:
            yield f"=== {old_name if line[4:].startswith('/dev/null') else _path(line[4:], 'b/')}"
        elif file := _FILE.fullmatch(line):
            in_file, number = True, 1
            yield f"=== {file[1]}"
        elif in_file:
            yield f"{number}|{line}"
            number += 1
        elif not line.startswith("index "):
            yield line


def _path(header: str, prefix: str) -> str:
    return header.partition("\t")[0].strip().strip('"').removeprefix(prefix)
