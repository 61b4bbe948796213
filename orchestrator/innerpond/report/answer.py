"""Writes the final answer: straight from the question, or drawn from a report."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from innerpond.events import AnswerText, DebateCompleted, TurnFinished
from innerpond.model import NO_LIMITS, TIERS, Call, CallLimits, ModelError, Tier, ToolCall, estimate_tokens
from innerpond.prompting import calls, prompts
from innerpond.protocols.spec import ANSWER
from innerpond.report.answer_stream import AnswerStream, Continuation
from innerpond.report.citations import Citations
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext
from innerpond.text import json_validation

ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class _Outcome:
    """How the calls for an answer ended."""

    is_cut: bool
    tool_calls: tuple[ToolCall, ...] = ()
    endpoint: str = ""
    was_interrupted: bool = False  # and not cut at its limit


async def answer_directly(
    context: DebateContext, tier: Tier, default_tokens: int = calls.ANSWER_TOKENS
) -> DebateCompleted:
    call = calls.for_direct_answer(context.view(), tier, default_tokens)
    answer = await write_answer(context, call, NO_LIMITS)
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
    finished = context.transcript.concluded.get(ANSWER)
    if finished:  # just before an interruption
        context.record(AnswerText(finished.text))
        return finished

    turn = context.open_turn(wanted.role, ANSWER, context.transcript.rounds)
    affordable = first_affordable(context, _shorter_then_cheaper(wanted, limits))
    call = replace(affordable.value, turn=turn.id)
    try:
        if call.response_format:
            # JSON is sent as it was checked, since dropping a citation from it could break its schema.
            stream = AnswerStream(context)
            outcome = await _write_checked(context, call, affordable.limits, stream)
        else:
            stream = AnswerStream(context, citations, awaits_prose=wants_prose)
            outcome = await _write_streamed(context, call, affordable.limits, stream)
            if stream.awaits_prose:
                # A broken model, or a terse one. Its reply stands unless another does better.
                second = AnswerStream(context, citations, awaits_prose=True)
                elsewhere = replace(call, avoid=frozenset({outcome.endpoint}))
                with suppress(ModelError):
                    second_outcome = await _write_streamed(context, elsewhere, affordable.limits, second)
                    if not second.awaits_prose:
                        stream, outcome = second, second_outcome
    except ModelError as error:
        if error.code == "rejected" and call.response_format:
            raise ModelError(str(error), "invalid_response_format") from error
        if error.code == "rejected" and call.tools:
            raise ModelError(str(error), "invalid_tools") from error
        raise

    context.confirm_foreseen()
    if outcome.is_cut and not outcome.was_interrupted and call.max_tokens < wanted.max_tokens:
        context.degrade("The answer was cut short to stay within the cost cap.")
    text = stream.close()
    is_cut = stream.finish_reason(outcome.is_cut) == "length"
    finished = TurnFinished(turn, text, is_cut=is_cut, tool_calls=outcome.tool_calls)
    context.record(finished)
    return finished


def _shorter_then_cheaper(call: Call, limits: CallLimits) -> Iterator[Option[Call]]:
    least_tokens = calls.shortest(call).max_tokens
    lengths = [call.max_tokens]
    while lengths[-1] > least_tokens:
        lengths.append(max(lengths[-1] // 2, least_tokens))
    for tier in reversed(TIERS[: TIERS.index(limits.most_tier) + 1]):
        for max_tokens in lengths:
            shorter = replace(call, max_tokens=max_tokens)
            yield Option(shorter, [shorter], replace(limits, most_tier=tier), keeps_tier=True)


async def _write_checked(
    context: DebateContext, first: Call, limits: CallLimits, stream: AnswerStream
) -> _Outcome:
    """An answer in the caller's format is checked before it is sent, and asked for again if it is wrong."""
    form = first.response_format or {}
    call = replace(first, restartable=True)
    for _ in range(ATTEMPTS):
        reply = await context.call(call, limits)
        text = json_validation.unfenced(reply.text)
        is_cut = reply.finish == "length" and not any(stop in text for stop in context.request.stop)
        fault = ""
        if not (is_cut or reply.tool_calls):
            fault = await json_validation.fault_in(text, form, context.request.stop)
        if not fault:
            stream.write(text)
            return _Outcome(is_cut, reply.tool_calls)
        messages = first.messages + prompts.correction(reply.text, fault, form)
        call = replace(call, messages=messages, avoid=call.avoid | {reply.endpoint})
    raise ModelError(f"no answer followed `response_format`: {fault}.", "invalid_answer")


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
