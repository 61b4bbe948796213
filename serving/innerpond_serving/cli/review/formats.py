"""Writes a review as Markdown, JSON, SARIF or GitHub annotations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from innerpond.report_schema import FailOn, Finding, Report, SkippedFile, is_at_least
from innerpond.review import markdown
from innerpond.text.language import Language
from innerpond_serving.cli.review.job_log import for_a_log, json_for_a_log

_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_MEANINGS = {
    "critical": "A security hole, lost or corrupted data, or an outage, in ordinary use",
    "high": "A wrong result, crash, hang or leak",
    "medium": "A likely fault, or one that does little harm",
    "low": "Worth mending, but nothing fails",
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A review's report and its receipt. There is no debate where no model was needed, or none answered."""

    report: Report
    fail_on: FailOn
    language: Language = "en"
    debate_id: str | None = None
    cost_usd: float | None = 0.0
    degraded: Sequence[str] = ()
    calls: Sequence[Mapping[str, Any]] = ()

    def level(self, finding: Finding) -> str:
        if is_at_least(finding.severity, self.fail_on):
            return "error"
        return "note" if finding.severity == "low" else "warning"

    def is_known(self, path: str) -> bool:
        """Whether the file is in the change, and not only in a model's reply."""
        return path in self.report.reviewed or any(skipped.file == path for skipped in self.report.unreviewed)


def as_markdown(outcome: Outcome) -> str:
    return for_a_log(markdown.render(outcome.report, markdown.words_in(outcome.language)))


def as_json(outcome: Outcome) -> str:
    fields = {
        "report": asdict(outcome.report),
        "debate_id": outcome.debate_id,
        "cost_usd": outcome.cost_usd,
        "degraded": outcome.degraded,
        "calls": outcome.calls,
    }
    return json_for_a_log(fields)


def as_github(outcome: Outcome) -> str:
    report = outcome.report
    lines = []
    for finding in report.findings:
        properties = {"title": f"InnerPond: {finding.severity}"}
        if outcome.is_known(finding.file):
            properties["file"] = finding.file
        if finding.located:
            properties["line"] = str(finding.line)
        command = outcome.level(finding).replace("note", "notice")
        lines.append(_annotation(command, properties, _message(finding)))
    for skipped in report.unreviewed:
        lines.append(
            _annotation("error", {"title": "InnerPond: not reviewed", "file": skipped.file}, skipped.reason)
        )
    for finding in report.dismissed:
        lines.append(_log_line(f"Dismissed at {finding.file}:{finding.line}: {_message(finding)}"))
    lines += [_log_line(f"Left out ({skipped.reason}): {skipped.file}") for skipped in report.left_out]
    lines += [_log_line(f"Reviewed: {path}") for path in report.reviewed]
    lines.append(_log_line(f"Verdict: {report.verdict}. {report.recommendation}"))
    return "\n".join(lines)


def as_sarif(outcome: Outcome) -> str:
    report = outcome.report
    notifications = [_notification("error", "Not reviewed", skipped) for skipped in report.unreviewed]
    notifications += [_notification("note", "Left out", skipped) for skipped in report.left_out]
    rules = [
        {"id": severity, "shortDescription": {"text": meaning}} for severity, meaning in _MEANINGS.items()
    ]
    run = {
        "tool": {"driver": {"name": "InnerPond", "version": version("innerpond"), "rules": rules}},
        "invocations": [
            {"executionSuccessful": not report.unreviewed, "toolExecutionNotifications": notifications}
        ],
        "results": [_result(outcome, finding) for finding in report.findings],
        # Not among the results, since GitHub would raise an alert even for one that is marked as suppressed.
        "properties": {
            "verdict": report.verdict,
            "reviewed": report.reviewed,
            "dismissed": [asdict(finding) for finding in report.dismissed],
        },
    }
    return json_for_a_log({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]})


def _notification(level: str, what: str, skipped: SkippedFile) -> dict[str, Any]:
    return {
        "level": level,
        "message": {"text": f"{what}: {skipped.reason}"},
        "locations": [_location(skipped.file)],
    }


def _result(outcome: Outcome, finding: Finding) -> dict[str, Any]:
    path = finding.file
    if not outcome.is_known(path):  # GitHub refuses the whole file if a result has no location
        path = next(iter(outcome.report.reviewed), ".")
    location = _location(path)
    if finding.located:
        location["physicalLocation"]["region"] = {"startLine": finding.line}
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", _message(finding))  # brackets would make a link
    return {
        "ruleId": finding.severity,
        "level": outcome.level(finding),
        "message": {"text": text},
        "locations": [location],
    }


def _location(path: str) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": {"uri": quote(path)}}}


def _message(finding: Finding) -> str:
    lines = [finding.issue]
    if not finding.located:
        lines[0] = f"Unlocated, but said to be at {finding.file}:{finding.line}. {finding.issue}"
    for label, text in (("Code", finding.quote), ("Fix", finding.fix), ("On a second look", finding.ruling)):
        if text:
            lines.append(f"{label}: {text}")
    return "\n".join(lines)


def _annotation(command: str, properties: Mapping[str, str], message: str) -> str:
    pairs = [
        f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    ]
    return f"::{command} {','.join(pairs)}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return "%0A".join(for_a_log(text).replace("%", "%25").splitlines())


def _log_line(text: str) -> str:
    return " ".join(for_a_log(text).splitlines())


WRITERS = {"markdown": as_markdown, "json": as_json, "sarif": as_sarif, "github": as_github}
