"""Gives a review's report to the caller: as code wrote it, or in the form that the caller demands."""

from dataclasses import replace

from innerpond.events import TurnFinished
from innerpond.model import NO_LIMITS, Call, CallLimits, estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.prompting import calls
from innerpond.protocols.spec import REPORT
from innerpond.report.answer import record_advice, write_answer
from innerpond.report.answer_stream import AnswerStream
from innerpond.report.writer import Conclusion
from innerpond.report_schema import Report
from innerpond.request import Request
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext

_QUESTION = "What did the review of my code find?"  # the code itself may fit no window


def held_back(context: DebateContext, panel: Panel) -> CallLimits:
    """The money and the time that the reviewers must leave for the answer."""
    if not _needs_a_model(context.request):
        return NO_LIMITS
    call = _call(context, panel, report="word " * calls.ANSWER_TOKENS)
    quote = context.quote(call, NO_LIMITS)
    keep_s = min(quote.slow_s if quote else 0, context.model.seconds_left / 2)
    return CallLimits(keep_usd=context.model.least_usd(call), keep_s=keep_s)


async def give(context: DebateContext, panel: Panel, report: Report, text: str) -> Conclusion:
    if REPORT not in context.transcript.concluded:
        name, _ = panel.reporter
        turn = context.open_turn(name, REPORT, context.transcript.rounds)
        context.record(TurnFinished(turn, text, report=report))
    if _needs_a_model(context.request):
        drawn = [_call(context, panel, source) for source in (text, report.recommendation)]
        call = first_affordable(context, [Option(call, [calls.shortest(call)]) for call in drawn]).value
        record_advice(context, call)
        answer = await write_answer(context, call, NO_LIMITS)
        return Conclusion.of(answer, report)

    tokens = estimate_tokens(text)
    allowed = min(context.request.max_tokens or tokens, tokens)
    stream = AnswerStream(context)
    stream.write(text[: len(text) * allowed // tokens])
    return Conclusion(stream.close(), report, stream.finish_reason(is_cut=allowed < tokens))


def _needs_a_model(request: Request) -> bool:
    must_call_a_tool = request.tools is not None and request.tools.choice == "required"
    return must_call_a_tool or request.response_format is not None


def _call(context: DebateContext, panel: Panel, report: str) -> Call:
    request = replace(context.request, question=_QUESTION, history=())
    return calls.for_answer(replace(context.view(), request=request), panel, report)
