"""Reads one hunk of a diff, and gives each of its lines its place in the file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from unidiff import errors, patch

from innerpond.changes.change import Line, Mark

HEADER = re.compile(
    r"(?P<at_signs>@@+) -(?P<old>[0-9]{1,9}(?:,[0-9]{1,9})?)(?: -[0-9,]+)*"
    r" \+(?P<new>(?P<new_start>[0-9]{1,9})(?:,[0-9]{1,9})?) @@+ ?(?P<heading>.*)"
)
_IN_A_HUNK = ("", " ", "+", "-", "\\")
_TRIMMED_LINES = 3  # empty lines of context at the very end, which editors and shells drop
_SIGNATURES = ("-- ", "--")  # of a mailed patch


@dataclass(frozen=True, slots=True)
class Hunk:
    """A hunk's lines, and where in the input it ends."""

    lines: list[Line]
    end: int
    is_cut: bool = False  # it has fewer lines than its header says


def read_hunk(lines: Sequence[str], at: int, header: re.Match[str], is_deleted: bool) -> Hunk:
    """Reads the hunk whose `header` is line `at`. The lines of a deleted file keep their old numbers."""
    end = at + 1
    while end < len(lines) and lines[end][:1] in _IN_A_HUNK:
        end += 1
    body = list(lines[at + 1 : end])
    parents = len(header["at_signs"]) - 1
    if parents > 1:
        body = _against_first_parent(body, parents)

    hunk = _parsed(header["old"], header["new"], body + [""] * _TRIMMED_LINES)
    if hunk is None or _runs_over(body, _length(hunk)):
        recounted = _recounted(header, body)
        is_cut = hunk is None and _is_shorter(recounted, header)
        return Hunk(_numbered(recounted, header["heading"], is_deleted), end, is_cut)
    if parents == 1:
        end = min(end, at + 1 + _length(hunk))
    return Hunk(_numbered(hunk, header["heading"], is_deleted), end)


def _parsed(old: str, new: str, body: Sequence[str]) -> patch.Hunk | None:
    diff = ["--- old", "+++ new", f"@@ -{old} +{new} @@", *body]
    try:
        return patch.PatchSet(f"{line}\n" for line in diff)[0][0]
    except errors.UnidiffParseError:
        return None


def _length(hunk: patch.Hunk) -> int:
    return sum(1 for line in hunk if line.line_type)


def _runs_over(body: Sequence[str], length: int) -> bool:
    first, second, *_ = [*body[length : length + 2], "", ""]
    is_next_file = first.startswith("--- ") and second.startswith("+++ ")
    return bool(first) and first not in _SIGNATURES and not is_next_file


def _recounted(header: re.Match[str], body: list[str]) -> patch.Hunk:
    """Parses a hunk whose header has wrong counts, as when it was edited by hand or cut off."""
    body = [line for line in body if not line.startswith("\\")]
    while body and not body[-1]:
        body.pop()
    old_count = sum(not line.startswith("+") for line in body)
    new_count = sum(not line.startswith("-") for line in body)
    old_start = header["old"].partition(",")[0]
    hunk = _parsed(f"{old_start},{old_count}", f"{header['new_start']},{new_count}", body)
    return hunk or patch.Hunk()


def _is_shorter(hunk: patch.Hunk, header: re.Match[str]) -> bool:
    old_count = int(header["old"].partition(",")[2] or 1)
    new_count = int(header["new"].partition(",")[2] or 1)
    return hunk.source_length < old_count or hunk.target_length < new_count


def _against_first_parent(body: Sequence[str], parents: int) -> list[str]:
    """Turns a merge's hunk, which has a column of marks for each parent, into an ordinary one."""
    kept = []
    for line in body:
        marks = line[:parents]
        is_only_in_others = "-" in marks[1:] and not marks.startswith("-")
        if line.startswith("\\"):
            kept.append(line)
        elif not is_only_in_others:
            kept.append(marks[:1] + line[parents:])
    return kept


def _numbered(hunk: patch.Hunk, heading: str, is_deleted: bool) -> list[Line]:
    last = max(hunk.target_start + hunk.target_length - 1, hunk.target_start, 1)
    following = max(hunk.target_start, 1)
    lines = [Line(following, "@", heading)]
    for line in hunk:
        number = line.target_line_no
        if number is not None:
            following = min(number + 1, last)
        elif line.is_removed:
            number = line.source_line_no if is_deleted else following
        if number is not None:
            lines.append(Line(number, cast(Mark, line.line_type), line.value.rstrip("\r\n")))
    return lines
