"""Judges a round: what is agreed, what is disputed, and whether to go on."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from innerpond.events import RoundJudged, StopReason
from innerpond.model import Call, CallLimits
from innerpond.moderation import rulings
from innerpond.moderation.moderator import consult, question
from innerpond.panels.schema import Panel
from innerpond.prompting.agenda import agenda_of
from innerpond.report_schema import Disagreement
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text import structured
from innerpond.text.similarity import likeness
from innerpond.transcript import is_scheduled

_STALE = 0.15  # novelty
# A small model is often wrong about agreement, so its word counts only once new points have thinned out.
_WINDING_DOWN = 0.4
_SAME_CLAIM = 0.6
_MOST_READ = 5  # disputes, and settled points
_DISPUTE = structured.record({"point": structured.TEXT, "suggestion": structured.TEXT})


def novelty_of(context: DebateContext, panel: Panel, round: int) -> float | None:
    """The mean novelty of a round's arguments, or None if it had none.

    A turn ruled out as a repeat counts as nothing new. One lost to a provider does not count.
    """
    scores = context.points.novelty
    repeats = {ruled.turn.id for ruled in context.transcript.ruled_out if ruled.reason == rulings.REPEAT}
    counted = []
    for turn in context.transcript.started:
        is_argument = is_scheduled(turn) and panel.protocol.stage(turn.stage).is_argument
        if turn.round == round and is_argument and (turn.id in scores or turn.id in repeats):
            counted.append(scores.get(turn.id, 0.0))
    return fmean(counted) if counted else None


def may_stop(context: DebateContext, panel: Panel, round: int) -> bool:
    novelty = novelty_of(context, panel, round)
    return novelty is not None and novelty < _WINDING_DOWN


def call_for(view: DebateView, panel: Panel) -> Call:
    profile = panel.profile
    task = (
        "Judge the debate so far, in JSON. `agreed`: whether all speakers now give the same answer. "
        "`disputes`: each `point` that they still differ on, with a `suggestion` for how to settle it."
    )
    fields = {"agreed": structured.FLAG, "disputes": structured.array(_DISPUTE, 0, profile.most_disputes)}
    if profile.trusts_moderator:
        task += " `settled`: the points that all accept. Use one short sentence for each."
        fields["settled"] = structured.array(structured.TEXT, 0, 3)
    agenda = agenda_of(view, panel)
    if panel.moderation.agenda and agenda.focus:
        task += f" `exhausted`: whether there is no more to say on {agenda.branch(agenda.focus)}"
        fields["exhausted"] = structured.FLAG
    return question(view, panel, task, "verdict", fields, profile.verdict_tokens)


async def judge(
    context: DebateContext, panel: Panel, round: int, call: Call | None, limits: CallLimits
) -> None:
    """Records the verdict on a round. With no `call` to make, it is judged by rule alone."""
    novelty = novelty_of(context, panel, round)
    agenda = agenda_of(context.view(), panel)
    focus = agenda.focus if panel.moderation.agenda else ""
    found = {}
    if call:
        found = await consult(context, call, limits)

    earlier = context.transcript.judgements
    disputes = _disputes(found)
    agreed = None
    if disputes:
        agreed = False
    elif isinstance(found.get("agreed"), bool):
        agreed = found["agreed"]

    stop: StopReason | None = None
    if panel.moderation.stop_early and round > 1:
        # A stale round moves on to the agenda's next item, but only once.
        was_stale = bool(earlier) and _is_stale(earlier[-1].novelty)
        may_move_on = focus and agenda.has_more and not was_stale
        if agreed and may_stop(context, panel, round):
            stop = "converged"
        elif _is_stale(novelty) and not may_move_on:
            stop = "no_new_points"
    is_exhausted = _is_stale(novelty) or found.get("exhausted") is True
    context.record(
        RoundJudged(
            round=round,
            novelty=novelty,
            agreed=agreed,
            settled=_newly_settled(earlier, found),
            disputes=disputes,
            exhausted=focus if is_exhausted else "",
            stop=stop,
        )
    )


def _is_stale(novelty: float | None) -> bool:
    return novelty is not None and novelty < _STALE


def _disputes(found: dict[str, Any]) -> tuple[Disagreement, ...]:
    disputes = []
    for item in structured.items(found.get("disputes"))[:_MOST_READ]:
        if isinstance(item, dict) and structured.text(item.get("point")):
            disputes.append(
                Disagreement(structured.text(item["point"]), structured.text(item.get("suggestion")))
            )
    return tuple(disputes)


def _newly_settled(earlier: Sequence[RoundJudged], found: dict[str, Any]) -> tuple[str, ...]:
    known = [point for judged in earlier for point in judged.settled]
    new: list[str] = []
    for item in structured.items(found.get("settled"))[:_MOST_READ]:
        point = structured.text(item)
        if point and all(likeness(point, other) < _SAME_CLAIM for other in known + new):
            new.append(point)
    return tuple(new)
