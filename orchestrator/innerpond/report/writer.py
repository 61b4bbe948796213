"""The summarizer's turn: the report, and the final answer where that has to differ from it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from innerpond.events import DebateCompleted, DebateWaiting, StopReason, Turn, TurnFinished, TurnText
from innerpond.model import Call, ModelError
from innerpond.moderation import verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan
from innerpond.prompting import calls, context_window
from innerpond.report.answer import ATTEMPTS, AnswerStream, write_answer
from innerpond.report.citations import Citations
from innerpond.report.dissent import frame_for
from innerpond.report.draft import Draft
from innerpond.runtime.context import CallLimits, DebateContext
from innerpond.text.language import language_of

# After these, asking again in another way may work.
_WORTH_ANOTHER_TRY = ("cut", "context_length_exceeded", "rejected")


async def conclude(
    context: DebateContext, panel: Panel, plan: Plan, unjudged: int
) -> DebateCompleted | DebateWaiting:
    """The verdict on the round `unjudged`, if any, is written while the report's first sections are."""
    frame = frame_for(context, panel, with_dissent=not unjudged)
    if frame.escalation and context.may_wait:
        return DebateWaiting(frame.escalation)
    stop_reason: StopReason = (
        "escalated" if frame.escalation or context.transcript.was_escalated else "max_rounds"
    )
    citations = Citations.of(context) if panel.moderation.check_citations else Citations()
    answer_stream = None if calls.needs_answer(context, panel) else AnswerStream(context)
    if "report" not in context.transcript.concluded:
        await context_window.make_room(context, calls.for_report(context, panel, plan.shape.report_share))
        draft = Draft(language_of(context.request.question), frame, citations, awaits_dissent=bool(unjudged))
        await _report(context, panel, plan, draft, answer_stream, unjudged)
    elif answer_stream:  # it was finished just before an interruption
        answer_stream.write(context.transcript.concluded["report"].text)
    said = context.transcript.concluded["report"]
    assert said.report is not None
    if answer_stream:
        finish = answer_stream.finish("length" if said.is_cut else "stop")
        return DebateCompleted(answer_stream.close(), said.report, stop_reason, finish)

    context.allowance = CallLimits(plan.for_report.most_tier, plan.for_report.thrifty)
    for source in (said.text, said.report.recommendation, ""):
        call = calls.for_answer(context, panel, source)
        if context.can_make(calls.shortest(call)):
            break
        context.degrade("There was no room or money to draw the answer from the whole report.")
    answer = await write_answer(context, call, citations)
    return DebateCompleted(answer.text, said.report, stop_reason, "length" if answer.is_cut else "stop")


async def _report(
    context: DebateContext,
    panel: Panel,
    plan: Plan,
    draft: Draft,
    answer_stream: AnswerStream | None,
    unjudged: int,
) -> None:
    def send(text: str) -> None:
        if text and answer_stream:
            answer_stream.write(text)
        elif text:
            context.record(TurnText(turn, text))

    async def judge() -> None:
        if unjudged:
            await verdict.judge(context, panel, unjudged, verdict.call_for(context, panel))
            send(draft.carry_dissent(frame_for(context, panel).carried.get("disagreements", [])))

    turn = context.open_turn(panel.reporter[0], "report", context.transcript.rounds)
    judging = asyncio.create_task(judge())
    try:
        await asyncio.sleep(0)  # its call takes the turns' allowance, which keeps the report's money and time
        context.allowance = plan.for_report
        failure = await _write(context, panel, turn, plan.shape.report_share, draft, send)
        await judging
    finally:
        judging.cancel()
        await asyncio.wait([judging])
    send(draft.close())
    if draft.is_prose:
        context.degrade("The report is plain text: its model did not follow the schema for the sections.")
    elif draft.wanted:
        context.degrade(f"The report is incomplete in: {', '.join(section.key for section in draft.wanted)}.")
    if failure:
        context.degrade(f"The report was cut short{' by the deadline' * (failure.code == 'deadline')}.")
    context.record(TurnFinished(turn, draft.sent, report=draft.report, is_cut=failure is not None))


async def _write(
    context: DebateContext, panel: Panel, turn: Turn, share: float, draft: Draft, send: Callable[[str], None]
) -> ModelError | None:
    """Returns why the report is cut short, if it is, and raises it if there is no report."""
    avoid: frozenset[str] = frozenset()
    failure = ModelError("no model wrote a usable report.")
    cut = False
    for attempt in range(1, ATTEMPTS + 1):
        as_prose = draft.is_prose or (draft.is_empty and (attempt == ATTEMPTS or failure.code == "rejected"))
        call = replace(_affordable_call(context, panel, share, draft, as_prose), turn=turn.id, avoid=avoid)
        try:
            reply = await context.call(call, lambda text: send(draft.feed(text)), draft.forget_reply)
        except ModelError as error:
            failure, cut, avoid = error, True, avoid | {error.endpoint}
            send(draft.end_reply(interrupted=True))
            if error.code not in _WORTH_ANOTHER_TRY:
                break
        else:
            send(draft.end_reply(interrupted=False, was_asked_for_prose=as_prose))
            cut, avoid = reply.finish == "length", avoid | {reply.endpoint} if draft.is_empty else avoid
            if not draft.wanted:
                break
    if draft.is_empty and not draft.frame.findings:  # findings are of use with no recommendation
        raise failure
    return failure if cut else None


def _affordable_call(
    context: DebateContext, panel: Panel, share: float, draft: Draft, as_prose: bool
) -> Call:
    """Gives up length and then the oldest turns, down to the call whose price was held back."""
    sections = None if as_prose else draft.wanted
    share *= len(sections or draft.frame.wanted) / len(draft.frame.wanted)
    call = calls.for_report(context, panel, share, sections, draft.sent, steer=draft.frame.steer)
    hears = panel.reporter[1].hears
    heard = context_window.heard_by(context.transcript, call.role, hears)
    steer = draft.frame.steer
    while not context.can_make(call) and (share or heard or steer):
        if share:
            share = 0
            context.degrade("The report was shortened to fit.")
        else:
            heard, steer = heard[1:], steer if heard else ""
        call = calls.for_report(context, panel, share, sections, draft.sent, heard, steer)
    context_window.note_omitted_turns(context, call, hears)
    return call
