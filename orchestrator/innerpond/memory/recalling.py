"""Puts recalled memories before the panel."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from innerpond.memory.records import Memory
from innerpond.model import estimate_tokens
from innerpond.prompting import calls
from innerpond.request import Recalled
from innerpond.runtime.affordability import Option, first_affordable
from innerpond.runtime.context import DebateContext

_QUOTE_TOKENS = 14  # a label, a date and quotation marks
_HEADING_TOKENS = 30
_NEVER_CUT_TOKENS = 120


def within_budget(context: DebateContext, best_first: Sequence[Memory], tokens: int) -> tuple[Recalled, ...]:
    """Labels as many memories as fit the tokens and still leave room and money for an answer."""
    affordable = first_affordable(context, _ever_fewer(context, _within_tokens(best_first, tokens)))
    context.confirm_pending_notes()
    return affordable.value


def _within_tokens(best_first: Sequence[Memory], tokens: int) -> list[Memory]:
    chosen: dict[str, Memory] = {}
    tokens -= _HEADING_TOKENS
    for memory in best_first:
        text = memory.text
        # One long note may not crowd out the rest.
        while estimate_tokens(text) > max(tokens * 2 // 3, _NEVER_CUT_TOKENS):
            text = text[: len(text) * 4 // 5] + "…"
        size = estimate_tokens(text) + _QUOTE_TOKENS
        if text not in chosen and size <= tokens:
            chosen[text] = replace(memory, text=text)
            tokens -= size
    return list(chosen.values())


def _ever_fewer(context: DebateContext, memories: Sequence[Memory]) -> Iterator[Option[tuple[Recalled, ...]]]:
    panel = context.transcript.panel
    note = ""
    for count in range(len(memories), -1, -1):
        recalled = _labelled(memories[:count])
        view = replace(context.view(), request=replace(context.request, recalled=recalled))
        yield Option(recalled, calls.least_calls(view, panel), note=note)
        note = "Some memories were left out, for want of room or money."


def _labelled(memories: Sequence[Memory]) -> tuple[Recalled, ...]:
    """The whole panel's come first, so that the labels which everyone sees have no gaps."""
    ordered = sorted(memories, key=lambda memory: bool(memory.role))
    return tuple(
        Recalled(
            label=f"M{number}",
            id=memory.id,
            text=" ".join(memory.text.split()),
            date=f"{datetime.fromtimestamp(memory.created_at, UTC):%Y-%m-%d}",
            role=memory.role,
        )
        for number, memory in enumerate(ordered, 1)
    )
