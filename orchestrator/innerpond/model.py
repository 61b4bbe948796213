"""The seam between a debate and whatever answers its calls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, Protocol

Tier = Literal["small", "medium", "large"]
TIERS: tuple[Tier, ...] = ("small", "medium", "large")

Finish = Literal["stop", "length"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    # Sent joined. All but the last part recur in other calls, so a provider may cache them.
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.parts)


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
    stop: tuple[str, ...] = ()
    response_format: Mapping[str, Any] | None = None
    # How each sentence of a short turn begins (in JSON, of each string). Engines with grammars enforce it.
    lead_ins: tuple[str, ...] = ()
    # False when the text goes straight to the user, who cannot be told to forget it.
    restartable: bool = True
    avoid: frozenset[str] = frozenset()  # endpoints to use only when no other will do


@dataclass(frozen=True, slots=True)
class Usage:
    """Cached and cache-write tokens are parts of the prompt; reasoning is part of the completion."""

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
    status: str  # "ok", "cancelled", or the kind of fault
    usage: Usage
    estimated: bool
    cost_usd: Decimal
    start_s: float  # since the debate began
    ttft_s: float | None
    duration_s: float


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish: Finish
    endpoint: str
    tier: Tier
    demoted: bool = False  # served below the wanted tier, although that tier is configured


class Listener(Protocol):
    def text(self, text: str) -> None: ...

    def restart(self) -> None:
        """The text so far is void."""

    def receipt(self, receipt: Receipt, output: str) -> None: ...


class Model(Protocol):
    """The models as one debate sees them."""

    async def complete(self, call: Call, listener: Listener) -> Reply:
        """Raises `ModelError`. Every attempt leaves a receipt, even when cancelled."""

    def context_window(self, tier: Tier | None = None) -> int:
        """The most tokens that this tier, or any tier, can take."""


class ModelError(Exception):
    """No endpoint gave a whole reply. The message names those that were tried."""

    def __init__(self, message: str, code: str = "provider_error", endpoint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.endpoint = endpoint  # the last one tried


def estimate_tokens(text: str) -> int:
    """A little above what common tokenizers count, in any script."""
    if text.isascii():
        return len(text) * 5 // 18 + 1
    plain = len(text.encode("ascii", "ignore"))
    return plain * 5 // 18 + (len(text.encode()) - plain) // 2 + 1


def prompt_tokens(messages: Iterable[Message]) -> int:
    return sum(8 + sum(map(estimate_tokens, message.parts)) for message in messages)
