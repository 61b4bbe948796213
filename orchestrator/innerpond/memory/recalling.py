"""Puts recalled memories before the panel."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from innerpond.memory.records import Memory
from innerpond.model import estimate_tokens
from innerpond.prompting import calls
from innerpond.prompting.review.listing import as_seen_by
from innerpond.request import Recalled
from innerpond.runtime.context import DebateContext

_QUOTE_TOKENS = 14  # a label, a date and quotation marks
_HEADING_TOKENS = 30


def within_budget(context: DebateContext, best_first: Sequence[Memory], tokens: int) -> tuple[Recalled, ...]:
    """As many as fit the budget, and leave room and money for an answer."""
    chosen: dict[str, Memory] = {}
    tokens -= _HEADING_TOKENS
    for memory in best_first:
        # One long note may not crowd out the rest.
        text = memory.text
        while estimate_tokens(text) > max(tokens * 2 // 3, 120):
            text = text[: len(text) * 4 // 5] + "…"
        if text not in chosen and (size := estimate_tokens(text) + _QUOTE_TOKENS) <= tokens:
            chosen[text], tokens = replace(memory, text=text), tokens - size
    memories, panel = list(chosen.values()), context.transcript.panel
    while memories:
        trial = replace(
            context, request=replace(as_seen_by(panel, context.request), recalled=_labelled(memories))
        )
        fits = all(map(trial.can_make, calls.least_calls(trial, panel)))
        if fits and calls.least_usd(trial, panel)[0] <= context.model.usd_left:
            break
        context.degrade("Some memories were left out, for want of room or money.")
        memories.pop()
    return _labelled(memories)


def _labelled(memories: Sequence[Memory]) -> tuple[Recalled, ...]:
    return tuple(
        Recalled(
            f"M{n}",
            m.id,
            " ".join(m.text.split()),
            f"{datetime.fromtimestamp(m.created_at, UTC):%Y-%m-%d}",
            m.role,
        )
        for n, m in enumerate(sorted(memories, key=lambda memory: bool(memory.role)), 1)
    )
