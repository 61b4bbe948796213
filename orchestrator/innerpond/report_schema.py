"""The report as data, and the JSON schema that asks a model for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from innerpond.text import structured


@dataclass(frozen=True, slots=True)
class Argument:
    """One row of the for-and-against table."""

    pro: str
    con: str


@dataclass(frozen=True, slots=True)
class Disagreement:
    """A point that is still disputed, and a way to settle it."""

    point: str
    suggestion: str


Severity = Literal["critical", "high", "medium", "low", "none"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
FailOn = Literal["critical", "high", "medium", "low"]
Verdict = Literal["pass", "fail", "incomplete"]


def is_at_least(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem that a code review found at one line."""

    file: str
    line: int
    severity: Severity
    issue: str
    quote: str = ""  # the faulty line, as it is in the file
    fix: str = ""
    located: bool = True  # False: code could not find it, so the file and the line are the reviewer's word
    reviewers: tuple[str, ...] = ()
    also: tuple[str, ...] = ()  # what the other reviewers said of it
    ruling: str = ""  # the outcome of its challenge, or why its reviewers changed their rating


@dataclass(frozen=True, slots=True)
class SkippedFile:
    """A file that a review did not cover, or not wholly."""

    file: str
    reason: str


@dataclass(frozen=True, slots=True)
class WeighedOption:
    """One course of action that was argued for, and what the answer made of it."""

    name: str
    verdict: str


@dataclass(frozen=True, slots=True)
class Report:
    """The outcome of a debate, for programs to read."""

    recommendation: str
    question: str = ""
    arguments: tuple[Argument, ...] = ()
    consensus: tuple[str, ...] = ()
    disagreements: tuple[Disagreement, ...] = ()
    tradeoffs: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()  # of a review, the most severe first
    escalation: str = ""  # the question that a person is asked to rule on
    options: tuple[WeighedOption, ...] = ()
    missing_facts: tuple[str, ...] = ()
    would_change: tuple[str, ...] = ()  # what would change the answer
    # The rest is a review's.
    verdict: Verdict | None = None
    dismissed: tuple[Finding, ...] = ()
    reviewed: tuple[str, ...] = ()
    unreviewed: tuple[SkippedFile, ...] = ()
    left_out: tuple[SkippedFile, ...] = ()  # on purpose, so these do not count against the verdict


@dataclass(frozen=True, slots=True)
class Section:
    """One part of the report: what the summarizer is asked for, and in what shape."""

    key: str
    asks: str  # how the prompt describes it
    is_list: bool = True
    columns: tuple[str, ...] = ()  # the keys of each item, where items are not plain text


CONSENSUS = Section("consensus", "what both sides accept")
DISAGREEMENTS = Section(
    "disagreements", "what is still disputed, and how to settle it", columns=("point", "suggestion")
)
_NEXT_STEPS = Section("next_steps", "what to do next")
SECTIONS = (
    Section("recommendation", "your answer to the question, and the main reason", is_list=False),
    Section("question", "the question, restated", is_list=False),
    Section("arguments", "the best argument for (pro) and against (con)", columns=("pro", "con")),
    CONSENSUS,
    DISAGREEMENTS,
    Section("tradeoffs", "what is gained and lost, and what is uncertain"),
    Section("risks", "what could go wrong"),
    _NEXT_STEPS,
)

OPTIONS = Section(
    "options", "each option that was weighed, and the answer's verdict", columns=("name", "verdict")
)
MISSING_FACTS = Section("missing_facts", "what is not known, and would matter")
# The record of a debate whose answer is prose.
RECORD_SECTIONS = (
    SECTIONS[0],
    OPTIONS,
    *SECTIONS[1:],
    MISSING_FACTS,
    Section("would_change", "what would change the answer"),
)

MEMORIES = Section("memories", "")  # code writes it, so no model is asked for it

# A section's content in one shape: rows of cells. Plain text is one row of one cell.
Rows = list[list[str]]


def response_format(sections: Sequence[Section], item_count: tuple[int, int]) -> dict[str, Any]:
    """`item_count` is the fewest and the most items in each list."""
    properties = {}
    for section in sections:
        schema = structured.TEXT
        if section.columns:
            schema = structured.record(dict.fromkeys(section.columns, structured.TEXT))
        if section.is_list:
            schema = structured.array(schema, *item_count)
        properties[section.key] = schema
    return structured.response_format("report", properties)


def rows_of(section: Section, value: Any) -> Rows:
    """Reads a model's value for a section, forgiving a near miss of the schema."""
    width = len(section.columns) or 1
    rows = []
    for item in structured.as_list(value):
        row = _fit_to_width(_cells_of(section, item), width)
        if any(row):
            rows.append(row)
    if rows and not section.is_list:
        return [[" ".join(row[0] for row in rows)]]
    return rows


def _cells_of(section: Section, item: Any) -> list[str]:
    if not isinstance(item, dict):
        values = [item]
    elif any(column in item for column in section.columns):
        values = [item.get(column) for column in section.columns]
    else:  # the model made up its own keys
        values = list(item.values())
    return [value.strip() if isinstance(value, str) else "" for value in values]


def _fit_to_width(cells: list[str], width: int) -> list[str]:
    """Extra cells join the last column, and missing ones are empty."""
    row = cells[: width - 1]
    row.append(" ".join(cell for cell in cells[width - 1 :] if cell))
    return row + [""] * (width - len(row))


def to_report(content: Mapping[str, Rows]) -> Report:
    def texts(key: str) -> tuple[str, ...]:
        return tuple(row[0] for row in content.get(key, []))

    return Report(
        recommendation="".join(texts("recommendation")),
        question="".join(texts("question")),
        arguments=tuple(Argument(*row) for row in content.get("arguments", [])),
        consensus=texts("consensus"),
        disagreements=tuple(Disagreement(*row) for row in content.get("disagreements", [])),
        tradeoffs=texts("tradeoffs"),
        risks=texts("risks"),
        next_steps=texts("next_steps"),
        options=tuple(WeighedOption(*row) for row in content.get("options", [])),
        missing_facts=texts("missing_facts"),
        would_change=texts("would_change"),
    )
