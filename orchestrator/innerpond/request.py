"""What the user asked, in the user's own words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from innerpond.model import Effort, ToolCall, Tools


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
class Attachment:
    """A file that came with the conversation. Its text is stored apart from the debate."""

    id: str
    name: str


@dataclass(frozen=True, slots=True)
class Request:
    """A question, with the conversation around it and the caller's settings for the answer."""

    question: str
    system: str = ""
    history: tuple[Earlier, ...] = ()
    since: tuple[Earlier, ...] = ()  # after the question: tool calls and results, or a reply to continue
    tools: Tools | None = None
    recalled: tuple[Recalled, ...] = ()
    # These govern the final answer only.
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    response_format: Mapping[str, Any] | None = None
    temperature: float | None = None
    # Not in the repr, whose digest is stored with idempotency keys. `later_settings` stands in for them.
    sampling: Mapping[str, Any] = field(default_factory=dict, repr=False)
    effort: Effort | None = field(default=None, repr=False)
    files: tuple[Attachment, ...] = field(default=(), repr=False)
    documents: str = field(default="", repr=False)  # the files, fenced, once a debate reads them whole

    @property
    def later_settings(self) -> list[tuple[str, Any]]:
        """Those that are set and that the repr leaves out."""
        settings = sorted(self.sampling.items())
        if self.effort:
            settings.append(("effort", self.effort))
        if self.files:
            settings.append(("files", self.files))
        return settings

    @property
    def brings_tool_results(self) -> bool:
        return bool(self.since) and self.since[-1].role == "tool"

    @property
    def begun_reply(self) -> str:
        """The text to continue, if the conversation ends with the assistant's own."""
        if self.since and self.since[-1].role == "assistant":
            return self.since[-1].text
        return ""
