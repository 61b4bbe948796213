"""The loop: decide who speaks, let them speak, record it."""

from collections.abc import Sequence
from dataclasses import replace

from innerpond.debate.step import finish_step, round_of, run_step
from innerpond.events import DebateCompleted, DebateWaiting, StopReason
from innerpond.model import Tier
from innerpond.moderation import process, verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan, make_plan
from innerpond.planning.schedule import Step, unjudged_round
from innerpond.prompting import calls
from innerpond.prompting.review.listing import as_seen_by
from innerpond.report.answer import write_answer
from innerpond.report.writer import conclude
from innerpond.runtime.context import Floor

_TO_MEET = {"budget": "to stay within the cost cap", "deadline": "to meet the deadline"}


async def run_debate(floor: Floor, panel: Panel) -> DebateCompleted | DebateWaiting:
    """Goes on from wherever the floor's transcript stands."""
    floor.request = as_seen_by(panel, floor.request)
    cut_by: StopReason | None = None
    await finish_step(floor, panel)
    plan, unjudged = make_plan(floor, panel), unjudged_round(panel, floor.transcript)
    try:
        while True:
            floor.allowance = plan.for_turns
            if unjudged and _must_wait_for_verdict(floor, panel, plan, unjudged):
                await verdict.judge(
                    floor, panel, unjudged, verdict.call_for(floor, panel) if plan.moderates else None
                )
                plan, unjudged = make_plan(floor, panel, plan), 0
                continue
            _own_up(floor, plan)
            cut_by = plan.short_of if not all(step.optional for step in plan.skipped) else cut_by
            if (step := plan.step) is None or floor.transcript.concluded:
                break
            await run_step(floor, panel, plan, step, unjudged)
            plan, unjudged = make_plan(floor, panel, plan), round_of(floor, step) if step.ends_round else 0
    finally:
        await floor.abandon_head_starts()
    end = await conclude(floor, panel, plan, unjudged)
    if isinstance(end, DebateWaiting):
        return end
    reason = end.stop_reason if end.stop_reason == "escalated" else cut_by or _stop_reason(floor, panel)
    return replace(end, stop_reason=reason, process=process.measure(floor, end.report))


async def answer_directly(floor: Floor, tier: Tier) -> DebateCompleted:
    said = await write_answer(floor, calls.for_direct_answer(floor, tier))
    return DebateCompleted(
        said.text, None, "direct", "length" if said.is_cut else "stop", tool_calls=said.tool_calls
    )


def _must_wait_for_verdict(floor: Floor, panel: Panel, plan: Plan, round: int) -> bool:
    """A verdict that cannot change what comes next is written beside it."""
    if plan.step is None:
        return not plan.has_slack or panel.on_deadlock != "keep_both" or bool(floor.transcript.concluded)
    return panel.compact or verdict.may_stop(floor, round)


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
