"""Judges a round: what is agreed, what is disputed, and whether to go on."""

from statistics import fmean
from typing import Any

from innerpond.events import RoundJudged, StopReason
from innerpond.model import Call
from innerpond.moderation import rulings
from innerpond.moderation.moderator import consult, question
from innerpond.panels.schema import Panel
from innerpond.prompting.agenda import agenda_of
from innerpond.report_schema import Disagreement
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond.text.similarity import likeness

_STALE = 0.15
# A small model is often wrong about agreement, so its word counts only once new points have thinned out.
_WINDING_DOWN = 0.4
_SAME_CLAIM = 0.6
_DISPUTE = structured.record({"point": structured.TEXT, "suggestion": structured.TEXT})


def novelty_of(context: DebateContext, round: int) -> float | None:
    """A turn ruled out as a repeat counts as nothing new. One lost to a provider does not count."""
    transcript, scores = context.transcript, context.points.novelty
    repeats = {ruled.turn.id for ruled in transcript.ruled_out if ruled.reason == rulings.REPEAT}
    turns = [
        t.id
        for t in transcript.started
        if t.round == round and t.stage in ("opening", "rebuttal", "evidence")
    ]
    counted = [scores.get(turn, 0.0) for turn in turns if turn in scores or turn in repeats]
    return fmean(counted) if counted else None


def may_stop(context: DebateContext, round: int) -> bool:
    return (novelty := novelty_of(context, round)) is not None and novelty < _WINDING_DOWN


async def judge(context: DebateContext, panel: Panel, round: int, call: Call | None) -> None:
    """By rule alone, if there is no `call` to make."""
    novelty, agenda = novelty_of(context, round), agenda_of(context.transcript)
    focus = agenda.focus if panel.moderation.agenda else ""
    found = await consult(context, call) if call else {}
    agreed = found.get("agreed") if isinstance(found.get("agreed"), bool) else None
    disputes = [
        Disagreement(point, structured.text(item.get("suggestion")))
        for item in structured.items(found.get("disputes"))[:5]
        if isinstance(item, dict) and (point := structured.text(item.get("point")))
    ]
    agreed = False if disputes else agreed
    is_stale = novelty is not None and novelty < _STALE
    was_stale = any(
        judged.novelty is not None and judged.novelty < _STALE
        for judged in context.transcript.judgements[-1:]
    )
    stop: StopReason | None = None
    if panel.moderation.stop_early and round > 1:
        if agreed and may_stop(context, round):
            stop = "converged"
        elif is_stale and (was_stale or not (focus and agenda.has_more)):
            stop = "no_new_points"
    exhausted = focus if is_stale or found.get("exhausted") is True else ""
    context.record(
        RoundJudged(round, novelty, agreed, _newly_settled(context, found), tuple(disputes), exhausted, stop)
    )


def call_for(context: DebateContext, panel: Panel) -> Call:
    agenda = agenda_of(context.transcript)
    focus = agenda.branch(agenda.focus) if panel.moderation.agenda and agenda.focus else ""
    task = (
        "Judge the debate so far, in JSON. `agreed`: whether all speakers now give the same answer. "
        "`disputes`: each `point` that they still differ on, with a `suggestion` for how to settle it."
    )
    fields = {"agreed": structured.FLAG, "disputes": structured.array(_DISPUTE, 0, 1 if panel.compact else 3)}
    if not panel.compact:
        task += " `settled`: the points that all accept. Use one short sentence for each."
        fields["settled"] = structured.array(structured.TEXT, 0, 3)
    if focus:
        task += f" `exhausted`: whether there is no more to say on {focus}"
        fields["exhausted"] = structured.FLAG
    return question(context, panel, task, "verdict", fields, 120 if panel.compact else 300)


def _newly_settled(context: DebateContext, found: dict[str, Any]) -> tuple[str, ...]:
    known = [point for judged in context.transcript.judgements for point in judged.settled]
    new: list[str] = []
    for point in filter(None, map(structured.text, structured.items(found.get("settled"))[:5])):
        if all(likeness(point, other) < _SAME_CLAIM for other in known + new):
            new.append(point)
    return tuple(new)
