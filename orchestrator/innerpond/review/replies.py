"""Reads the findings in a reviewer's reply, however it strayed from the schema."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from innerpond.report_schema import Finding, Severity
from innerpond.text import structured

_MOST_FINDING_CHARS = 8000
_MOST_FIELD_CHARS = 2000
_NO_FINDINGS = re.compile(r'"findings"\s*:\s*\[\s*\]|\A\s*(?:```\w*\s*)?\[\s*\]')
# What belies an empty list: a list that is not empty, a file and a line, or a serious rating as a label.
_SIGN_OF_A_FINDING = re.compile(
    r'"findings"\s*:\s*\[\s*[^\s\]]|\w\.[a-z]{1,10}`?(?::|,? line )[0-9]'
    r"|\b(?:critical|high)[*\]]{0,2}:|\bseverity\W{1,6}(?:critical|high)\b",
    re.IGNORECASE,
)
_SEVERITY_KEY = re.compile(r'"severity"\s*:')
_PLACE = re.compile(r"(?P<file>.*?)(?::|#L|,? line )\s*L?(?P<line>[0-9]{1,9})(?:[-–:,( ].*)?", re.IGNORECASE)
_WORDS_FOR: dict[Severity, tuple[str, ...]] = {
    "critical": ("critical", "blocker", "blocking", "fatal", "severe", "p0"),
    "high": ("high", "major", "serious", "important", "error", "p1"),
    "medium": ("medium", "moderate", "warning", "normal", "p2"),
    "low": ("low", "minor", "trivial", "nit", "nitpick", "info", "note", "suggestion", "style", "p3"),
    "none": ("none",),
}


@dataclass(frozen=True, slots=True)
class Claims:
    """What a reply says, before any of it is checked against the code."""

    findings: tuple[Finding, ...]
    is_usable: bool  # it has findings, or says that there are none
    has_unreadable: bool  # some finding in it is broken


def read_claims(reply: str) -> Claims:
    findings = []
    for fields in structured.each_object(reply, _MOST_FINDING_CHARS):
        finding = _finding(fields)
        if finding:
            findings.append(finding)
    has_unreadable = len(_SEVERITY_KEY.findall(reply)) > len(findings)
    has_empty_list = _NO_FINDINGS.search(reply) is not None
    says_none = has_empty_list and not has_unreadable and not _SIGN_OF_A_FINDING.search(reply)
    return Claims(tuple(dict.fromkeys(findings)), bool(findings) or says_none, has_unreadable)


def _finding(fields: Mapping[str, Any]) -> Finding | None:
    issue = _first(fields, "issue", "description", "problem", "message", "reason", "title")
    if not issue or "findings" in fields:
        return None
    file, line = _place(fields)
    quote = fields.get("quote") or fields.get("code")
    return Finding(
        file=file,
        line=line,
        severity=_severity(_first(fields, "severity", "level", "priority")),
        issue=issue,
        quote=quote[:_MOST_FIELD_CHARS] if isinstance(quote, str) else "",
        fix=_first(fields, "fix", "suggestion", "recommendation"),
    )


def _first(fields: Mapping[str, Any], *keys: str) -> str:
    texts = (structured.text(fields.get(key)) for key in keys)
    return next(filter(None, texts), "")[:_MOST_FIELD_CHARS]


def _place(fields: Mapping[str, Any]) -> tuple[str, int]:
    where = _first(fields, "where", "location", "file", "path").strip("` ")
    if "line" in fields:
        where += f":{str(fields['line'])[:20]}"
    place = _PLACE.fullmatch(where)
    if place is None:
        return where, 0
    return place["file"].strip("` "), int(place["line"])


def _severity(given: str) -> Severity:
    """One that is missing or unknown counts as serious, so it is challenged and not waved through."""
    words = re.findall(r"\w+", given.lower())
    for severity, known in _WORDS_FOR.items():
        if words and words[0] in known:
            return severity
    return "high"
