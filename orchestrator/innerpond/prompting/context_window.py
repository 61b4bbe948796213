"""Which turns a prompt quotes, and whether they fit the model's context window."""

from collections.abc import Sequence

from innerpond.events import TurnFinished
from innerpond.model import Call, Tier, estimate_tokens, prompt_tokens
from innerpond.panels.schema import Panel
from innerpond.prompting import prompts
from innerpond.runtime.view import DebateView

TURNS_OMITTED = "Some early turns were left out of later prompts, for want of room or money."
_QUOTE_TOKENS = 8  # a turn's label and line breaks


def visible(view: DebateView) -> list[TurnFinished]:
    """The latest summary, then the turns that it does not cover."""
    if view.summary is None:
        return list(view.spoken)
    return [view.summary, *view.spoken[view.summary.covers :]]


def visible_to(view: DebateView, panel: Panel, name: str, hears: Sequence[str] | None) -> list[TurnFinished]:
    """A role that hears only some others gets no summary, which would tell it what the rest said."""
    if hears is None:
        return visible(view)
    roles = {name, *hears, *panel.with_duty("brief")}
    return [finished for finished in view.spoken if finished.turn.role in roles]


def room(view: DebateView, tier: Tier, task: str, max_tokens: int) -> int:
    """Tokens left for the turns. A question too long for the tier is sized for the roomiest model."""
    taken = prompt_tokens(prompts.messages(view.request, [], task)) + max_tokens + _QUOTE_TOKENS
    if taken < view.context_windows[tier]:
        return view.context_windows[tier] - taken
    return view.largest_window - taken


def room_in(view: DebateView, call: Call) -> int:
    task = call.messages[-1].parts[-1]
    return room(view, call.tier, task, call.max_tokens)


def size(turns: Sequence[TurnFinished]) -> int:
    return sum(estimate_tokens(finished.text) + _QUOTE_TOKENS for finished in turns)


def fits_whole(view: DebateView, call: Call) -> bool:
    return size(visible(view)) <= room_in(view, call)


def newest_that_fit(turns: list[TurnFinished], tokens: int) -> list[TurnFinished]:
    """The last resort, when summarising failed or was not enough."""
    while turns and size(turns) > tokens:
        turns = turns[1:]
    return turns


def quoted_turns(call: Call) -> int:
    return max(0, len(call.messages[1].parts) - 3)  # all but the question, a heading and the task


def omits_turns(view: DebateView, panel: Panel, call: Call) -> bool:
    """Whether a role's call lacks turns that the role should have seen."""
    return quoted_turns(call) < len(visible_to(view, panel, call.role, panel.roles[call.role].hears))
