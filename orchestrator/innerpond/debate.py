"""The loop: decide who speaks, let them speak, record it."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from innerpond import calls, history
from innerpond.answer import write_answer
from innerpond.events import DebateCompleted, DebateWaiting, StopReason, TurnRestarted
from innerpond.floor import Floor
from innerpond.model import Tier
from innerpond.moderation import process, verdict
from innerpond.moderation.moderator import pick_speaker
from innerpond.panels.schema import Panel
from innerpond.plan import Plan, make_plan
from innerpond.report.writer import conclude
from innerpond.review.listing import as_seen_by
from innerpond.schedule import Step, unjudged_round
from innerpond.speech import speak

_TO_MEET = {"budget": "to stay within the cost cap", "deadline": "to meet the deadline"}


async def run_debate(floor: Floor, panel: Panel) -> DebateCompleted | DebateWaiting:
    """Goes on from wherever the floor's transcript stands."""
    floor.request = as_seen_by(panel, floor.request)
    cut_by: StopReason | None = None
    await _finish_step(floor, panel)
    plan, unjudged = make_plan(floor, panel), unjudged_round(panel, floor.transcript)
    while True:
        floor.allowance = plan.for_turns
        # A verdict that cannot end the debate is written while the next speaker talks.
        if unjudged and (plan.step is None or panel.compact or verdict.may_stop(floor, unjudged)):
            await verdict.judge(floor, panel, unjudged, plan.moderates)
            plan, unjudged = make_plan(floor, panel, plan), 0
            continue
        _own_up(floor, plan)
        cut_by = plan.short_of if not all(step.optional for step in plan.skipped) else cut_by
        if (step := plan.step) is None or floor.transcript.concluded:
            break
        await _run_step(floor, panel, plan, step, unjudged)
        plan, unjudged = make_plan(floor, panel, plan), _round_of(floor, step) if step.ends_round else 0
    end = await conclude(floor, panel, plan, cut_by or _stop_reason(floor, panel))
    return end if isinstance(end, DebateWaiting) else replace(end, process=process.measure(floor, end.report))


async def answer_directly(floor: Floor, tier: Tier) -> DebateCompleted:
    answer, finish = await write_answer(floor, calls.for_direct_answer(floor, tier))
    return DebateCompleted(answer, None, "direct", finish)


async def _run_step(floor: Floor, panel: Panel, plan: Plan, step: Step, unjudged: int) -> None:
    if panel.order == "coordinator" and step.stage in ("rebuttal", "evidence") and len(step.roles) == 1:
        step = await pick_speaker(floor, panel, step) if plan.moderates else step
    share = plan.shape.turn_share
    for name in step.roles:
        await history.make_room(floor, calls.for_turn(floor, panel, name, step.stage, share))
    # Built before anyone starts, so that parallel speakers cannot hear each other.
    ready = [calls.for_turn(floor, panel, name, step.stage, share) for name in step.roles]
    number = _round_of(floor, step)
    async with asyncio.TaskGroup() as work:
        for call in ready:
            turn = floor.open_turn(call.role, step.stage, number, step.number)
            work.create_task(speak(floor, panel, turn, call, plan.moderates))
        if unjudged:
            work.create_task(verdict.judge(floor, panel, unjudged, plan.moderates))


async def _finish_step(floor: Floor, panel: Panel) -> None:
    """Hears again the speakers whom an interruption cut off."""
    if not (turns := [turn for turn in floor.transcript.started if turn in floor.transcript.speaking]):
        return
    plan = make_plan(floor, panel)
    floor.allowance = plan.for_turns
    earlier = replace(floor, transcript=floor.transcript.before(turns[0].step))
    async with asyncio.TaskGroup() as work:
        for turn in turns:
            floor.record(TurnRestarted(turn))
            call = calls.for_turn(earlier, panel, turn.role, turn.stage, plan.shape.turn_share)
            work.create_task(speak(floor, panel, turn, call, plan.moderates))


def _round_of(floor: Floor, step: Step) -> int:
    return floor.transcript.rounds if step.is_closing else step.round


def _stop_reason(floor: Floor, panel: Panel) -> StopReason:
    if panel.kind == "review" and floor.transcript.rounds < min(panel.rounds, 2):
        return "no_new_points"  # no line was flagged twice
    return next((judged.stop for judged in floor.transcript.judgements if judged.stop), "max_rounds")


def _own_up(floor: Floor, plan: Plan) -> None:
    if plan.short_of is None:
        return
    floor.felt_the_cap |= plan.short_of == "budget"
    why = _TO_MEET[plan.short_of]
    if plan.skipped:
        floor.degrade(f"Skipped {why}: {_describe(plan.skipped)}.")
    if plan.step and not plan.moderates:
        floor.degrade(f"Turns were shortened, and moderated by rule alone, {why}.")
    if plan.step is None and plan.shape.report_share < 1:
        floor.degrade(f"The report was shortened {why}.")


def _describe(steps: Sequence[Step]) -> str:
    names = (s.stage if s.is_closing or not s.round else f"{s.stage} in round {s.round}" for s in steps)
    return ", ".join(dict.fromkeys(names))
