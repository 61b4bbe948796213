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
    point: str
    suggestion: str


Severity = Literal["critical", "high", "medium", "low", "none"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


@dataclass(frozen=True, slots=True)
class Finding:
    file: str
    line: int
    severity: Severity
    issue: str


@dataclass(frozen=True, slots=True)
class Report:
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


@dataclass(frozen=True, slots=True)
class Section:
    key: str
    asks: str
    is_list: bool = True
    columns: tuple[str, ...] = ()  # the keys of each item, where items are not plain text


SECTIONS = (
    Section("recommendation", "your answer to the question, and the main reason", is_list=False),
    Section("question", "the question, restated", is_list=False),
    Section("arguments", "the best argument for (pro) and against (con)", columns=("pro", "con")),
    Section("consensus", "what both sides accept"),
    Section("disagreements", "what is still disputed, and how to settle it", columns=("point", "suggestion")),
    Section("tradeoffs", "what is gained and lost, and what is uncertain"),
    Section("risks", "what could go wrong"),
    Section("next_steps", "what to do next"),
)

DISAGREEMENTS = SECTIONS[4]
MEMORIES = Section("memories", "")
FINDINGS = Section("findings", "", columns=("severity", "where", "issue"))
REVIEW_SECTIONS = (
    Section("recommendation", "whether the code is ready, and the main reason", is_list=False),
    FINDINGS,
    DISAGREEMENTS,
    SECTIONS[7],
)

# A section's content in one shape: rows of cells. Plain text is one row of one cell.
Rows = list[list[str]]


def response_format(sections: Sequence[Section], compact: bool) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for section in sections:
        item = (
            structured.record(dict.fromkeys(section.columns, structured.TEXT))
            if section.columns
            else structured.TEXT
        )
        # Left free, a small model writes nothing or never stops.
        properties[section.key] = (
            structured.array(item, *((1, 1) if compact else (0, 5))) if section.is_list else item
        )
    return structured.response_format("report", properties)


def rows_of(section: Section, value: Any) -> Rows:
    """Reads a model's value for a section, forgiving a near miss of the schema."""
    rows = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            cells = [item]
        elif section.columns and item.keys() & set(section.columns):
            cells = [item.get(column) for column in section.columns]
        else:
            cells = list(item.values())
        texts = [cell.strip() if isinstance(cell, str) else "" for cell in cells]
        width = len(section.columns) or 1
        texts = [*texts[: width - 1], " ".join(filter(None, texts[width - 1 :]))]
        if any(texts):
            rows.append(texts + [""] * (width - len(texts)))
    return rows if section.is_list or not rows else [[" ".join(row[0] for row in rows)]]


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
    )
