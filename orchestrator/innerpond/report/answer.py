"""Text that goes to the user as the final answer, and so can be continued but never restarted."""

from dataclasses import replace

from innerpond.events import AnswerText, TurnFinished
from innerpond.model import TIERS, Call, Finish, ModelError, ToolCall, estimate_tokens
from innerpond.prompting import calls, prompts
from innerpond.report.citations import Citations
from innerpond.runtime.context import DebateContext
from innerpond.text import json_validation

ATTEMPTS = 3
_LEAST_REPEAT = 10  # characters; fewer may match by chance


class AnswerStream:
    """Sends the answer, up to the first of the user's stop sequences."""

    def __init__(self, context: DebateContext, citations: Citations | None = None) -> None:
        self.sent = ""
        self._citations = citations
        self._context, self._stop = context, context.request.stop
        self._held = ""
        self._stopped = False

    def write(self, text: str) -> None:
        if self._stopped:
            return
        self._held += text
        ready = len(self._held)
        if self._citations:
            self._held = self._citations.check(self._held)
            ready = len(self._citations.so_far(self._held))
        found = [at for stop in self._stop if (at := self._held.find(stop)) >= 0]
        self._stopped = bool(found)
        # A stop sequence may be split across chunks.
        self._send(min(found, default=ready - max(map(len, self._stop), default=1) + 1))

    def close(self) -> str:
        if not self._stopped:
            self._send(len(self._held))
        return self.sent

    @property
    def written(self) -> str:
        return self.sent + self._held

    def finish(self, upstream: Finish) -> Finish:
        return "stop" if self._stopped else upstream

    def _send(self, length: int) -> None:
        if length > 0:
            text, self._held = self._held[:length], self._held[length:]
            self.sent += text
            self._context.record(AnswerText(text))


async def write_answer(
    context: DebateContext, wanted: Call, citations: Citations | None = None
) -> TurnFinished:
    if said := context.transcript.concluded.get("answer"):  # just before an interruption
        context.record(AnswerText(said.text))
        return said
    turn = context.open_turn(wanted.role, "answer", context.transcript.rounds)
    call = replace(_affordable(context, wanted), turn=turn.id)
    # JSON is sent as it was checked, since dropping a citation from it could break its schema.
    answer_stream = AnswerStream(context, None if call.response_format else citations)
    try:
        finish, tool_calls = await (_whole if call.response_format else _streamed)(
            context, call, answer_stream
        )
    except ModelError as error:
        if error.code == "rejected" and (call.response_format or call.tools):
            raise ModelError(
                str(error), "invalid_response_format" if call.response_format else "invalid_tools"
            ) from error
        raise
    if finish == "length" and call.max_tokens < wanted.max_tokens:
        context.degrade("The answer was cut short to stay within the cost cap.")
    said = TurnFinished(
        turn, answer_stream.close(), is_cut=answer_stream.finish(finish) == "length", tool_calls=tool_calls
    )
    context.record(said)
    return said


async def _whole(
    context: DebateContext, first: Call, answer_stream: AnswerStream
) -> tuple[Finish, tuple[ToolCall, ...]]:
    """An answer in the caller's format is checked before it is sent, and asked for again if it is wrong."""
    form = first.response_format or {}
    call = first = replace(first, restartable=True)
    for _ in range(ATTEMPTS):
        reply = await context.call(call)
        text = json_validation.unfenced(reply.text)
        is_final = reply.finish == "length" or reply.tool_calls
        if is_final or not (fault := json_validation.fault_in(text, form)):
            answer_stream.write(text)
            return reply.finish, reply.tool_calls
        more = prompts.correction(reply.text, fault, form)
        call = replace(first, messages=first.messages + more, avoid=call.avoid | {reply.endpoint})
    raise ModelError(f"no answer followed `response_format`: {fault}.", "invalid_answer")


async def _streamed(
    context: DebateContext, first: Call, answer_stream: AnswerStream
) -> tuple[Finish, tuple[ToolCall, ...]]:
    call = first
    for _ in range(ATTEMPTS):
        continuation = _Continuation(answer_stream)
        try:
            reply = await context.call(call, continuation.write)
        except ModelError as error:
            if not answer_stream.written:
                raise
            context.degrade(f"The answer was interrupted: {error}")
            left = first.max_tokens - estimate_tokens(answer_stream.written)
            if error.code != "cut" or left < 1:
                break
            more = first.messages + prompts.continuation(answer_stream.written)
            call = replace(first, messages=more, max_tokens=left, avoid=call.avoid | {error.endpoint})
        else:
            continuation.close()
            return reply.finish, reply.tool_calls
    return "length", ()


def _affordable(context: DebateContext, call: Call) -> Call:
    """Gives up length before tier, and lowers the floor's allowance to the tier that it settles on."""
    least = calls.shortest(call)
    lengths = sorted(
        {max(call.max_tokens >> halvings, least.max_tokens) for halvings in range(12)}, reverse=True
    )
    for tier in reversed(TIERS[: TIERS.index(context.allowance.most_tier) + 1]):
        context.allowance = replace(context.allowance, most_tier=tier)
        for max_tokens in lengths:
            shorter = replace(call, max_tokens=max_tokens)
            quote = context.model.quote(context.allowed(shorter))
            if quote is None or (quote.most_usd <= context.model.usd_left and context.can_make(shorter)):
                return shorter
            context.was_limited_by_cap = True
    return least


class _Continuation:
    """Drops the repeat when a model that was asked to go on backs up, or starts again."""

    def __init__(self, answer_stream: AnswerStream) -> None:
        self._answer_stream = answer_stream
        self._before = answer_stream.written
        self._opening: str | None = "" if answer_stream.written else None

    def write(self, text: str) -> None:
        if self._opening is None:
            self._answer_stream.write(text)
            return
        self._opening += text
        if self._opening not in self._before:
            self.close()

    def close(self) -> None:
        opening, before, self._opening = self._opening or "", self._before, None
        sizes = range(min(len(opening), len(before)), 0, -1)
        overlap = next(
            (n for n in sizes if before.endswith(opening[:n]) and n >= min(_LEAST_REPEAT, len(before))), 0
        )
        again = next((n for n in sizes if before.startswith(opening[:n])), 0)
        if not overlap and again >= _LEAST_REPEAT:  # it started again, and then chose other words
            rest = opening[opening.rfind(" ", 0, again) + 1 or again :]
            self._answer_stream.write(f"… {rest}" if again < len(opening) else "")
        else:
            self._answer_stream.write(opening[overlap:])
