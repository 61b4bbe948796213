"""The lines of code around each finding of a review."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from innerpond.changes.change import Change, Line
from innerpond.changes.parsing import read_change
from innerpond.report_schema import Finding

_LINES_AROUND = 4
_LONGEST_LINE = 400


def excerpts(question: str, findings: Sequence[Finding]) -> list[list[dict[str, Any]]]:
    """One for each finding. It is empty if code could not place the finding."""
    if not findings:
        return []
    change = read_change(question)
    return [_excerpt(change, finding) for finding in findings]


def _excerpt(change: Change, finding: Finding) -> list[dict[str, Any]]:
    if not finding.located:
        return []
    for file in change.files:
        if file.path != finding.file:
            continue
        for index, line in enumerate(file.lines):
            if _is_meant(line, finding):
                around = file.lines[max(index - _LINES_AROUND, 0) : index + _LINES_AROUND + 1]
                return [_shown(near, is_meant=near is line) for near in around]
    return []


def _is_meant(line: Line, finding: Finding) -> bool:
    """A removed line shares its number with the line that took its place, so the text decides."""
    return line.mark != "@" and line.number == finding.line and finding.quote in line.text


def _shown(line: Line, is_meant: bool) -> dict[str, Any]:
    text = line.text if len(line.text) <= _LONGEST_LINE else f"{line.text[:_LONGEST_LINE]}…"
    return asdict(line) | {"text": text, "is_meant": is_meant}
