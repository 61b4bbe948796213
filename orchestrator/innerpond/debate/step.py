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
from innerpond.runtime.context import DebateContext

_FRESH = 0.8  # after a turn with so much that is new, the debate is unlikely to stop


async def run_step(context: DebateContext, panel: Panel, plan: Plan, step: Step, unjudged: int) -> None:
    if _is_picked(panel, step) and plan.moderates:
        step = await pick_speaker(context, panel, step)
    share = plan.shape.turn_share
    for name in step.roles:
        await context_window.make_room(context, calls.for_turn(context, panel, name, step.stage, share))
    # Built before anyone starts, so that parallel speakers cannot hear each other.
    ready = [
        replace(calls.for_turn(context, panel, name, step.stage, share), turn=context.turn_id("T", ahead))
        for ahead, name in enumerate(step.roles)
    ]
    judging = verdict.call_for(context, panel) if unjudged and plan.moderates else None
    await context.cancel_speculations(but_for=[*ready, judging] if judging else ready)
    turns = [context.open_turn(call.role, step.stage, round_of(context, step), step.number) for call in ready]
    spoken: dict[str, TurnFinished] = {}
    verdicts = len(context.transcript.judgements) + bool(unjudged)  # once this step's is in

    def on_spoken(said: TurnFinished) -> None:
        spoken[said.turn.id] = said
        is_last = len(spoken) == len(turns) and len(context.transcript.judgements) == verdicts
        if is_last and said.turn in context.transcript.speaking and plan.has_slack:
            _start_next(context, panel, step, list(spoken.values()))

    async with asyncio.TaskGroup() as work:
        for turn, call in zip(turns, ready, strict=True):
            work.create_task(speak(context, panel, turn, call, plan.moderates, on_spoken))
        if unjudged:
            work.create_task(verdict.judge(context, panel, unjudged, judging))
        if plan.has_slack:
            work.create_task(_summarise_ahead(context, panel, sum(call.max_tokens for call in ready)))


async def finish_step(context: DebateContext, panel: Panel) -> None:
    """Hears again the speakers whom an interruption cut off."""
    if not (turns := [turn for turn in context.transcript.started if turn in context.transcript.speaking]):
        return
    plan = make_plan(context, panel)
    context.allowance = plan.for_turns
    earlier = replace(context, transcript=context.transcript.before(turns[0].step))
    async with asyncio.TaskGroup() as work:
        for turn in turns:
            context.record(TurnRestarted(turn))
            call = calls.for_turn(earlier, panel, turn.role, turn.stage, plan.shape.turn_share)
            work.create_task(speak(context, panel, turn, call, plan.moderates))


def round_of(context: DebateContext, step: Step) -> int:
    return context.transcript.rounds if step.is_closing else step.round


def _is_picked(panel: Panel, step: Step) -> bool:
    return panel.order == "coordinator" and step.stage in ("rebuttal", "evidence") and len(step.roles) == 1


def _start_next(context: DebateContext, panel: Panel, step: Step, spoken: list[TurnFinished]) -> None:
    following = next(iter(remaining(panel, context.transcript)), None)
    if following is None or context.speculations or _is_picked(panel, following):
        return
    if step.ends_round and context.points.read(spoken[-1].text).novelty < _FRESH:
        return
    supposed = replace(context, transcript=context.transcript.supposing(spoken))
    if step.ends_round:
        context.speculate(verdict.call_for(supposed, panel))
    for ahead, name in enumerate(following.roles):
        call = calls.for_turn(supposed, panel, name, following.stage)
        if context_window.fits(supposed, call):
            context.speculate(replace(call, turn=context.turn_id("T", ahead)))


async def _summarise_ahead(context: DebateContext, panel: Panel, tokens_to_come: int) -> None:
    """So that the next step need not wait for room to be made."""
    if following := next(iter(remaining(panel, context.transcript)), None):
        await context_window.make_room(
            context, calls.for_turn(context, panel, following.roles[0], following.stage), tokens_to_come
        )
