"""The parts of a report that code decides, and that the summarizer can neither drop nor change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from innerpond.report_schema import SECTIONS, Rows, Section


@dataclass(frozen=True)
class Frame:
    """Says which sections a report has, and what is in them before the summarizer writes."""

    layout: Sequence[Section] = SECTIONS  # every section, in the order shown
    wanted: Sequence[Section] = SECTIONS  # those that the summarizer writes, or adds to
    carried: Mapping[str, Rows] = field(default_factory=dict)  # rows that code wrote, by section key
    steer: str = ""  # tells the summarizer what is carried
    escalation: str = ""
    has_verdict: bool = False  # the disagreements are a moderator's, and not just the speakers' last words
