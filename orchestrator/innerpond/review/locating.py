"""Checks a finding's quotation against the code, and takes its file and line from there."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from innerpond.changes.change import ChangedFile, Line
from innerpond.changes.parts import Part
from innerpond.report_schema import Finding

_ROW_PREFIX = re.compile(r"^\s*\d+\|")
_NEAR_LINES = 2  # by which a finding may miss its line, if its quotation cannot settle that
_NEARLY_THE_SAME = 0.8
_LEAST_CHARS_ELSEWHERE = 8  # a shorter quotation could be found anywhere by chance
_MOST_QUOTED_LINES = 5

_Place = tuple[ChangedFile, Line]


def located(claim: Finding, part: Part) -> Finding:
    """The finding, placed where its quotation is. One that cannot be placed is kept, and marked."""
    named = _files_named(claim.file, part.files)
    quoted = _quoted_lines(claim.quote)
    if quoted:
        place = _by_quotation(quoted, claim.line, named, part.files)
    else:
        place = _nearest(_places(named), claim.line, _NEAR_LINES)
    if place:
        file, line = place
        return replace(claim, file=file.path, line=line.number, quote=line.text.strip())
    if named and not named[0].lines:  # a rename or a change of mode
        return replace(claim, file=named[0].path, line=1, quote="")
    path = named[0].path if named else claim.file
    return replace(claim, file=path, quote="", located=False)


def is_same_file(first: str, second: str) -> bool:
    """Whether two paths may name one file, since models drop or add leading folders."""
    return first == second or first.endswith(f"/{second}") or second.endswith(f"/{first}")


def _files_named(name: str, files: Sequence[ChangedFile]) -> list[ChangedFile]:
    exact = [file for file in files if file.path == name]
    return exact or [file for file in files if is_same_file(file.path, name)]


def _quoted_lines(quote: str) -> list[str]:
    rows = [_ROW_PREFIX.sub("", row) for row in quote.split("\n") if not row.startswith("```")]
    texts = [_squeezed(row).strip("`") for row in rows]
    return [text for text in texts if text.strip("+-")][:_MOST_QUOTED_LINES]


def _by_quotation(
    quoted: Sequence[str], number: int, named: Sequence[ChangedFile], files: Sequence[ChangedFile]
) -> _Place | None:
    in_named = _places(named)
    for text in quoted:
        holders = _holding(text, in_named)
        if not holders and len(text) >= _LEAST_CHARS_ELSEWHERE:
            holders = _holding(text, _places(files))
        place = _nearest(holders, number, None if len(text) >= _LEAST_CHARS_ELSEWHERE else _NEAR_LINES)
        if place:
            return place
    near = [place for place in in_named if abs(place[1].number - number) <= _NEAR_LINES][:50]
    alike = [place for place in near if _is_nearly(quoted[0], _squeezed(place[1].text))]
    return _nearest(alike, number, _NEAR_LINES)


def _holding(text: str, places: Sequence[_Place]) -> list[_Place]:
    unmarked = text[1:] if text[0] in "+-" else text
    return [(file, line) for file, line in places if unmarked in _squeezed(line.text)]


def _nearest(places: Sequence[_Place], number: int, slack: int | None) -> _Place | None:
    """Of several at one number, a changed line is the likelier to be meant."""

    def distance(place: _Place) -> tuple[int, int]:
        _, line = place
        return abs(line.number - number), "+- ".index(line.mark)

    nearest = min(places, key=distance, default=None)
    if nearest and (slack is None or distance(nearest)[0] <= slack):
        return nearest
    return None


def _places(files: Sequence[ChangedFile]) -> list[_Place]:
    return [(file, line) for file in files for line in file.lines if line.mark != "@"]


def _is_nearly(first: str, second: str) -> bool:
    return SequenceMatcher(None, first[:200], second[:200]).ratio() >= _NEARLY_THE_SAME


def _squeezed(text: str) -> str:
    return "".join(text.split())
