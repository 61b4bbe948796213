"""The seam between a debate and whatever answers its calls."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, Protocol

import orjson

Tier = Literal["small", "medium", "large"]
TIERS: tuple[Tier, ...] = ("small", "medium", "large")

TOOL_CHOICE = "tool"  # marks the purchase of a tool call

_ASCII = bytes(range(128))
_TOKENS_PER_MESSAGE = 8  # for its role and the chat template's marks

Effort = Literal["none", "low", "medium", "high"]  # how much a model thinks before it replies
WaitCause = Literal["rate_limit", "retry", "cache", "queue"]
Finish = Literal["stop", "length"]
Prefer = Literal["cost", "latency", "quality", "balanced"]
Privacy = Literal["any", "local"]


@dataclass(frozen=True, slots=True)
class Terms:
    """What the caller named for the whole debate."""

    max_cost_usd: Decimal
    deadline_s: float
    prefer: Prefer = "balanced"
    privacy: Privacy = "any"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: str  # JSON


@dataclass(frozen=True, slots=True)
class Tools:
    """The tools that a reply may call."""

    # Each has its `name`, and perhaps a `description` and `parameters`.
    functions: tuple[Mapping[str, Any], ...]
    choice: Literal["auto", "none", "required"] = "auto"
    name: str = ""  # of the one that is required
    in_parallel: bool = True
    # The answer may go without them, if no model takes tools. Not in the repr, whose digest is stored.
    are_optional: bool = field(default=False, repr=False)


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a prompt."""

    role: Literal["system", "user", "assistant", "tool"]
    # Sent joined. All but the last part recur in other calls, so a provider may cache them.
    parts: tuple[str, ...]
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""  # the call whose result this is

    @property
    def text(self) -> str:
        return "".join(self.parts)


@dataclass(frozen=True, slots=True)
class CallLimits:
    """What one call may use, so that the rest of its debate still fits the terms."""

    most_tier: Tier = "large"
    thrifty: bool = False  # take the tier's cheapest endpoint, whatever the request prefers
    keep_usd: Decimal = Decimal(0)  # to leave unspent
    keep_s: float = 0.0  # to leave before the deadline
    steps_left: int = 0  # after this one, the report included; calls with fewer are queued first


NO_LIMITS = CallLimits()


@dataclass(frozen=True, slots=True)
class Call:
    """One request for text, and what it needs from whoever answers."""

    turn: str
    role: str
    messages: tuple[Message, ...]
    tier: Tier
    max_tokens: int
    least_tier: Tier = "small"
    temperature: float | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)  # the caller's own, by OpenAI's names
    effort: Effort | None = None  # where the caller or the role set one
    is_routine: bool = False  # bookkeeping, which thinks as little as it can whatever its endpoint's effort
    thinks_by_default: bool = True  # False: only where an effort is set
    is_one_off: bool = False  # no later call begins as it does, so caching its prompt would be a loss
    stop: tuple[str, ...] = ()
    response_format: Mapping[str, Any] | None = None
    is_callers_format: bool = False
    tools: Tools | None = None
    # How each sentence of a short turn begins (in JSON, of each string). Engines with grammars enforce it.
    lead_ins: tuple[str, ...] = ()
    # False when the text goes straight to the user, who cannot be told to forget it.
    restartable: bool = True
    continues: bool = False  # earlier text, so a space at the start of its reply matters
    avoid: frozenset[str] = frozenset()  # endpoints to use only when no other will do
    opposes: tuple[str, ...] = ()  # roles that had better be on another model
    must_differ: bool = False  # from those roles, wherever the tier has another model
    side: str = ""  # what `opposes` knows it by, if not by its role
    model: str = ""  # the one to use, unless it is failing or the limits rule out its tier
    limits: CallLimits = NO_LIMITS
    stays_on_tier: bool = False  # better not made at all than on a dearer tier
    packed_tokens: int = 0  # by which its prompt is under a token a byte, on any model that packs words
    endpoint: str = ""  # the only one that may take it


@dataclass(frozen=True, slots=True)
class EndpointStatus:
    """An endpoint that a call may name, as it is now."""

    model: str
    tier: Tier
    is_failing: bool  # in every copy


@dataclass(frozen=True, slots=True)
class Quote:
    """What a call is expected to take on the endpoint that would get it now."""

    tokens: float  # of visible output
    usd: float
    most_usd: float  # what would be reserved
    usd_per_token: float  # for each further token of prompt
    most_usd_per_token: float  # what would be reserved for one of those
    # Of `most_usd`: for output a little beyond the longest that the role has lately given, and for the rest.
    headroom_usd: float
    spare_usd: float
    seconds: float
    slow_s: float  # on a bad day, with one failover
    is_guess: bool  # nothing has been learned yet


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. Cached and cache-write tokens are part of the prompt, reasoning of the completion."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(frozen=True, slots=True)
class Receipt:
    """One attempt at one endpoint, however it ended."""

    turn: str
    role: str
    endpoint: str
    model: str
    tier: Tier
    reason: str
    status: str  # "ok", "cancelled", "interrupted", or the kind of fault
    usage: Usage
    estimated: bool
    cost_usd: Decimal
    start_s: float  # since the debate began
    ttft_s: float | None
    duration_s: float
    id: int = 0  # counts the debate's attempts
    choice: str = ""  # the reason in one word, for counting
    held_usd: Decimal = Decimal(0)  # what the cap counts: the worst case, unless the cost is known
    large_usd: Decimal = Decimal(0)  # what the same tokens would have cost on the large tier
    waited_for: str | None = None  # the `WaitCause` of its longest wait before it was sent
    waited_s: float = 0

    @property
    def is_of_a_tool(self) -> bool:
        """Then `endpoint` is the tool's server, `model` is its name, and `tier` means nothing."""
        return self.choice == TOOL_CHOICE


@dataclass(frozen=True, slots=True)
class Reply:
    """A call's whole reply, and the endpoint that gave it."""

    text: str
    finish: Finish
    endpoint: str
    tier: Tier
    tool_calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True, slots=True)
class Purchase:
    """Anything with a price that is about to be asked for, such as a model's reply or an embedding."""

    turn: str
    role: str
    endpoint: str
    model: str
    tier: Tier
    reason: str
    choice: str
    most_usd: Decimal  # the worst case, which is reserved
    # What is charged if the true cost is never learned, as after a crash.
    assumed_usage: Usage
    assumed_usd: Decimal

    def assumed_charge(self, status: str) -> "Charge":
        return Charge(status, self.assumed_usage, self.assumed_usd, is_estimated=True, may_be_more=True)


@dataclass(frozen=True, slots=True)
class Charge:
    """How a purchase ended, and what it cost."""

    status: str
    usage: Usage
    cost_usd: Decimal
    is_estimated: bool = False
    may_be_more: bool = False  # so the cap goes on counting the worst case
    ttft_s: float | None = None
    large_usd: Decimal | None = None  # the same tokens on the large tier, where that differs
    waited_for: WaitCause | None = None
    waited_s: float = 0


class Recorder(Protocol):
    """Where the receipts of a purchase go."""

    def opened(self, if_interrupted: Receipt) -> None:
        """An attempt is about to be made. This is its receipt if no other follows."""

    async def recorded(self) -> None:
        """Returns once a crash could no longer hide that attempt."""

    def receipt(self, receipt: Receipt, output: str, finish: Finish) -> None: ...

    def degraded(self, note: str) -> None: ...


class Listener(Recorder, Protocol):
    """Where a call's text goes as it arrives, beside its receipts."""

    def text(self, text: str) -> None: ...

    def restart(self) -> None:
        """The text so far is void."""


@dataclass(frozen=True, slots=True)
class Reservation:
    """Money that is set aside for a purchase until it is settled."""

    id: int
    purchase: Purchase
    recorder: Recorder
    opened_at: float  # by the event loop's clock


class Model(Protocol):
    """The models as one debate sees them."""

    @property
    def usd_left(self) -> Decimal: ...

    @property
    def seconds_left(self) -> float: ...

    @property
    def prefer(self) -> Prefer: ...

    @property
    def models(self) -> Mapping[str, Tier]:
        """The different models that the debate may use, the best first."""

    @property
    def endpoints(self) -> Mapping[str, EndpointStatus]:
        """Those that the debate may use, by name."""

    def quote(self, call: Call) -> Quote | None:
        """None if no endpoint could take the call at any price."""

    def least_usd(self, call: Call) -> Decimal:
        """The least money with which the call could be made, on any endpoint that may take it."""

    async def complete(self, call: Call, listener: Listener) -> Reply:
        """Raises `ModelError`. Every attempt leaves a receipt, even when cancelled."""

    def reserve(self, purchase: Purchase, recorder: Recorder) -> Reservation:
        """For a purchase that is not a call. It must be within `usd_left`, and must be settled."""

    def settle(self, reservation: Reservation, charge: Charge) -> Receipt: ...

    def rate(self, role: str, endpoint: str, is_good: bool) -> None:
        """Tells the router how the endpoint played the role."""

    def has_tier(self, tier: Tier) -> bool: ...

    def context_window(self, tier: Tier | None = None) -> int:
        """The most tokens that this tier, or any tier, can take."""


class ModelError(Exception):
    """No endpoint gave a whole reply. The message names those that were tried."""

    def __init__(self, message: str, code: str = "provider_error", endpoint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.endpoint = endpoint  # the last one tried


def tiers_up_to(highest: Tier) -> tuple[Tier, ...]:
    """From the smallest, and with `highest` itself."""
    return TIERS[: TIERS.index(highest) + 1]


def estimate_tokens(text: str) -> int:
    """A little above what common tokenizers count, in any script."""
    if text.isascii():
        return len(text) * 5 // 18 + 1
    return _sizes(text)[0]


def prompt_tokens(messages: Iterable[Message]) -> int:
    tokens = 0
    for message in messages:
        tokens += _TOKENS_PER_MESSAGE + sum(map(estimate_tokens, _texts(message)))
    return tokens


def tool_tokens(tools: Tools | None) -> int:
    return len(orjson.dumps(tools.functions)) // 3 if tools else 0


def _texts(message: Message) -> tuple[str, ...]:
    if not (message.tool_calls or message.tool_call_id):
        return message.parts
    return (*message.parts, message.tool_call_id, *map(repr, message.tool_calls))


def most_prompt_tokens(call: Call) -> int:
    """A bound for any tokenizer, since no token is shorter than a byte."""
    size = 64  # a chat template's own preamble
    for message in call.messages:
        size += 16 + sum(map(_most_bytes, _texts(message)))
    if call.tools:  # providers describe them at length
        size += 1024 + 3 * len(orjson.dumps(call.tools.functions))
    if call.response_format:  # some providers bill the schema, with instructions of their own
        size += 256 + len(json.dumps(call.response_format))
    return size


def _most_bytes(text: str) -> int:
    if text.isascii():
        return len(text)
    return _sizes(text)[1]


def _normalised_bytes(text: str) -> int:
    """A long text is measured letter by letter, since normalising it whole can take quadratic time."""
    pieces = Counter(text) if len(text) > 1000 else {text: 1}
    return sum(len(unicodedata.normalize("NFKC", piece).encode()) * count for piece, count in pieces.items())


@lru_cache(maxsize=64)  # the planner measures the same long question many times over
def _sizes(text: str) -> tuple[int, int]:
    """The estimate of its tokens, and the most bytes that a tokenizer could make of it."""
    plain = len(text.encode("ascii", "ignore"))
    size = len(text.encode())
    # Some tokenizers normalise first, which can lengthen text.
    others = text.encode().translate(None, _ASCII).decode()
    most = max(size, plain + _normalised_bytes(others))
    return plain * 5 // 18 + (size - plain) // 2 + 1, most
