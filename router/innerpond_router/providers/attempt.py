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


def _ignore(*_: object) -> None:
    pass


@dataclass(eq=False)
class Attempt:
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
    due_in_s: float = 0.0
    sent_at: float | None = None
    first_token_at: float | None = None
    heard_at: float = 0.0
    thought_apart: bool = False

    def __post_init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._generated: list[str] = []
        self._said: list[str] = []
        self._said_length = 0
        self._overran = False
        self._tools: dict[object, list[str]] = {}  # the id, name and arguments of each call
        self._told = 0  # pieces of what was said that `on_text` has had

    @property
    def text(self) -> str:
        return "".join(self._said)

    @property
    def is_exact(self) -> bool:
        """Usage seen before the end is only a running count."""
        usage = self.usage
        if usage is None or self.finish is None:
            return False
        return usage.prompt_tokens > 0 and (
            usage.completion_tokens > 0 or not self._generated
        )  # proxies send zeros

    @property
    def is_starved(self) -> bool:
        """Whether thinking, seen or unseen, used up all of its tokens."""
        thought = self.thought_apart or self.filter.thought or not self._generated
        return self.finish == "length" and not (self._said or self._tools) and thought

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        calls = self._tools.values() if self.call.tools else ()
        return tuple(
            ToolCall(id or f"call_{uuid.uuid4().hex[:24]}", name, text or "{}")
            for id, name, text in calls
            if name
        )

    def add_tool_call(self, index: object, id: str, name: str, arguments: str) -> None:
        """A piece of one. Some servers number all their calls 0, and then a new id begins the next."""
        self._hear(name + arguments)
        if id and self._tools.get(index, [id])[0] not in (id, ""):
            self._tools[object()] = self._tools.pop(index)
        known = self._tools.get(index, ["", "", ""])
        self._tools[index] = [known[0] or id, known[1] or name, known[2] + arguments]

    def add_thinking(self, text: str) -> None:
        self.thought_apart = True
        self.filter.expect_lone_close = False
        self._hear(text)

    def add_text(self, text: str) -> None:
        self._hear(text)
        knew = self.filter.saw_lone_close
        text = self.filter.feed(text)
        if self.filter.saw_lone_close and self._said and not knew:
            self._said, self._said_length, self._overran, self._told = [], 0, False, 0
            self.on_restart()
        self._say(text)

    def tell(self) -> None:
        """Passes on what was said since the last time, as one piece."""
        if text := "".join(self._said[self._told :]):
            self._told = len(self._said)
            self.on_text(text)

    def end(self) -> None:
        """Raises `Fault` unless the reply is whole and says something."""
        if self.fault:
            raise self.fault
        if self.finish is None:
            raise Fault("cut", "the reply ended before it was finished")
        self._say(self.filter.flush(self.finish == "length"))
        self.tell()
        self.finish = "length" if self._overran else self.finish
        # The user's stop sequence may match at once, and that is no fault of the endpoint's.
        if not (self.text.strip() or self.tool_calls) and not (self.call.stop and self.finish == "stop"):
            raise Fault(
                "empty",
                "it used all its tokens on thinking" if self.finish == "length" else "its reply was empty",
            )

    def best_usage(self) -> Usage:
        """The provider's count or, for a call that was cut, an estimate."""
        if self.usage and self.is_exact:
            return self.usage
        if self.billed != "yes":
            return Usage()
        known = (
            self.usage
            if self.usage and self.usage.prompt_tokens
            else Usage(prompt_tokens(self.call.messages))
        )
        heard = max(len(self._generated), estimate_tokens("".join(self._generated)) - 1)
        if self.endpoint.preset.bills_cancelled and self.finish is None:
            heard = max(heard, self.call.max_tokens)
        most = self.call.max_tokens + self.thinking_tokens
        return replace(known, completion_tokens=max(known.completion_tokens, min(heard, most)))

    def _hear(self, text: str) -> None:
        self.heard_at = self._now()
        self._generated.append(text)
        if self.first_token_at is None:
            self.first_token_at, self.billed = self.heard_at, "yes"
            self.on_first_token(self)

    def _say(self, text: str) -> None:
        # Room for thinking is not room for a longer reply. Both counts are below the true one.
        least_tokens = max(len(self._said), self._said_length // 8)
        self._overran |= bool(text and self.thinking_tokens and least_tokens >= self.call.max_tokens)
        if text and not self._overran:
            self._said.append(text)
            self._said_length += len(text)


class Transport(Protocol):
    async def send(self, attempt: Attempt) -> None:
        """Makes the call and fills in the attempt, calling its `tell` as text comes. Raises `Fault`."""
