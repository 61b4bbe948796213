"""What the moderator adds to a speaker's task, and the directive that it asks of the observer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from innerpond.events import Directive
from innerpond.panels.schema import Panel
from innerpond.prompting.agenda import ASK, Agenda, agenda_of
from innerpond.protocols.spec import StageSpec
from innerpond.runtime.view import DebateView
from innerpond.text import structured
from innerpond.text.similarity import mentions

ASSESSMENT = "assessment"


@dataclass(frozen=True)
class Steer:
    """Lines for a speaker's task, and the reply's format where they ask for one."""

    lines: Sequence[str]
    response_format: Mapping[str, Any] | None = None


def for_turn(view: DebateView, panel: Panel, stage: StageSpec) -> Steer:
    has_agenda = panel.moderation.agenda and panel.profile.has_agenda
    lines = []
    if stage.steering == "ask_for_agenda" and has_agenda:
        lines = [ASK]
    elif stage.steering == "checklists":
        lines = _checklists(panel, view.request.question)
    elif stage.steering == "standing_orders":
        lines = standing_orders(view, panel)
    # After the last round, a directive would have nobody to bind.
    is_in_a_round = bool(stage.rounds) and stage.rounds.start <= panel.rounds
    if stage.reply_format == "directive" and has_agenda and is_in_a_round:
        return _ask_for_directive(agenda_of(view, panel), lines)
    return Steer(lines)


def standing_orders(view: DebateView, panel: Panel) -> list[str]:
    if not panel.moderation.agenda:
        return []
    agenda = agenda_of(view, panel)
    settled = [point for judged in view.judgements for point in judged.settled]
    lines = []
    if settled:
        lines.append(f"Agreed, and not to be argued again: {' '.join(settled)}")
    if agenda.dropped:
        dropped = " ".join(agenda.items[number] for number in agenda.dropped)
        lines.append(f"Dropped, and not to be raised: {dropped}")
    if agenda.focus:
        focus = agenda.branch(agenda.focus)
        lines.append(f"Speak only to this: {focus}")
        lines += _checklists(panel, focus)
    if agenda.directive and agenda.directive.action == "evidence":
        subject = agenda.items.get(agenda.directive.item, "your claims")
        lines.append(f"You are ordered to bring evidence on: {subject}")
    return lines


def read_directive(view: DebateView, panel: Panel, reply: str) -> Directive | None:
    found = structured.read(reply)
    item = structured.text(found.get("item"))
    if item not in agenda_of(view, panel).items:
        item = ""
    match found.get("directive"):
        case "evidence":
            return Directive("evidence", item)
        case "drop" | "refocus" as action if item:
            return Directive(action, item)
    return None


def _ask_for_directive(agenda: Agenda, lines: Sequence[str]) -> Steer:
    fields = {ASSESSMENT: structured.TEXT, "directive": structured.choice(["none", "evidence"])}
    ask = f"Reply in JSON: `{ASSESSMENT}` is your turn. `directive` binds the speakers: none, evidence"
    if agenda.items:
        fields["directive"] = structured.choice(["none", "evidence", "drop", "refocus"])
        fields["item"] = structured.choice(agenda.items)
        ask += ", drop (a sub-question) or refocus (on one)"
        ask += ". `item` is that sub-question's number in the brief"
    return Steer([*lines, f"{ask}."], structured.response_format("review", fields))


def _checklists(panel: Panel, subject: str) -> list[str]:
    return [
        f"Checklist on {playbook.theme}: {'; '.join(playbook.checklist)}"
        for playbook in panel.playbooks
        if mentions(subject, (playbook.theme, *playbook.when))
    ]
