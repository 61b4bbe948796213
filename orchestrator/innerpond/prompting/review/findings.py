"""Reviewers' findings: how they are asked for, checked against the code, and ranked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from innerpond.events import TurnFinished
from innerpond.panels.schema import Panel, Role
from innerpond.prompting import prompts
from innerpond.prompting.review.line_index import LineIndex
from innerpond.prompting.review.listing import Place, places
from innerpond.protocols.spec import StageSpec
from innerpond.report_schema import SEVERITIES, Finding
from innerpond.runtime.view import DebateView
from innerpond.text import structured
from innerpond.transcript import is_scheduled

_MOST_CHOICES = 100  # a longer enum would cost more tokens than the code
_NEAR_LINES = 2  # by which a first finding may miss a line under review
_MISSING_COMMA = re.compile(r'"\s*}\s*{\s*"')
_FORM = "Reply in JSON: `findings`, each with a one-sentence `issue`, `where` (file:line) and `severity`."


@dataclass(frozen=True, slots=True)
class Opinion:
    """One reviewer's latest view of one line."""

    turn: str
    finding: Finding


Opinions = dict[Place, dict[str, Opinion]]  # by line, and then by reviewer


@dataclass(frozen=True, slots=True)
class Review:
    """What could be read from one reviewer's reply."""

    text: str  # empty if the reply is of no use
    findings: tuple[Finding, ...] = ()
    has_rejects: bool = False  # a finding was incomplete, or named no line under review


def task(view: DebateView, panel: Panel, role: Role, stage: StageSpec) -> tuple[str, dict[str, Any]]:
    ask = panel.tasks.get(stage.name, stage.task)
    open_places = _open_places(view, stage)
    if stage.speaking != "flaggers":
        open_places = open_places[: _MOST_CHOICES + 1]  # enough to tell that they are too many to list
    allowed = [f"{file}:{line}" for file, line in open_places]
    lines = [prompts.card(role)]
    if role.notes:
        lines.append(f"Your private notes: {role.notes}")
    if stage.speaking == "flaggers":
        lines.append(f"Several reviewers flagged {', '.join(allowed)}. {ask}")
        severities = SEVERITIES
    else:
        lines.append(ask)
        severities = tuple(severity for severity in SEVERITIES if severity != "none")
    lines.append(_FORM)

    where = structured.TEXT
    if 0 < len(allowed) <= _MOST_CHOICES:
        where = structured.choice(dict.fromkeys(allowed))
    finding = {"issue": structured.TEXT, "where": where, "severity": structured.choice(severities)}
    fields = {"findings": structured.array(structured.record(finding), *panel.profile.findings)}
    return "\n".join(lines), structured.response_format("findings", fields)


def read(view: DebateView, stage: StageSpec, reply: str) -> Review:
    listed = structured.read(_MISSING_COMMA.sub('"}, {"', reply)).get("findings")
    if not isinstance(listed, list):
        return Review("")
    allowed = LineIndex(_open_places(view, stage))
    slack = 0 if stage.speaking == "flaggers" else _NEAR_LINES
    found = []
    for item in structured.items(listed):
        finding = _finding(item, allowed, slack)
        if finding:
            found.append(finding)
    # Broken JSON hides the findings that follow it.
    has_rejects = len(found) < max(len(listed), reply.count('"severity"'))

    text = "\n".join(f"- {f.severity} · `{f.file}:{f.line}` · {f.issue}" for f in found)
    if not listed and reply.rstrip("` \n").endswith("}"):
        text = "No findings."
    return Review(text, tuple(found), has_rejects)


def contested(view: DebateView) -> Opinions:
    """The lines that two or more reviewers flagged on their own. None until the first round is over."""
    if any(is_scheduled(turn) and turn.round == 1 for turn in view.speaking):
        return {}
    independent = _opinions(finished for finished in view.spoken if finished.turn.round == 1)
    latest = _opinions(view.spoken)
    return {place: latest[place] for place, opinions in independent.items() if len(opinions) > 1}


def ranked(view: DebateView) -> list[Finding]:
    """One finding a line, at the highest severity that a reviewer still gives it."""
    upheld = []
    for opinions in _opinions(view.spoken).values():
        held = [opinion for opinion in opinions.values() if opinion.finding.severity != "none"]
        if held:
            upheld.append(sorted(held, key=_rank))
    upheld.sort(key=lambda held: (_rank(held[0]), -len(held)))

    merged = []
    for held in upheld:
        turns = {opinion.finding.issue: opinion.turn for opinion in held}
        issues = " ".join(f"{issue} [{turn}]" for issue, turn in turns.items())
        merged.append(replace(held[0].finding, issue=issues))
    return merged


def _open_places(view: DebateView, stage: StageSpec) -> Sequence[Place]:
    """The lines that a finding of this stage may name."""
    if stage.speaking == "flaggers":
        return list(contested(view))
    return places(view.request.question)


def _rank(opinion: Opinion) -> int:
    return SEVERITIES.index(opinion.finding.severity)


def _opinions(turns: Iterable[TurnFinished]) -> Opinions:
    opinions: Opinions = defaultdict(dict)
    for finished in turns:
        for finding in finished.findings:
            by_reviewer = opinions[finding.file, finding.line]
            new = Opinion(finished.turn.id, finding)
            by_reviewer[finished.turn.role] = _updated(by_reviewer.get(finished.turn.role), new)
    return opinions


def _updated(old: Opinion | None, new: Opinion) -> Opinion:
    if old is None:
        return new
    if old.turn == new.turn:  # a second fault on the same line
        severity = min(old, new, key=_rank).finding.severity
        issue = f"{old.finding.issue} {new.finding.issue}"
        return Opinion(new.turn, replace(old.finding, severity=severity, issue=issue))
    # A second look changes the rating, and never loses the description.
    return Opinion(new.turn, replace(old.finding, severity=new.finding.severity))


def _finding(item: Any, allowed: LineIndex, slack: int) -> Finding | None:
    if not isinstance(item, dict):
        return None
    issue = structured.text(item.get("issue"))
    place = _nearest(structured.text(item.get("where")), allowed, slack)
    given_severity = structured.text(item.get("severity")).lower()
    for severity in SEVERITIES:
        if severity == given_severity and issue and place:
            return Finding(*place, severity, issue)
    return None


def _nearest(where: str, allowed: LineIndex, slack: int) -> Place | None:
    file, _, lines = where.strip("` ").rpartition(":")
    digits = lines.partition("-")[0].strip()
    if not digits.isdecimal() or len(digits) > 9:
        return None
    return allowed.nearest(file, int(digits), slack)
