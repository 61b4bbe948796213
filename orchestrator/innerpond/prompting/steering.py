"""What the moderator adds to a speaker's task, and the directive that it asks of the observer."""

from typing import Any

from innerpond.events import Directive, Stage
from innerpond.panels.schema import Panel
from innerpond.prompting import agenda
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond.text.similarity import mentions

ASSESSMENT = "assessment"


def for_turn(context: DebateContext, panel: Panel, stage: Stage) -> tuple[list[str], dict[str, Any] | None]:
    """Lines for the task, and the reply's format where it has one."""
    has_agenda = panel.moderation.agenda and not panel.compact
    if stage == "brief":
        return [agenda.ASK] * has_agenda, None
    if stage == "opening":
        return _checklists(panel, context.request.question), None
    if stage == "review" and has_agenda and panel.rounds >= 3:
        return _ask_for_directive(agenda.agenda_of(context.transcript))
    return (standing_orders(context, panel) if stage in ("rebuttal", "evidence") else []), None


def standing_orders(context: DebateContext, panel: Panel) -> list[str]:
    if not panel.moderation.agenda:
        return []
    state, lines = agenda.agenda_of(context.transcript), []
    if settled := [point for judged in context.transcript.judgements for point in judged.settled]:
        lines.append(f"Agreed, and not to be argued again: {' '.join(settled)}")
    if state.dropped:
        lines.append(f"Dropped, and not to be raised: {' '.join(state.items[n] for n in state.dropped)}")
    if state.focus:
        lines += [
            f"Speak only to this: {state.branch(state.focus)}",
            *_checklists(panel, state.branch(state.focus)),
        ]
    if state.directive and state.directive.action == "evidence":
        lines.append(
            f"You are ordered to bring evidence on: {state.items.get(state.directive.item, 'your claims')}"
        )
    return lines


def read_directive(context: DebateContext, reply: str) -> Directive | None:
    found = structured.read(reply)
    item = structured.text(found.get("item"))
    is_known = item in agenda.agenda_of(context.transcript).items
    match found.get("directive"):
        case "evidence":
            return Directive("evidence", item if is_known else "")
        case "drop" | "refocus" as action if is_known:
            return Directive(action, item)
    return None


def _ask_for_directive(state: agenda.Agenda) -> tuple[list[str], dict[str, Any]]:
    fields = {ASSESSMENT: structured.TEXT, "directive": structured.choice(["none", "evidence"])}
    ask = f"Reply in JSON: `{ASSESSMENT}` is your turn. `directive` binds the speakers: none, evidence"
    if state.items:
        fields["directive"] = structured.choice(["none", "evidence", "drop", "refocus"])
        fields["item"] = structured.choice(state.items)
        ask += (
            ", drop (a sub-question) or refocus (on one). `item` is that sub-question's number in the brief"
        )
    return [f"{ask}."], structured.response_format("review", fields)


def _checklists(panel: Panel, subject: str) -> list[str]:
    return [
        f"Checklist on {playbook.theme}: {'; '.join(playbook.checklist)}"
        for playbook in panel.playbooks
        if mentions(subject, (playbook.theme, *playbook.when))
    ]
