"""One try at one endpoint. Filled in as the reply arrives, so that a cut call can still be charged."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, Protocol

import orjson

from innerpond.model import Call, Effort, Finish, ToolCall, Usage, estimate_tokens, prompt_tokens
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.thinking_modes import ThinkingMode
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.faults import Fault
from innerpond_router.providers.options import Options
from innerpond_router.providers.rate_headers import Reading
from innerpond_router.providers.tally import Tally, TextCount
from innerpond_router.providers.thinking import ThinkingFilter
from innerpond_router.providers.tool_calls import ToolCallCollector
from innerpond_router.providers.written_tool_calls import WrittenToolCalls

_LONG_TOKEN_CHARS = 8
_FEW_PIECES = 5  # which say nothing of a stream's speed
_BEARABLE_LOSS = 0.25  # of a reply's tokens, to thinking that outgrew its room

# What came with a model's tool calls and must go back with their results, such as a thought signature.
ToolContext = Mapping[str, Any]


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class Thinking:
    """How much one attempt is to think."""

    effort: Effort | None = None  # None leaves it to the model
    mode: ThinkingMode | None = None  # how the effort is asked for, if it can be
    tokens: int = 0  # allowed on top of the call's own cap
    usual_tokens: float = 0
    can_grow: bool = False  # another attempt could be allowed more
    expects_lone_close: bool = False  # the chat template opens the block, so only `</think>` will come


@dataclass(eq=False)
class Attempt:
    """Carries one request to a transport, and collects the reply, its timing and its usage."""

    endpoint: Endpoint
    call: Call
    most_prompt_tokens: int  # that were reserved
    thinking: Thinking = field(default_factory=Thinking)
    options: Options = field(default_factory=Options)
    # The parts of the last message after which to read or write the cache. None leaves it to the provider.
    cache_marks: frozenset[int] | None = None
    schema_in_prompt: bool = False  # so that the prompt shares its cache with those that have no schema
    earlier_tool_contexts: Mapping[int, ToolContext] = field(default_factory=dict)  # by message index
    usual_tokens: float = 0  # of such a reply, with its thinking
    affinity: SessionAffinity = field(default_factory=SessionAffinity)
    on_first_token: Callable[["Attempt"], None] = _ignore
    on_text: Callable[[str], None] = _ignore
    on_restart: Callable[[], None] = _ignore
    on_rate_limits: Callable[[Sequence[Reading]], None] = _ignore

    # The rest is filled in as it is sent and answered.
    billed: Literal["no", "maybe", "yes"] = "no"
    cost_usd: Decimal | None = None  # where the provider states it
    price_tier: str = ""  # likewise
    finish: Finish | None = None
    odd_ending: str = ""  # a finish reason that may or may not mean a whole reply
    fault: Fault | None = None  # found in mid-stream, and raised once the usage after it is read
    tool_calls: tuple[ToolCall, ...] = ()  # once it has ended
    tool_context: dict[str, Any] = field(default_factory=dict)
    unapplied: list[str] = field(default_factory=list)  # the caller's settings that could not be sent
    due_in_s: float = 0.0  # its priority, for an engine that takes one
    sent_at: float | None = None
    first_token_at: float | None = None
    first_text_at: float | None = None
    heard_at: float = 0.0  # when the latest token came
    is_complete: bool = False  # usage came with or after its finish reason, so nothing more is due
    was_cut_off: bool = False  # by us, since the provider wrote past its limit
    came_whole: bool = False  # and not as a stream
    thought_apart: bool = False  # thinking came in a field of its own
    thinks_unseen: bool = False  # it has said that it is thinking, and will be silent until it is done

    def __post_init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        prompt = [part for message in self.call.messages for part in message.parts]
        is_raw = self.endpoint.preset.is_raw
        self.filter = ThinkingFilter(
            self.thinking.expects_lone_close, prompt, keeps_space=self.call.continues, is_raw=is_raw
        )
        self.tally = Tally(self.token_limit, self.most_prompt_tokens)
        self._generated = self.tally.read.pieces
        self._thoughts: list[str] = []
        self._visible = TextCount()  # the reply's text
        self._delivered = 0  # how many visible pieces `on_text` has had
        self._overran = False  # the text went past the call's own limit, and the rest was dropped
        self._tools = ToolCallCollector()
        self._written_tools: WrittenToolCalls | None = None
        if is_raw and self.call.tools and self.call.tools.choice != "none":
            self._written_tools = WrittenToolCalls(self.call.tools)

    @property
    def token_limit(self) -> int:
        """For the reply and its thinking together."""
        return self.call.max_tokens + self.thinking.tokens

    @property
    def text(self) -> str:
        return "".join(self._visible.pieces)

    @property
    def thoughts(self) -> str:
        return "".join(self._thoughts)

    @property
    def showed_thinking(self) -> bool:
        """Whether any thinking was streamed, in a field of its own or between tags."""
        return self.thought_apart or self.filter.thought

    @property
    def usage(self) -> Usage | None:
        """As the provider last reported it."""
        return self.tally.reported

    @property
    def is_exact(self) -> bool:
        """Whether `usage` is the provider's final count. Before the end it is only a running one."""
        if self.finish is None or self.was_cut_off or self.usage is None:
            return False
        is_at_limit_for_nothing = self.finish == "length" and not self.usage.completion_tokens
        return self.tally.is_believable and not is_at_limit_for_nothing

    @property
    def thinking_tokens(self) -> int:
        """The tokens that it spent on thinking, by the provider's count or else by an estimate."""
        usage = self.best_usage()
        if usage.reasoning_tokens or not self.showed_thinking:
            return usage.reasoning_tokens
        return max(0, usage.completion_tokens - estimate_tokens(self.text))

    @property
    def is_starved(self) -> bool:
        """Whether thinking, seen or unseen, used up the tokens that were meant for the reply."""
        if self.finish != "length" or self._overran:
            return False
        if self._visible.pieces or self._tools:
            return self.thinking_tokens > self.thinking.tokens + self.call.max_tokens * _BEARABLE_LOSS
        return self.showed_thinking or not self._generated

    @property
    def usual_seconds_left(self) -> float:
        """The time until the reply is of the usual length, at its speed so far. Negative after that."""
        pieces = len(self._generated)
        if self.first_token_at is None or pieces < _FEW_PIECES:
            return math.inf
        return (self.usual_tokens - pieces) * (self.heard_at - self.first_token_at) / (pieces - 1)

    def set_usage(self, usage: Usage) -> None:
        self.tally.report(usage)
        self.is_complete = self.finish is not None

    def add_tool_call(self, index: object, id: str, name: str, arguments: str) -> None:
        """Takes one piece of a tool call."""
        self._receive(name + arguments)
        self._tools.add(index, id, name, arguments)

    def add_thinking(self, text: str) -> None:
        """Empty text says that thinking has begun, and will not be shown."""
        self.thought_apart = True
        self.filter.expect_lone_close = False
        self._thoughts.append(text)
        self._receive(text)
        self.thinks_unseen = not text

    def add_text(self, text: str) -> None:
        self._receive(text)
        had_seen_lone_close = self.filter.saw_lone_close
        visible = self.filter.feed(text)
        if self.filter.saw_lone_close and self._visible.pieces and not had_seen_lone_close:
            self._restart()  # what passed for the reply was thinking
        if self._written_tools:
            visible = self._written_tools.feed(visible)
        self._add_visible(visible)

    def note_done(self) -> None:
        """The server says that the reply is over. Some never give a reason."""
        if self.finish is None and self._generated:
            is_at_limit = self.usage is not None and self.usage.completion_tokens >= self.token_limit
            self.finish = "length" if is_at_limit else "stop"

    def must_hang_up(self) -> bool:
        """True once the provider is writing past its limit. The reply then stands as one that reached it."""
        if self.finish is None and self.tally.has_overrun:
            self.was_cut_off = True
            self.finish = "length"
        return self.was_cut_off

    def deliver_text(self) -> None:
        """Gives `on_text` the text that came since the last time, as one piece."""
        text = "".join(self._visible.pieces[self._delivered :])
        if text:
            self._delivered = len(self._visible.pieces)
            self.on_text(text)

    def end(self) -> None:
        """Raises `Fault` unless the reply is whole and has something in it."""
        if self.fault:
            raise self.fault
        if self.finish is None:
            raise Fault("cut", "the reply ended before it was finished")
        self._flush()
        self.deliver_text()
        if self._overran:
            self.finish = "length"

        if self.text.strip() or self.tool_calls:
            if self.thinking.can_grow and self.is_starved:
                raise Fault("cut", "its thinking left too few tokens for the reply")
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
        is_unfinished = self.finish is None or self.was_cut_off
        least_tokens = self.call.max_tokens if self.endpoint.preset.bills_cancelled and is_unfinished else 0
        return self.tally.estimate(prompt_tokens(self.call.messages), least_tokens)

    def _flush(self) -> None:
        """Takes the text and the tool calls that were held back until the end of the reply."""
        if self.usage and 0 < self.usage.reasoning_tokens < self.usage.completion_tokens:
            self.filter.expect_lone_close = False  # the provider counted part of it as reply
        text = self.filter.flush(ran_out=self.finish == "length")
        if self._written_tools:
            text = self._written_tools.feed(text)
            rest, written = self._written_tools.flush()
            text += rest
            if written:
                self.tool_context["as_written"] = self._written_tools.written
            for name, arguments in written:
                self._tools.add(index=object(), id="", name=name, arguments=arguments)
        self._add_visible(text)
        if self.call.tools:
            self.tool_calls = self._tools.finish(self.call.tools)

        # Under a schema, a server may take the whole reply for thinking that never closed.
        is_empty = not (self._visible.pieces or self.tool_calls)
        if is_empty and self.call.response_format and self.finish == "stop":
            with suppress(ValueError):
                if isinstance(orjson.loads(self.thoughts), dict):
                    self._add_visible(self.thoughts)

    def _receive(self, text: str) -> None:
        self.heard_at = self._now()
        self.thinks_unseen = False
        self.tally.read.add(text)
        if self.first_token_at is None:
            self.first_token_at = self.heard_at
            self.billed = "yes"
            self.on_first_token(self)

    def _add_visible(self, text: str) -> None:
        if not text or self._overran:
            return
        # Room for thinking is not room for a longer reply. This count errs on the low side.
        has_overrun = self.tally.has_overrun
        may_pass_limit = self.thinking.tokens or has_overrun
        if may_pass_limit and self._visible.tokens(_LONG_TOKEN_CHARS) >= self.call.max_tokens:
            self._overran = True
            return
        if has_overrun:
            room = self.call.max_tokens * _LONG_TOKEN_CHARS - self._visible.size
            self._overran = len(text) > room
            text = text[:room]
        if not self._visible.pieces:
            self.first_text_at = self.heard_at
        self._visible.add(text)

    def _restart(self) -> None:
        self._visible = TextCount()
        self._delivered = 0
        self._overran = False
        self.on_restart()


class Transport(Protocol):
    """Whatever takes an attempt to its endpoint: HTTP, or a stand-in for it."""

    async def send(self, attempt: Attempt) -> None:
        """Makes the call and fills in the attempt, calling its `tell` as text comes. Raises `Fault`."""
