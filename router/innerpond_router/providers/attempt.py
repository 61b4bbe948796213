"""One try at one endpoint. Filled in as the reply arrives, so that a cut call can still be charged."""

import asyncio
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal, Protocol

from innerpond.model import Call, Finish, ToolCall, Usage, estimate_tokens, prompt_tokens
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.faults import Fault
from innerpond_router.providers.thinking import ThinkingFilter

_MOST_CHARS_PER_TOKEN = 8


def _ignore(*_: object) -> None:
    pass


@dataclass(slots=True)
class _PartialToolCall:
    """Collects a tool call that arrives in pieces."""

    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass(eq=False)
class Attempt:
    """Carries one request to a transport, and collects the reply, its timing and its usage."""

    endpoint: Endpoint
    call: Call
    thinking_tokens: int = 0  # allowed on top of the call's own cap
    omits: frozenset[str] = frozenset()  # request fields that the endpoint refuses
    cache_parts: int = 0  # how many parts of the last message to ask the provider to cache
    filter: ThinkingFilter = field(default_factory=ThinkingFilter)
    affinity: SessionAffinity = field(default_factory=SessionAffinity)
    on_first_token: Callable[["Attempt"], None] = _ignore
    on_text: Callable[[str], None] = _ignore
    on_restart: Callable[[], None] = _ignore

    billed: Literal["no", "maybe", "yes"] = "no"
    usage: Usage | None = None
    cost_usd: Decimal | None = None  # where the provider states it
    finish: Finish | None = None
    fault: Fault | None = None  # found in mid-stream, and raised once the usage after it is read
    due_in_s: float = 0.0  # its priority, for an engine that takes one
    sent_at: float | None = None
    first_token_at: float | None = None
    heard_at: float = 0.0  # when the latest token came
    thought_apart: bool = False  # thinking came in a field of its own

    def __post_init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._generated: list[str] = []  # every piece received: text, thinking and tool calls
        self._visible: list[str] = []  # the pieces of the reply's text
        self._visible_chars = 0
        self._delivered = 0  # how many visible pieces `on_text` has had
        self._overran = False  # the text went past the call's own limit, and the rest was dropped
        self._tools: dict[object, _PartialToolCall] = {}

    @property
    def text(self) -> str:
        return "".join(self._visible)

    @property
    def is_exact(self) -> bool:
        """Whether `usage` is the provider's final count. Before the end it is only a running one."""
        if self.usage is None or self.finish is None:
            return False
        # Some proxies send zeros in place of a count.
        has_completion_count = self.usage.completion_tokens > 0 or not self._generated
        return self.usage.prompt_tokens > 0 and has_completion_count

    @property
    def is_starved(self) -> bool:
        """Whether thinking, seen or unseen, used up all of its tokens."""
        if self.finish != "length" or self._visible or self._tools:
            return False
        return self.thought_apart or self.filter.thought or not self._generated

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        if not self.call.tools:
            return ()
        calls = []
        for partial in self._tools.values():
            if partial.name:
                call_id = partial.id or f"call_{uuid.uuid4().hex[:24]}"
                calls.append(ToolCall(id=call_id, name=partial.name, arguments=partial.arguments or "{}"))
        return tuple(calls)

    def add_tool_call(self, index: object, id: str, name: str, arguments: str) -> None:
        """Takes one piece of a tool call."""
        self._receive(name + arguments)
        partial = self._tools.get(index)
        if partial and partial.id and id and id != partial.id:
            # Some servers number all their calls 0, and then a new id begins the next. The finished call
            # moves to a key that no index can equal.
            self._tools[object()] = self._tools.pop(index)
        partial = self._tools.setdefault(index, _PartialToolCall())
        partial.id = partial.id or id
        partial.name = partial.name or name
        partial.arguments += arguments

    def add_thinking(self, text: str) -> None:
        self.thought_apart = True
        self.filter.expect_lone_close = False
        self._receive(text)

    def add_text(self, text: str) -> None:
        self._receive(text)
        had_seen_lone_close = self.filter.saw_lone_close
        visible = self.filter.feed(text)
        if self.filter.saw_lone_close and self._visible and not had_seen_lone_close:
            self._restart()  # what passed for the reply was thinking
        self._add_visible(visible)

    def tell(self) -> None:
        """Gives `on_text` the text that came since the last time, as one piece."""
        text = "".join(self._visible[self._delivered :])
        if text:
            self._delivered = len(self._visible)
            self.on_text(text)

    def end(self) -> None:
        """Raises `Fault` unless the reply is whole and has something in it."""
        if self.fault:
            raise self.fault
        if self.finish is None:
            raise Fault("cut", "the reply ended before it was finished")
        if self.usage and 0 < self.usage.reasoning_tokens < self.usage.completion_tokens:
            self.filter.expect_lone_close = False  # the provider counted part of it as reply
        self._add_visible(self.filter.flush(ran_out=self.finish == "length"))
        self.tell()
        if self._overran:
            self.finish = "length"

        if self.text.strip() or self.tool_calls:
            return
        if self.finish == "length":
            raise Fault("empty", "it used all its tokens on thinking")
        # The user's stop sequence may match at once, and that is no fault of the endpoint's.
        if not self.call.stop:
            raise Fault("empty", "its reply was empty")

    def best_usage(self) -> Usage:
        """The provider's count or, for a call that was cut, an estimate."""
        if self.usage and self.is_exact:
            return self.usage
        if self.billed != "yes":
            return Usage()
        if self.usage and self.usage.prompt_tokens:
            known = self.usage
        else:
            known = Usage(prompt_tokens=prompt_tokens(self.call.messages))
        completion_tokens = max(known.completion_tokens, self._estimate_completion_tokens())
        return replace(known, completion_tokens=completion_tokens)

    def _estimate_completion_tokens(self) -> int:
        tokens = max(len(self._generated), estimate_tokens("".join(self._generated)) - 1)
        if self.endpoint.preset.bills_cancelled and self.finish is None:
            tokens = max(tokens, self.call.max_tokens)
        return min(tokens, self.call.max_tokens + self.thinking_tokens)

    def _receive(self, text: str) -> None:
        self.heard_at = self._now()
        self._generated.append(text)
        if self.first_token_at is None:
            self.first_token_at = self.heard_at
            self.billed = "yes"
            self.on_first_token(self)

    def _add_visible(self, text: str) -> None:
        if not text or self._overran:
            return
        # Room for thinking is not room for a longer reply. Both counts are below the true one.
        if self.thinking_tokens:
            least_tokens = max(len(self._visible), self._visible_chars // _MOST_CHARS_PER_TOKEN)
            if least_tokens >= self.call.max_tokens:
                self._overran = True
                return
        self._visible.append(text)
        self._visible_chars += len(text)

    def _restart(self) -> None:
        self._visible = []
        self._visible_chars = 0
        self._delivered = 0
        self._overran = False
        self.on_restart()


class Transport(Protocol):
    """Whatever takes an attempt to its endpoint: HTTP, or a stand-in for it."""

    async def send(self, attempt: Attempt) -> None:
        """Makes the call and fills in the attempt, calling its `tell` as text comes. Raises `Fault`."""
