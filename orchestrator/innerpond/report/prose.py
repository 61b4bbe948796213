"""Concludes a debate in the style `answer`: the writer's own prose, and then the record of it."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from innerpond.events import TurnFinished, TurnLost
from innerpond.model import Call, ModelError
from innerpond.moderation import verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan
from innerpond.prompting import answering, calls, context_window, readers
from innerpond.prompting.calls import ReportTask
from innerpond.prompting.lengths import LEAST_ANSWER_TOKENS
from innerpond.prompting.summarising import make_room
from innerpond.protocols.spec import ANSWER
from innerpond.reading import choosing
from innerpond.report import best_draft
from innerpond.report.answer import no_evidence_note, record_advice, write_answer
from innerpond.report.answer_stream import AnswerStream
from innerpond.report.citations import NoLabels
from innerpond.report.dissent import frame_for
from innerpond.report.frame import Frame
from innerpond.report.record import write_record
from innerpond.report.writer import Conclusion
from innerpond.request import Request
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView


async def conclude_in_prose(
    context: DebateContext, panel: Panel, plan: Plan, frame: Frame, unjudged_round: int
) -> Conclusion:
    """Writes the answer and then its record. The `unjudged_round`, if any, is judged meanwhile."""
    judging = asyncio.create_task(_judge(context, panel, plan, unjudged_round))
    try:
        answer = await _answer(context, panel, plan, frame)
        await judging
    finally:
        judging.cancel()
        await asyncio.wait([judging])
    report = None
    if not answer.tool_calls:  # or there is no answer yet to put on record
        report = await write_record(context, panel, frame_for(context, panel), answer.text)
    return Conclusion.of(answer, report)


async def _judge(context: DebateContext, panel: Panel, plan: Plan, round: int) -> None:
    if round:
        await verdict.judge(context, panel, round, verdict.call_for(context.view(), panel), plan.turn_limits)


async def _answer(context: DebateContext, panel: Panel, plan: Plan, frame: Frame) -> TurnFinished:
    task = ReportTask(share=plan.shape.report_share, steer=_steer(frame))
    is_decided = "recommendation" in frame.carried  # since the drafts were written
    draft = None
    if not (is_decided or context.request.tools):  # a draft could call no tools
        draft = await best_draft.choose(context, panel)
    if ANSWER not in context.transcript.concluded:
        if draft and best_draft.beats_the_writer(context, panel, plan, draft):
            return _adopt(context, panel, draft, "there was not the money or the time to amend it.")
        await choosing.for_writer(context, readers.of_writer(context.view(), panel, task.share))
        await make_room(context, calls.for_report(context.view(), panel, task), plan.turn_limits)
    call = first_affordable(context, _options(context.view(), panel, plan, task)).value
    record_advice(context, call)
    try:
        return await write_answer(
            context, call, plan.report_limits, NoLabels.of(context), _wants_prose(context.request)
        )
    except ModelError as error:
        if draft is None:
            raise
        context.record(TurnLost(context.transcript.started[-1], str(error)))
        return _adopt(context, panel, draft, f"it could not be amended: {error}")


def _wants_prose(request: Request) -> bool:
    has_own_form = answering.may_set_the_form(request) or request.stop
    return not has_own_form and (request.max_tokens or LEAST_ANSWER_TOKENS) >= LEAST_ANSWER_TOKENS


def _options(view: DebateView, panel: Panel, plan: Plan, task: ReportTask) -> Iterator[Option[Call]]:
    """Gives up length and then the oldest turns, down to the call whose price was held back."""

    def option(task: ReportTask, note: str = "") -> Option[Call]:
        call = calls.for_report(view, panel, task)
        return Option(call, [call], plan.report_limits, note)

    yield option(task)
    if task.share:
        yield option(replace(task, share=0), note="The answer was shortened to fit.")
    name, role = panel.reporter
    turns = context_window.visible_to(view, panel, name, role.hears)
    for dropped in range(1, len(turns) + 1):
        yield option(replace(task, share=0, turns=turns[dropped:]), context_window.TURNS_OMITTED)
    yield option(calls.LEAST_REPORT, no_evidence_note(view))


def _steer(frame: Frame) -> str:
    """What a rule or a person has decided, which the writer may not change."""
    lines = [
        f"This is settled, and the reply must open by saying so: {row[0]}"
        for row in frame.carried.get("recommendation", [])
    ]
    return "\n".join(lines)


def _adopt(context: DebateContext, panel: Panel, draft: TurnFinished, why: str) -> TurnFinished:
    context.degrade(f"The answer is the best draft, since {why}")
    name, _ = panel.reporter
    turn = context.open_turn(name, ANSWER, context.transcript.rounds)
    stream = AnswerStream(context)
    stream.write(draft.text)
    text = stream.close()
    finished = TurnFinished(
        turn, text, is_cut=stream.finish_reason(draft.is_cut) == "length", cites=draft.cites
    )
    context.record(finished)
    return finished
