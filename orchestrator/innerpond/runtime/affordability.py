"""Whether calls fit the money and the context windows, and what to do when they do not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, TypeVar

from innerpond.model import NO_LIMITS, Call, CallLimits, Model, prompt_tokens, tool_tokens
from innerpond.runtime.context import DebateContext

T = TypeVar("T")


@dataclass(frozen=True)
class Option(Generic[T]):
    """One way to do a piece of work, in a list that runs from the wanted way to the least."""

    value: T
    calls: Sequence[Call]  # that must all be possible
    limits: CallLimits = NO_LIMITS
    note: str = ""  # for `degraded`, if the options before this one did not fit and the work gets done
    keeps_tier: bool = False  # must be affordable where the router would send it, not just somewhere


def first_affordable(context: DebateContext, options: Iterable[Option[T]]) -> Option[T]:
    """The first option that fits the money and a context window, or else the last one."""
    for option in options:
        if option.note:
            context.pending_notes.append(option.note)
        if not has_room(context.model, option.calls):
            continue
        if _has_money_for(context, option):
            break
        context.was_limited_by_cap = True
    return option


def has_room(model: Model, calls: Iterable[Call]) -> bool:
    window = model.context_window()
    return all(
        prompt_tokens(call.messages) + tool_tokens(call.tools) + call.max_tokens <= window for call in calls
    )


def least_usd(model: Model, calls: Iterable[Call]) -> Decimal:
    """What must be left for these calls to be made, each on its cheapest endpoint."""
    return sum(map(model.least_usd, calls), Decimal(0))


def spendable_usd(model: Model, limits: CallLimits) -> Decimal:
    return max(model.usd_left - limits.keep_usd, Decimal(0))


def _has_money_for(context: DebateContext, option: Option[T]) -> bool:
    if least_usd(context.model, option.calls) > spendable_usd(context.model, option.limits):
        return False
    if option.keeps_tier:
        quotes = [context.quote(call, option.limits) for call in option.calls]
        return sum(quote.most_usd for quote in quotes if quote) <= context.model.usd_left
    return True
