"""Has the small tier summarise the oldest turns when the transcript outgrows a context window."""

from collections.abc import Sequence

from innerpond.events import TurnFinished, TurnLost
from innerpond.model import Call, CallLimits, ModelError
from innerpond.prompting import prompts
from innerpond.prompting.context_window import room, room_in, size, visible
from innerpond.protocols.spec import SUMMARY
from innerpond.quoting.check import QuoteCheck
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView

RECORDER = "recorder"
_MOST_TOKENS = 300
_LEAST_TOKENS = 32
_LEAST_TURNS = 2


async def make_room(context: DebateContext, call: Call, limits: CallLimits, tokens_to_come: int = 0) -> None:
    """Summarises until the whole transcript fits into this call.

    With `tokens_to_come`, it summarises at most once, since those turns may have finished meanwhile.
    """
    view = context.view()
    tokens = room_in(view, call)
    max_tokens = min(_MOST_TOKENS, tokens // 3)
    if max_tokens < _LEAST_TOKENS:
        return
    while size(visible(view)) + tokens_to_come > tokens and len(visible(view)) >= _LEAST_TURNS:
        turns = _turns_to_summarise(view, tokens, max_tokens)
        has_summary = await _summarise(context, turns, max_tokens, limits)
        if tokens_to_come or not has_summary:
            return
        view = context.view()


def _turns_to_summarise(view: DebateView, tokens: int, max_tokens: int) -> list[TurnFinished]:
    """Cuts deep, since every summary resets the cached prefix; but only what the small tier can read."""
    turns = visible(view)
    readable = room(view.without_documents(), "small", prompts.summary_task(max_tokens), max_tokens)
    count = _LEAST_TURNS
    while (
        count < len(turns) - 1 and size(turns[count:]) > tokens // 3 and size(turns[: count + 1]) <= readable
    ):
        count += 1
    return turns[:count]


async def _summarise(
    context: DebateContext, turns: Sequence[TurnFinished], max_tokens: int, limits: CallLimits
) -> bool:
    turn = context.open_turn(RECORDER, SUMMARY, context.transcript.rounds)
    request = context.view().without_documents().request
    messages = prompts.messages(request, turns, prompts.summary_task(max_tokens))
    call = Call(
        turn=turn.id,
        role=RECORDER,
        messages=messages,
        tier="small",
        max_tokens=max_tokens,
        temperature=0.2,
        is_routine=True,
        is_one_off=True,
    )
    try:
        reply = await context.call(call, limits)
    except ModelError as error:
        context.record(TurnLost(turn, str(error)))
        return False
    context.note_if_cut(turn, reply)
    covers = sum(finished.covers or 1 for finished in turns)
    context.record(TurnFinished(turn, QuoteCheck.of(context).checked(reply.text.strip()), covers=covers))
    return True
