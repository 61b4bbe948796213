"""Writes the final answer: straight from the question, or drawn from a report."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from innerpond.events import Advised, AnswerText, DebateCompleted, TurnFinished, TurnLost
from innerpond.model import (
    NO_LIMITS,
    Call,
    CallLimits,
    ModelError,
    Tier,
    ToolCall,
    estimate_tokens,
    tiers_up_to,
)
from innerpond.panels.schema import Panel
from innerpond.prompting import answering, calls, prompts, readers
from innerpond.protocols.spec import ANSWER
from innerpond.quoting.check import QuoteCheck
from innerpond.reading import choosing
from innerpond.reading.opening import open_for_debate, open_for_direct_answer
from innerpond.report import source_list
from innerpond.report.answer_stream import AnswerStream, Continuation
from innerpond.report.citations import Citations
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView
from innerpond.text import json_validation

ATTEMPTS = 3
_SHORTER = 0.9
_NO_EVIDENCE = "There was no room or money to show the writer the sources."
_NO_ADVICE = "There was no room or money for the panel's advice."


@dataclass(frozen=True, slots=True)
class _Outcome:
    """How the calls for an answer ended."""

    is_cut: bool
    tool_calls: tuple[ToolCall, ...] = ()
    endpoint: str = ""
    was_interrupted: bool = False  # and not cut at its limit


async def answer_directly(
    context: DebateContext, tier: Tier, default_tokens: int = calls.ANSWER_TOKENS, searches_long: bool = True
) -> DebateCompleted:
    """Answers with one call and no panel. Without `searches_long`, files that fit are read whole."""
    await open_for_direct_answer(context, tier, searches_long)
    if not context.transcript.concluded:
        await choosing.for_writer(context, readers.of_direct_answer(context.view(), tier))
    call = calls.for_direct_answer(context.view(), tier, default_tokens)
    if context.transcript.evidence.is_searched:
        call = first_affordable(context, _fewer_passages(context.view(), tier, default_tokens)).value
    return _completed(await write_answer(context, call, NO_LIMITS))


async def answer_on_advice(context: DebateContext, panel: Panel, advice: Advised) -> DebateCompleted:
    """The caller's tools have replied, so the writer goes on with what the panel told it before."""
    await open_for_debate(context, panel)
    advised = calls.for_advised_answer(context.view(), panel, advice.parts)
    unadvised = calls.for_advised_answer(context.view(), panel, ())
    options = [
        Option(advised, [calls.shortest(advised)]),
        Option(unadvised, [calls.shortest(unadvised)], note=_NO_ADVICE),
    ]
    call = first_affordable(context, options).value
    return _completed(await write_answer(context, call, NO_LIMITS))


def record_advice(context: DebateContext, call: Call) -> None:
    if call.tools and ANSWER not in context.transcript.concluded:
        context.record(Advised(answering.advice_in(call)))


def no_evidence_note(view: DebateView) -> str:
    """What to say of a writer that is shown no sources. Files that are read whole are in every prompt."""
    if view.evidence.sources and not view.request.documents:
        return _NO_EVIDENCE
    return ""


def _fewer_passages(view: DebateView, tier: Tier, default_tokens: int) -> Iterator[Option[Call]]:
    for share, note in (
        (1, ""),
        (0.3, "Fewer passages were read, to stay within the cost cap."),
        (0, _NO_EVIDENCE),
    ):
        call = calls.for_direct_answer(view, tier, default_tokens, reading_share=share)
        yield Option(call, [calls.shortest(call)], note=note)


def _completed(answer: TurnFinished) -> DebateCompleted:
    return DebateCompleted(
        answer=answer.text,
        report=None,
        stop_reason="direct",
        finish_reason="length" if answer.is_cut else "stop",
        tool_calls=answer.tool_calls,
    )


async def write_answer(
    context: DebateContext,
    wanted: Call,
    limits: CallLimits,
    citations: Citations | None = None,
    wants_prose: bool = False,
) -> TurnFinished:
    """Sends the answer to the user and records its turn. `wanted` is shrunk until it can be afforded."""
    finished = context.transcript.concluded.get(ANSWER)
    if finished:  # just before an interruption
        context.record(AnswerText(finished.text))
        return finished

    turn = context.open_turn(wanted.role, ANSWER, context.transcript.rounds)
    affordable = first_affordable(context, _shorter_then_cheaper(wanted, limits))
    call = replace(affordable.value, turn=turn.id)
    quotes = _quote_check(context)
    try:
        if call.response_format:
            # JSON is sent as it was checked, since dropping a citation from it could break its schema.
            stream = AnswerStream(context)
            outcome = await _write_checked(context, call, affordable.limits, stream, quotes)
        else:
            stream, outcome = await _write_text(
                context, call, affordable.limits, citations, wants_prose, quotes
            )
    except ModelError as error:
        if error.code != "rejected":
            raise
        if call.tools and call.tools.are_optional and not context.request.since:
            context.record(TurnLost(turn, str(error)))
            context.degrade(f"The tools on offer were not used: {error}")
            return await write_answer(context, replace(wanted, tools=None), limits, citations, wants_prose)
        if call.response_format:
            raise ModelError(str(error), "invalid_response_format") from error
        if call.tools:
            raise ModelError(str(error), "invalid_tools") from error
        raise

    context.confirm_pending_notes()
    if outcome.is_cut and not outcome.was_interrupted and call.max_tokens < wanted.max_tokens:
        context.degrade("The answer was cut short to stay within the cost cap.")
    is_at_callers_limit = outcome.is_cut and context.request.max_tokens is not None
    text = stream.close(lists_sources=not (outcome.tool_calls or is_at_callers_limit))
    quotes.note_removed("the writer")
    if quotes.removed:
        context.model.rate(wanted.role, outcome.endpoint, is_good=False)
    is_cut = stream.finish_reason(outcome.is_cut) == "length"
    finished = TurnFinished(
        turn, text, is_cut=is_cut, tool_calls=outcome.tool_calls, cites=quotes.cites(text)
    )
    context.record(finished)
    return finished


def _quote_check(context: DebateContext) -> QuoteCheck:
    """The reader of an answer in prose has not seen the turns, and would take their words for a source's."""
    panel = context.transcript.panel
    return QuoteCheck.of(
        context,
        may_quote_turns=panel is not None and panel.style == "report",
        adds_citations=source_list.is_wanted(context.request),
    )


def _shorter_then_cheaper(call: Call, limits: CallLimits) -> Iterator[Option[Call]]:
    least_tokens = calls.shortest(call).max_tokens
    lengths = [call.max_tokens]
    while lengths[-1] > least_tokens:
        lengths.append(max(int(lengths[-1] * _SHORTER), least_tokens))
    for tier in reversed(tiers_up_to(limits.most_tier)):
        for max_tokens in lengths:
            shorter = replace(call, max_tokens=max_tokens)
            yield Option(shorter, [shorter], replace(limits, most_tier=tier), keeps_tier=True)


async def _write_checked(
    context: DebateContext, first: Call, limits: CallLimits, stream: AnswerStream, quotes: QuoteCheck
) -> _Outcome:
    """An answer in the caller's format is checked before it is sent, and asked for again if it is wrong."""
    form = first.response_format or {}
    call = replace(first, restartable=True)
    for _ in range(ATTEMPTS):
        reply = await context.call(call, limits)
        text = quotes.checked_json(json_validation.unfenced(reply.text))
        is_cut = reply.finish == "length" and not any(stop in text for stop in context.request.stop)
        fault = ""
        if not (is_cut or reply.tool_calls):
            fault = await json_validation.fault_in(text, form, context.request.stop)
        if not fault:
            stream.write(text)
            return _Outcome(is_cut, reply.tool_calls, reply.endpoint)
        messages = first.messages + prompts.correction(reply.text, fault, form)
        call = replace(call, messages=messages, avoid=call.avoid | {reply.endpoint})
    raise ModelError(f"no answer followed `response_format`: {fault}.", "invalid_answer")


async def _write_text(
    context: DebateContext,
    call: Call,
    limits: CallLimits,
    citations: Citations | None,
    wants_prose: bool,
    quotes: QuoteCheck,
) -> tuple[AnswerStream, _Outcome]:
    """Streams an answer. If prose is wanted and none comes, another endpoint gets one try."""
    stream = AnswerStream(context, citations, wants_prose, quotes)
    outcome = await _write_streamed(context, call, limits, stream)
    if stream.awaits_prose and not outcome.tool_calls:
        # A broken model, or a terse one. Its reply stands unless another does better.
        second = AnswerStream(context, citations, awaits_prose=True, quotes=quotes)
        elsewhere = replace(call, avoid=frozenset({outcome.endpoint}))
        with suppress(ModelError):
            second_outcome = await _write_streamed(context, elsewhere, limits, second)
            if not second.awaits_prose:
                return second, second_outcome
    return stream, outcome


async def _write_streamed(
    context: DebateContext, first: Call, limits: CallLimits, stream: AnswerStream
) -> _Outcome:
    """What was sent cannot be taken back, so an answer that is cut is continued and never restarted."""
    call = first
    for _ in range(ATTEMPTS):
        continuation = Continuation(stream, context.request.begun_reply)
        try:
            reply = await context.call(call, limits, continuation.write)
        except ModelError as error:
            if not stream.written:
                raise
            context.degrade(f"The answer was interrupted: {error}")
            tokens_left = first.max_tokens - estimate_tokens(stream.written)
            if error.code != "cut" or tokens_left < 1:
                break
            messages = first.messages + prompts.continuation(stream.written)
            call = replace(
                call,
                messages=messages,
                max_tokens=tokens_left,
                avoid=call.avoid | {error.endpoint},
                continues=True,
            )
        else:
            continuation.close()
            return _Outcome(reply.finish == "length", reply.tool_calls, reply.endpoint)
    return _Outcome(is_cut=True, was_interrupted=True)
