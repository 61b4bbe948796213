"""What the user asked, in the user's own words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from innerpond.model import ToolCall, Tools


@dataclass(frozen=True, slots=True)
class Earlier:
    """One message of the conversation around the question."""

    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""

    @property
    def as_prose(self) -> str:
        calls = [f"(Called {call.name} with {call.arguments})" for call in self.tool_calls]
        return " ".join([self.text, *calls]).strip()


@dataclass(frozen=True, slots=True)
class Recalled:
    """A memory, as a debate is shown it."""

    label: str  # by which it is cited
    id: str
    text: str
    date: str
    role: str = ""  # the only role that sees it; empty if all do


@dataclass(frozen=True, slots=True)
class Request:
    """A question, with the conversation around it and the caller's settings for the answer."""

    question: str
    system: str = ""
    history: tuple[Earlier, ...] = ()
    since: tuple[Earlier, ...] = ()  # tool calls and their results, after the question
    tools: Tools | None = None
    recalled: tuple[Recalled, ...] = ()
    # These govern the final answer only.
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    response_format: Mapping[str, Any] | None = None
    temperature: float | None = None
