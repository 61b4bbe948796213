"""Which turns a prompt quotes, and whether they fit the model's context window."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from innerpond.events import TurnFinished
from innerpond.model import Call, Tier, estimate_tokens, prompt_tokens, tool_tokens
from innerpond.panels.schema import Panel, Role
from innerpond.prompting import prompts
from innerpond.prompting.speakers import is_draft
from innerpond.runtime.view import DebateView

TURNS_OMITTED = "Some early turns were left out of later prompts, for want of room or money."
_QUOTE_TOKENS = 8  # a turn's label and line breaks


def visible(view: DebateView) -> list[TurnFinished]:
    """The latest summary, then the turns that it does not cover."""
    if view.summary is None:
        return list(view.spoken)
    return [view.summary, *view.spoken[view.summary.covers :]]


def visible_to(view: DebateView, panel: Panel, name: str, hears: Sequence[str] | None) -> list[TurnFinished]:
    """The turns that a role may read. If it `hears` only some, it gets no summary, which tells all."""
    turns = visible(view)
    if hears is not None:
        roles = {name, *hears, *panel.with_duty("brief")}
        turns = [finished for finished in view.spoken if finished.turn.role in roles]
    readers = panel.protocol.draft_readers
    if readers is None or (name in panel.roles and panel.roles[name].duty in readers):
        return turns
    return [finished for finished in turns if not is_draft(panel, finished)]


def room(view: DebateView, tier: Tier, task: str, max_tokens: int) -> int:
    """Tokens left for the turns. A question too long for the tier is sized for the roomiest model."""
    taken = prompt_tokens(prompts.messages(view.request, [], task)) + max_tokens + _QUOTE_TOKENS
    taken += tool_tokens(view.request.tools)
    if taken < view.context_windows[tier]:
        return view.context_windows[tier] - taken
    return view.largest_window - taken


def room_in(view: DebateView, call: Call) -> int:
    task = next(message for message in reversed(call.messages) if message.role == "user").parts[-1]
    return room(view, call.tier, task, call.max_tokens)


def size(turns: Sequence[TurnFinished]) -> int:
    return sum(estimate_tokens(finished.text) + _QUOTE_TOKENS for finished in turns)


def fits_whole(view: DebateView, call: Call) -> bool:
    return size(visible(view)) <= room_in(view, call)


def shuffled(turns: Sequence[TurnFinished], reader: str) -> list[TurnFinished]:
    """Shuffles the turns of each step. The order differs by reader, but survives a resumption."""

    def place(finished: TurnFinished) -> tuple[int, bytes]:
        return finished.turn.step, hashlib.sha256(f"{reader} {finished.text}".encode()).digest()

    return sorted(turns, key=place)


def that_fit(
    view: DebateView, panel: Panel, name: str, role: Role, task: str, max_tokens: int
) -> list[TurnFinished]:
    """The newest turns that fit the role's window. Some are left out only if summarising fell short."""
    turns = visible_to(view, panel, name, role.hears)
    tokens = room(view, role.tier, task, max_tokens)
    if view.summary and role.duty == "report" and panel.style == "answer":
        whole = visible_to(replace(view, summary=None), panel, name, role.hears)
        if size(whole) <= tokens:  # the summary was for a smaller window, and has lost the draft
            return whole
    while turns and size(turns) > tokens:
        turns = turns[1:]
    return turns


def quoted_turns(call: Call) -> int:
    return max(0, len(call.messages[1].parts) - 3)  # all but the question, a heading and the task


def omits_turns(view: DebateView, panel: Panel, call: Call) -> bool:
    """Whether a role's call lacks turns that the role should have seen."""
    return quoted_turns(call) < len(visible_to(view, panel, call.role, panel.roles[call.role].hears))
