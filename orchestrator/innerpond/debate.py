"""The loop: decide who speaks, let them speak, record it."""

import asyncio
from collections.abc import Sequence

from innerpond import calls, history
from innerpond.answer import write_answer
from innerpond.events import DebateCompleted, StopReason
from innerpond.floor import Floor
from innerpond.model import Tier
from innerpond.panels.schema import Panel
from innerpond.plan import Plan, make_plan
from innerpond.report.writer import conclude
from innerpond.schedule import Step
from innerpond.speech import speak

_TO_MEET = {"budget": "to stay within the cost cap", "deadline": "to meet the deadline"}


async def run_debate(floor: Floor, panel: Panel) -> DebateCompleted:
    stop_reason: StopReason = "max_rounds"
    plan = make_plan(floor, panel)
    while True:
        _own_up(floor, plan)
        if plan.short_of and not all(step.optional for step in plan.skipped):
            stop_reason = plan.short_of
        floor.allowance = plan.for_turns
        if plan.step is None:
            return await conclude(floor, panel, plan, stop_reason)
        await _run_step(floor, panel, plan.step, plan.shape.turn_share)
        plan = make_plan(floor, panel, plan)


async def answer_directly(floor: Floor, tier: Tier) -> DebateCompleted:
    answer, finish = await write_answer(floor, calls.for_direct_answer(floor, tier))
    return DebateCompleted(answer, None, "direct", finish)


async def _run_step(floor: Floor, panel: Panel, step: Step, share: float) -> None:
    for name in step.roles:
        await history.make_room(floor, calls.for_turn(floor, panel, name, step.stage, share))
    # Built before anyone starts, so that parallel speakers cannot hear each other.
    ready = [calls.for_turn(floor, panel, name, step.stage, share) for name in step.roles]
    number = floor.transcript.rounds if step.is_closing else step.round
    async with asyncio.TaskGroup() as speakers:
        for call in ready:
            speakers.create_task(speak(floor, floor.open_turn(call.role, step.stage, number), call))


def _own_up(floor: Floor, plan: Plan) -> None:
    if plan.short_of is None:
        return
    why = _TO_MEET[plan.short_of]
    if plan.skipped:
        floor.degrade(f"Skipped {why}: {_describe(plan.skipped)}.")
    if plan.step and plan.shape.turn_share < 1:
        floor.degrade(f"Turns were shortened {why}.")
    if plan.step is None and plan.shape.report_share < 1:
        floor.degrade(f"The report was shortened {why}.")


def _describe(steps: Sequence[Step]) -> str:
    names = (
        step.stage if step.is_closing or not step.round else f"{step.stage} in round {step.round}"
        for step in steps
    )
    return ", ".join(dict.fromkeys(names))
