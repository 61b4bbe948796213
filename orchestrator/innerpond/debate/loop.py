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
from innerpond.runtime.context import DebateContext

_TO_MEET = {"budget": "to stay within the cost cap", "deadline": "to meet the deadline"}


async def run_debate(context: DebateContext, panel: Panel) -> DebateCompleted | DebateWaiting:
    """Goes on from wherever the floor's transcript stands."""
    context.request = as_seen_by(panel, context.request)
    cut_by: StopReason | None = None
    await finish_step(context, panel)
    plan, unjudged = make_plan(context, panel), unjudged_round(panel, context.transcript)
    try:
        while True:
            context.allowance = plan.for_turns
            if unjudged and _must_wait_for_verdict(context, panel, plan, unjudged):
                await verdict.judge(
                    context, panel, unjudged, verdict.call_for(context, panel) if plan.moderates else None
                )
                plan, unjudged = make_plan(context, panel, plan), 0
                continue
            _note_degradation(context, plan)
            cut_by = plan.short_of if not all(step.optional for step in plan.skipped) else cut_by
            if (step := plan.step) is None or context.transcript.concluded:
                break
            await run_step(context, panel, plan, step, unjudged)
            plan, unjudged = (
                make_plan(context, panel, plan),
                round_of(context, step) if step.ends_round else 0,
            )
    finally:
        await context.cancel_speculations()
    end = await conclude(context, panel, plan, unjudged)
    if isinstance(end, DebateWaiting):
        return end
    reason = end.stop_reason if end.stop_reason == "escalated" else cut_by or _stop_reason(context, panel)
    return replace(end, stop_reason=reason, process=process.measure(context, end.report))


async def answer_directly(context: DebateContext, tier: Tier) -> DebateCompleted:
    said = await write_answer(context, calls.for_direct_answer(context, tier))
    return DebateCompleted(
        said.text, None, "direct", "length" if said.is_cut else "stop", tool_calls=said.tool_calls
    )


def _must_wait_for_verdict(context: DebateContext, panel: Panel, plan: Plan, round: int) -> bool:
    """A verdict that cannot change what comes next is written beside it."""
    if plan.step is None:
        return not plan.has_slack or panel.on_deadlock != "keep_both" or bool(context.transcript.concluded)
    return panel.compact or verdict.may_stop(context, round)


def _stop_reason(context: DebateContext, panel: Panel) -> StopReason:
    if panel.kind == "review" and context.transcript.rounds < min(panel.rounds, 2):
        return "no_new_points"  # no line was flagged twice
    return next((judged.stop for judged in context.transcript.judgements if judged.stop), "max_rounds")


def _note_degradation(context: DebateContext, plan: Plan) -> None:
    if plan.short_of is None:
        return
    context.was_limited_by_cap |= plan.short_of == "budget"
    why = _TO_MEET[plan.short_of]
    if plan.skipped:
        context.degrade(f"Skipped {why}: {_describe(plan.skipped)}.")
    if plan.step and not plan.moderates:
        context.degrade(f"Turns were shortened, and moderated by rule alone, {why}.")
    if plan.step is None and plan.shape.report_share < 1:
        context.degrade(f"The report was shortened {why}.")


def _describe(steps: Sequence[Step]) -> str:
    names = (s.stage if s.is_closing or not s.round else f"{s.stage} in round {s.round}" for s in steps)
    return ", ".join(dict.fromkeys(names))
