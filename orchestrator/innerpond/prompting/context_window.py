"""Keeps the transcript within the models' context windows."""

from collections.abc import Sequence

from innerpond.events import TurnFinished, TurnLost
from innerpond.model import Call, ModelError, Tier, estimate_tokens, prompt_tokens
from innerpond.prompting import prompts
from innerpond.runtime.context import DebateContext
from innerpond.transcript import Transcript

RECORDER = "recorder"
_SUMMARY_TOKENS = 300
_QUOTE_TOKENS = 8  # a turn's label and line breaks


def heard(transcript: Transcript) -> list[TurnFinished]:
    """The latest summary, then the turns that it does not cover."""
    summary = transcript.summary
    return [summary, *transcript.spoken[summary.covers :]] if summary else transcript.spoken


def room(context: DebateContext, tier: Tier, task: str, max_tokens: int) -> int:
    """Tokens left for the transcript. A question too long for the tier is sized for the roomiest model."""
    taken = prompt_tokens(prompts.messages(context.request, [], task)) + max_tokens + _QUOTE_TOKENS
    left = context.model.context_window(tier) - taken
    return left if left > 0 else context.model.context_window() - taken


def size(turns: Sequence[TurnFinished]) -> int:
    return sum(estimate_tokens(said.text) + _QUOTE_TOKENS for said in turns)


def heard_by(transcript: Transcript, name: str, hears: Sequence[str] | None) -> list[TurnFinished]:
    """A role that hears only some others gets no summary, which would tell it what the rest said."""
    if hears is None:
        return heard(transcript)
    return [
        said for said in transcript.spoken if said.turn.stage == "brief" or said.turn.role in (name, *hears)
    ]


def newest_that_fit(turns: list[TurnFinished], tokens: int) -> list[TurnFinished]:
    """The last resort, when summarising failed or was not enough."""
    while turns and size(turns) > tokens:
        turns = turns[1:]
    return turns


def quoted(call: Call) -> int:
    """How many turns its prompt holds."""
    return max(0, len(call.messages[1].parts) - 3)  # all but the question, a heading and the task


def note_omitted_turns(
    context: DebateContext, call: Call, hears: Sequence[str] | None, step: int = 1 << 30
) -> None:
    if quoted(call) < len(heard_by(context.transcript.before(step), call.role, hears)):
        context.degrade("Some early turns were left out of later prompts, for want of room or money.")


def fits(context: DebateContext, call: Call) -> bool:
    return size(heard(context.transcript)) <= _room_in(context, call)


def _room_in(context: DebateContext, call: Call) -> int:
    return room(context, call.tier, call.messages[-1].parts[-1], call.max_tokens)


async def make_room(context: DebateContext, call: Call, to_come: int = 0) -> None:
    """Summarises the oldest turns until the whole transcript fits into this call.

    With tokens `to_come`, it summarises at most once, since those turns may have finished meanwhile.
    """
    tokens = _room_in(context, call)
    max_tokens = min(_SUMMARY_TOKENS, tokens // 3)
    while max_tokens >= 32 and size(turns := heard(context.transcript)) + to_come > tokens:
        task = prompts.summary_task(max_tokens)
        # Cut deep, since every summary resets the cached prefix; but only what the small tier can read.
        count = next(n for n in range(len(turns) + 1) if size(turns[n:]) <= tokens // 3)
        count = min(count, max(2, len(turns) - 1))
        while count > 2 and size(turns[:count]) > room(context, "small", task, max_tokens):
            count -= 1
        if (
            len(turns) < 2
            or not await _summarise(context, turns[: max(2, count)], task, max_tokens)
            or to_come
        ):
            return


async def _summarise(
    context: DebateContext, turns: Sequence[TurnFinished], task: str, max_tokens: int
) -> bool:
    turn = context.open_turn(RECORDER, "summary", context.transcript.rounds)
    messages = prompts.messages(context.request, turns, task)
    try:
        reply = await context.call(Call(turn.id, RECORDER, messages, "small", max_tokens, temperature=0.2))
    except ModelError as error:
        context.record(TurnLost(turn, str(error)))
        return False
    covers = sum(said.covers or 1 for said in turns)
    context.record(TurnFinished(turn, reply.text.strip(), covers=covers))
    return True
