"""The debate loop: decide what comes next, act on it, record how that went."""

from dataclasses import replace

from innerpond.debate.actions import Action, Conclude, Judge, Progress, Speak, decide
from innerpond.debate.step import finish_interrupted_step, round_of, run_step
from innerpond.debate.tool_use import open_toolbox
from innerpond.events import DebateCompleted, DebateWaiting, StopReason
from innerpond.moderation import process, verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import PURPOSES, Plan
from innerpond.planning.schedule import Step, unjudged_round
from innerpond.prompting.speakers import Speaker
from innerpond.reading.opening import open_for_debate, set_pasted_aside
from innerpond.report.dissent import frame_for
from innerpond.report.prose import conclude_in_prose
from innerpond.report.writer import conclude
from innerpond.runtime.context import DebateContext


async def run_debate(context: DebateContext, panel: Panel) -> DebateCompleted | DebateWaiting:
    """Goes on from wherever the transcript stands, so it both starts and resumes a debate."""
    set_pasted_aside(context, panel)
    await open_for_debate(context, panel)
    await open_toolbox(context, panel)
    await finish_interrupted_step(context, panel)
    progress = Progress(unjudged_round(panel, context.view()))
    try:
        while True:
            action = decide(context, panel, progress)
            await _act(context, panel, action, progress.unjudged_round)
            progress = _record(context, action, progress)
            if isinstance(action, Conclude):
                break
    finally:
        await context.cancel_speculations()
    return await _end(context, panel, action.plan, progress)


async def _act(context: DebateContext, panel: Panel, action: Action, unjudged_round: int) -> None:
    match action:
        case Judge(plan):
            call = verdict.call_for(context.view(), panel) if plan.moderates else None
            await verdict.judge(context, panel, unjudged_round, call, plan.turn_limits)
        case Speak(plan, step):
            _note_degradation(context, panel, plan)
            await run_step(context, panel, plan, step, unjudged_round)
            _note_short_turns(context, panel, plan, step)
        case Conclude(plan):
            _note_degradation(context, panel, plan)


def _record(context: DebateContext, action: Action, progress: Progress) -> Progress:
    plan = action.plan
    if isinstance(action, Judge):
        return replace(progress, plan=plan, unjudged_round=0)
    if any(not step.optional for step in plan.skipped):
        progress = replace(progress, cut_by=plan.short_of)
    if isinstance(action, Speak):
        ended_round = round_of(context, action.step) if action.step.ends_round else 0
        progress = replace(progress, unjudged_round=ended_round)
    return replace(progress, plan=plan)


async def _end(
    context: DebateContext, panel: Panel, plan: Plan, progress: Progress
) -> DebateCompleted | DebateWaiting:
    frame = frame_for(context, panel, with_dissent=not progress.unjudged_round)
    if frame.escalation and context.may_wait:
        return DebateWaiting(frame.escalation)
    write = conclude_in_prose if panel.style == "answer" else conclude
    conclusion = await write(context, panel, plan, frame, progress.unjudged_round)
    stop_reason = progress.cut_by or _stop_reason(context)
    if frame.escalation or context.transcript.was_escalated:
        stop_reason = "escalated"
    return DebateCompleted(
        answer=conclusion.answer,
        report=conclusion.report,
        stop_reason=stop_reason,
        finish_reason=conclusion.finish_reason,
        process=process.measure(context, panel, conclusion.report),
        tool_calls=conclusion.tool_calls,
    )


def _stop_reason(context: DebateContext) -> StopReason:
    for judged in context.transcript.judgements:
        if judged.stop:
            return judged.stop
    return "max_rounds"


def _note_degradation(context: DebateContext, panel: Panel, plan: Plan) -> None:
    if plan.short_of is None:
        return
    if plan.short_of == "budget" or plan.shape.thrifty:
        context.was_limited_by_cap = True
    purpose = PURPOSES[plan.short_of]
    if plan.skipped:
        names = dict.fromkeys(_describe(step, speaker) for step in plan.skipped for speaker in step.speakers)
        context.degrade(f"Skipped {purpose}: {', '.join(names)}.")
    if plan.step is None and plan.shape.report_share < 1:
        context.pending_notes.append(f"The {panel.style} was shortened {purpose}.")


def _note_short_turns(context: DebateContext, panel: Panel, plan: Plan, step: Step) -> None:
    was_spoken = any(finished.turn.step == step.number for finished in context.transcript.spoken)
    if was_spoken and plan.short_of and plan.shape.turn_share < 1:
        unmoderated = ", and moderated by rule alone," if panel.protocol.has_moderator else ""
        context.degrade(f"Turns were shortened{unmoderated} {PURPOSES[plan.short_of]}.")


def _describe(step: Step, speaker: Speaker) -> str:
    name = speaker.stage.name
    if speaker.model:
        name += f" by {speaker.model}"
    if speaker.option and speaker.stage.contribution == "position":
        name += f" for “{speaker.option}”"
    if step.is_closing or not step.round:
        return name
    return f"{name} in round {step.round}"
