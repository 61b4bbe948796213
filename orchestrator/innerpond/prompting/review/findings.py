"""Reviewers' findings: how they are asked for, checked against the code, and ranked."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from innerpond.panels.schema import Role
from innerpond.prompting import prompts
from innerpond.prompting.review.listing import Place, places
from innerpond.report_schema import SEVERITIES, Finding
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond.transcript import Transcript

# For each line, each reviewer's latest view of it and the turn that gave it.
Opinions = dict[Place, dict[str, tuple[str, Finding]]]

_MOST_CHOICES = 100  # a longer enum would cost more tokens than the code
_NEAR = 2
_MISSING_COMMA = re.compile(r'"\s*}\s*{\s*"')


def task(context: DebateContext, role: Role, compact: bool) -> tuple[str, dict[str, Any]]:
    shared = list(contested(context.transcript))
    allowed = [f"{file}:{line}" for file, line in shared or places(context.request.question)]
    if shared:
        ask = (
            f"Several reviewers flagged {', '.join(allowed)}. Weigh what the others said, and rate only "
            "those lines again. Severity `none` withdraws your finding."
        )
    else:
        ask = "Review the numbered code above. Report only real faults in your own field, or none."
    finding = {
        "issue": structured.TEXT,
        "where": structured.choice(dict.fromkeys(allowed))
        if 0 < len(allowed) <= _MOST_CHOICES
        else structured.TEXT,
        "severity": structured.choice(SEVERITIES if shared else SEVERITIES[:-1]),
    }
    form = "Reply in JSON: `findings`, each with a one-sentence `issue`, `where` (file:line) and `severity`."
    fields = {"findings": structured.array(structured.record(finding), *((1, 1) if compact else (0, 6)))}
    notes = [f"Your private notes: {role.notes}"] * bool(role.notes)
    return "\n".join([prompts.card(role), *notes, ask, form]), structured.response_format("findings", fields)


def read(context: DebateContext, reply: str) -> tuple[str, tuple[Finding, ...]]:
    """The turn's text and its findings. The text is empty if the reply is of no use."""
    listed = structured.read(_MISSING_COMMA.sub('"}, {"', reply)).get("findings")
    if not isinstance(listed, list):
        return "", ()
    shared = list(contested(context.transcript))
    allowed, slack = (shared, 0) if shared else (places(context.request.question), _NEAR)
    found = []
    for item in listed + [None] * (reply.count('"severity"') > len(listed)):
        item = item if isinstance(item, dict) else {}
        issue, place = (
            structured.text(item.get("issue")),
            _nearest(structured.text(item.get("where")), allowed, slack),
        )
        severity = next((s for s in SEVERITIES if s == structured.text(item.get("severity")).lower()), None)
        if issue and place and severity:
            found.append(Finding(*place, severity, issue))
        else:
            context.degrade("A finding was left out, since it named no line under review or was incomplete.")
    lines = [f"- {f.severity} · `{f.file}:{f.line}` · {f.issue}" for f in found]
    return "\n".join(lines) or (
        "" if listed or not reply.rstrip("` \n").endswith("}") else "No findings."
    ), tuple(found)


def contested(transcript: Transcript) -> Opinions:
    """The lines that two or more reviewers flagged on their own."""
    if not _is_second_look(transcript):
        return {}
    flagged = _opinions(transcript, ("opening",))
    return {place: views for place, views in _opinions(transcript).items() if len(flagged.get(place, ())) > 1}


def ranked(context: DebateContext) -> list[Finding]:
    """One finding a line, at the highest severity that a reviewer still gives it."""
    merged = []
    for (file, line), views in _opinions(context.transcript).items():
        held = sorted(views.values(), key=lambda view: SEVERITIES.index(view[1].severity))
        if held := [(turn, finding) for turn, finding in held if finding.severity != "none"]:
            issues = {finding.issue: turn for turn, finding in held}
            text = " ".join(f"{issue} [{turn}]" for issue, turn in issues.items())
            merged.append(
                (
                    SEVERITIES.index(held[0][1].severity),
                    -len(held),
                    Finding(file, line, held[0][1].severity, text),
                )
            )
    return [finding for *_, finding in sorted(merged, key=lambda entry: entry[:2])]


def _is_second_look(transcript: Transcript) -> bool:
    """Whether every opening has ended, so that reviewers may hear of each other's findings."""
    return transcript.rounds > 0 and not any(turn.stage == "opening" for turn in transcript.speaking)


def _opinions(transcript: Transcript, stages: tuple[str, ...] = ("opening", "rebuttal")) -> Opinions:
    opinions: Opinions = defaultdict(dict)
    for said in transcript.spoken:
        for finding in said.findings if said.turn.stage in stages else ():
            views = opinions[finding.file, finding.line]
            turn, merged = views.get(said.turn.role, (said.turn.id, None))
            if merged and turn == said.turn.id:  # a second fault on the same line
                severity = min(merged.severity, finding.severity, key=SEVERITIES.index)
                merged = replace(merged, severity=severity, issue=f"{merged.issue} {finding.issue}")
            elif merged:  # a second look changes the rating, and never loses the description
                merged = replace(merged, severity=finding.severity)
            views[said.turn.role] = said.turn.id, merged or finding
    return opinions


def _nearest(where: str, allowed: list[Place], slack: int) -> Place | None:
    file, _, line = where.strip("` ").rpartition(":")
    digits = line.partition("-")[0].strip()
    if not digits.isdecimal() or len(digits) > 9:
        return None
    near = [p for p in allowed if p[0] == file or p[0].endswith(f"/{file}") or file.endswith(f"/{p[0]}")]
    near.sort(key=lambda place: (place[0] != file, abs(place[1] - int(digits))))
    return near[0] if near and abs(near[0][1] - int(digits)) <= slack else None
