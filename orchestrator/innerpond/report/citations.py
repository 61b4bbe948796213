"""Checks the report's citations before they are sent, and adds those that the transcript makes plain."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from innerpond.report_schema import Rows, Section
from innerpond.runtime.context import DebateContext
from innerpond.text.similarity import CITATION, cited

_CODE_OR_CITATION = re.compile(r"`[^`\n]*(?:`|$)|(\s*)" + CITATION.pattern)  # `Generic[T1]` is code
_UNFINISHED = re.compile(r"[\[【(（] ?([TM](\d[-–\dTMand,，;、& ]{0,40})?)?$")
_LONGEST_UNFINISHED = 48
_SECTIONS_OF_CLAIMS = ("arguments", "consensus", "disagreements", "tradeoffs", "risks")


@dataclass(frozen=True)
class Citations:
    """The turns and memories that a report may cite, and the turn behind any claim."""

    labels: Collection[str] | None = None  # None: any citation passes
    source_of: Callable[[str], str] = lambda _: ""

    @classmethod
    def of(cls, context: DebateContext) -> "Citations":
        @cache
        def source_of(claim: str) -> str:
            point = context.points.source_of(claim)
            return point.turn if point else ""

        turns = {finished.turn.id for finished in context.transcript.spoken}
        memories = {memory.label for memory in context.request.recalled if not memory.role}
        return cls(turns | memories, source_of)

    def check(self, text: str) -> str:
        """Drops citations of turns and memories that do not exist."""
        labels = self.labels
        if labels is None or not ("T" in text or "M" in text):
            return text

        def keep_true(found: re.Match[str]) -> str:
            space_before = found[1]
            is_code = space_before is None
            may_be_a_name = "T" not in found[0] and "M1" not in labels  # with no memories, "(M2)" is a chip
            if is_code or may_be_a_name:
                return found[0]
            true = [label for label in cited(found[0]) if label in labels]
            if not true:
                return ""
            return f"{space_before}[{', '.join(true)}]"

        return _CODE_OR_CITATION.sub(keep_true, text)

    def so_far(self, text: str) -> str:
        """As much of an unfinished text as is safe to send."""
        text = self.check(text)
        tail = _UNFINISHED.sub("", text[-_LONGEST_UNFINISHED:])
        return (text[:-_LONGEST_UNFINISHED] + tail).rstrip()

    def apply(self, section: Section, rows: Rows, is_open: bool) -> Rows:
        """`is_open`: the last cell that has text is still being written."""
        open_cell = None
        if rows and is_open:
            open_cell = len(rows) - 1, max(column for column, cell in enumerate(rows[-1]) if cell)
        checked = []
        for number, row in enumerate(rows):
            cells = []
            for column, cell in enumerate(row):
                cell = self.so_far(cell)
                if (number, column) != open_cell and _holds_claims(section, column):
                    cell = self._with_source(cell)
                cells.append(cell)
            if any(cells):
                checked.append(cells)
        return checked

    def _with_source(self, claim: str) -> str:
        if not claim or "[T" in claim:
            return claim
        source = self.source_of(claim)
        return f"{claim} [{source}]" if source else claim


def _holds_claims(section: Section, column: int) -> bool:
    is_suggestion = bool(section.columns) and section.columns[column] == "suggestion"
    return section.key in _SECTIONS_OF_CLAIMS and not is_suggestion
