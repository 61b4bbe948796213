"""Checks the report's citations before they are sent, and adds those that the transcript makes plain."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from innerpond.report_schema import Rows, Section
from innerpond.runtime.context import DebateContext
from innerpond.text.similarity import CITATION, cited

_SPACED = re.compile(r"`[^`\n]*(?:`|$)|(\s*)" + CITATION.pattern)  # `Generic[T1]` is code
_UNFINISHED = re.compile(r"[\[【(（] ?([TM](\d[-–\dTMand,，;、& ]{0,40})?)?$")
_CLAIMS = ("arguments", "consensus", "disagreements", "tradeoffs", "risks")


@dataclass(frozen=True)
class Citations:
    turns: Collection[str] | None = None  # None: any citation passes
    source_of: Callable[[str], str] = lambda _: ""

    @classmethod
    def of(cls, context: DebateContext) -> "Citations":
        @cache
        def source_of(claim: str) -> str:
            return point.turn if (point := context.points.source_of(claim)) else ""

        labels = [recalled.label for recalled in context.request.recalled if not recalled.role]
        return cls({*(said.turn.id for said in context.transcript.spoken), *labels}, source_of)

    def check(self, text: str) -> str:
        """Drops citations of turns and memories that do not exist."""
        if (turns := self.turns) is None or not ("T" in text or "M" in text):
            return text

        def keep_true(found: re.Match[str]) -> str:
            if found[1] is None or not ("T" in found[0] or "M1" in turns):  # "(M2)" may be a chip
                return found[0]
            true = [turn for turn in cited(found[0]) if turn in turns]
            return f"{found[1]}[{', '.join(true)}]" if true else ""

        return _SPACED.sub(keep_true, text)

    def so_far(self, text: str) -> str:
        """As much of an unfinished text as is safe to send."""
        text = self.check(text)
        return (text[:-48] + _UNFINISHED.sub("", text[-48:])).rstrip()

    def apply(self, section: Section, rows: Rows, is_open: bool) -> Rows:
        """`is_open`: the last cell that has text is still being written."""
        last = (
            (len(rows) - 1, max(at for at, cell in enumerate(rows[-1]) if cell)) if rows and is_open else None
        )
        checked = [
            [
                self.so_far(cell) if (r, c) == last else self._whole(section, c, cell)
                for c, cell in enumerate(row)
            ]
            for r, row in enumerate(rows)
        ]
        return [row for row in checked if any(row)]

    def _whole(self, section: Section, column: int, cell: str) -> str:
        cell = self.so_far(cell)
        is_claim = section.key in _CLAIMS and section.columns[column : column + 1] != ("suggestion",)
        source = self.source_of(cell) if is_claim and cell and "[T" not in cell else ""
        return f"{cell} [{source}]" if source else cell
