"""Checks the report's citations before they are sent."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from innerpond.report_schema import Rows
from innerpond.runtime.context import DebateContext
from innerpond.text.similarity import CITATION, LABEL, cited

_CODE_OR_CITATION = re.compile(r"`[^`\n]*(?:`|$)|(\s{0,8})" + CITATION.pattern)  # `Generic[T1]` is code
_UNFINISHED = re.compile(r"[\[【(（] ?([TM](\d[-–\dTMand,，;、& ]{0,40})?)?$")
_LONGEST_UNFINISHED = 48


@dataclass(frozen=True)
class Citations:
    """The turns and memories that a report may cite."""

    labels: Collection[str] | None = None  # None: any citation passes

    @classmethod
    def of(cls, context: DebateContext) -> Self:
        turns = {finished.turn.id for finished in context.transcript.spoken}
        memories = {memory.label for memory in context.request.recalled if not memory.role}
        return cls(turns | memories)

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
            named = [found[2]] if found[2][1:].isdecimal() else cited(found[0])
            true = [label for label in named if label in labels]
            if not true:
                return ""
            return f"{space_before}[{', '.join(true)}]"

        return _CODE_OR_CITATION.sub(keep_true, text)

    def so_far(self, text: str) -> str:
        """As much of an unfinished text as is safe to send."""
        text = self.check(text)
        tail = _UNFINISHED.sub("", text[-_LONGEST_UNFINISHED:])
        return (text[:-_LONGEST_UNFINISHED] + tail).rstrip()

    def apply(self, rows: Rows) -> Rows:
        checked = [[self.so_far(cell) for cell in row] for row in rows]
        return [row for row in checked if any(row)]


class NoLabels(Citations):
    """For an answer in prose, whose reader has never seen the turns: it drops the true citations too."""

    def check(self, text: str) -> str:
        labels = self.labels or ()
        return LABEL.sub(lambda found: "" if cited(found[0])[0] in labels else found[0], text)

    def so_far(self, text: str) -> str:
        """The last letter waits too, since it tells the user's `Generic[T1]` from a citation."""
        return re.sub(r"[A-Za-z0-9_`]$", "", super().so_far(text))
