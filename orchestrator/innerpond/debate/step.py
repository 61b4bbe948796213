"""Runs one step of the schedule, with whatever can be done beside it."""

import asyncio
from dataclasses import replace

from innerpond.debate.turn import speak
from innerpond.events import TurnFinished, TurnRestarted
from innerpond.moderation import verdict
from innerpond.moderation.moderator import pick_speaker
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan, make_plan
from innerpond.planning.schedule import Step, remaining
from innerpond.prompting import calls, context_window
from innerpond.runtime.context import Floor

_FRESH = 0.8  # after a turn with so much that is new, the debate is unlikely to stop


async def run_step(floor: Floor, panel: Panel, plan: Plan, step: Step, unjudged: int) -> None:
    if _is_picked(panel, step) and plan.moderates:
        step = await pick_speaker(floor, panel, step)
    share = plan.shape.turn_share
    for name in step.roles:
        await context_window.make_room(floor, calls.for_turn(floor, panel, name, step.stage, share))
    # Built before anyone starts, so that parallel speakers cannot hear each other.
    ready = [
        replace(calls.for_turn(floor, panel, name, step.stage, share), turn=floor.turn_id("T", ahead))
        for ahead, name in enumerate(step.roles)
    ]
    judging = verdict.call_for(floor, panel) if unjudged and plan.moderates else None
    await floor.abandon_head_starts(but_for=[*ready, judging] if judging else ready)
    turns = [floor.open_turn(call.role, step.stage, round_of(floor, step), step.number) for call in ready]
    spoken: dict[str, TurnFinished] = {}
    verdicts = len(floor.transcript.judgements) + bool(unjudged)  # once this step's is in

    def on_spoken(said: TurnFinished) -> None:
        spoken[said.turn.id] = said
        is_last = len(spoken) == len(turns) and len(floor.transcript.judgements) == verdicts
        if is_last and said.turn in floor.transcript.speaking and plan.has_slack:
            _start_next(floor, panel, step, list(spoken.values()))

    async with asyncio.TaskGroup() as work:
        for turn, call in zip(turns, ready, strict=True):
            work.create_task(speak(floor, panel, turn, call, plan.moderates, on_spoken))
        if unjudged:
            work.create_task(verdict.judge(floor, panel, unjudged, judging))
        if plan.has_slack:
            work.create_task(_summarise_ahead(floor, panel, sum(call.max_tokens for call in ready)))


async def finish_step(floor: Floor, panel: Panel) -> None:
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


def round_of(floor: Floor, step: Step) -> int:
    return floor.transcript.rounds if step.is_closing else step.round


def _is_picked(panel: Panel, step: Step) -> bool:
    return panel.order == "coordinator" and step.stage in ("rebuttal", "evidence") and len(step.roles) == 1


def _start_next(floor: Floor, panel: Panel, step: Step, spoken: list[TurnFinished]) -> None:
    following = next(iter(remaining(panel, floor.transcript)), None)
    if following is None or floor.head_starts or _is_picked(panel, following):
        return
    if step.ends_round and floor.points.read(spoken[-1].text).novelty < _FRESH:
        return
    supposed = replace(floor, transcript=floor.transcript.supposing(spoken))
    if step.ends_round:
        floor.start_early(verdict.call_for(supposed, panel))
    for ahead, name in enumerate(following.roles):
        call = calls.for_turn(supposed, panel, name, following.stage)
        if context_window.fits(supposed, call):
            floor.start_early(replace(call, turn=floor.turn_id("T", ahead)))


async def _summarise_ahead(floor: Floor, panel: Panel, tokens_to_come: int) -> None:
    """So that the next step need not wait for room to be made."""
    if following := next(iter(remaining(panel, floor.transcript)), None):
        await context_window.make_room(
            floor, calls.for_turn(floor, panel, following.roles[0], following.stage), tokens_to_come
        )
