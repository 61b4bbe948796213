"""One model at one address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from innerpond.model import Effort, Tier
from innerpond_router.endpoints.presets import Preset
from innerpond_router.endpoints.prices import Price

_MOST_DETAIL_CHARS = 400
_LEAST_SECRET_CHARS = 4
_MASKED_KEY = re.compile(r"[\w-]*\*{3,}[\w-]*")  # providers quote a refused key with its middle hidden


def label_of(name: str, copy: int) -> str:
    """Tells a fleet's copies apart. No configured name has a colon."""
    return f"{name}:{copy}" if copy else name


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where to reach a model, what it costs and what limits it has, as configured."""

    name: str
    tier: Tier
    model: str
    base_url: str
    price: Price = field(default_factory=Price)
    preset: Preset = field(default_factory=Preset)
    api_key: str = field(default="", repr=False)
    socket: str | None = None  # a Unix socket to use in place of the URL's host
    local: bool = False
    context_window: int = 32_768
    max_concurrency: int = 256
    takes_priority: bool = False  # vLLM refuses `priority` unless started with priority scheduling
    reasoning_tokens: int | None = None  # room for thinking in each call; None learns it
    reasoning_effort: Effort | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    omit: frozenset[str] = frozenset()
    secrets: tuple[str, ...] = field(default=(), repr=False)  # besides its key: what its headers hold
    copy: int = 0  # its number in a fleet, from 1. The copies have one name
    rpm: int | None = None  # for the whole fleet, over all replicas
    tpm: int | None = None

    @property
    def label(self) -> str:
        return label_of(self.name, self.copy)

    def has_credentials_of(self, other: "Endpoint") -> bool:
        return self.api_key == other.api_key and self.headers == other.headers

    @property
    def price_tier(self) -> str:
        """The tier that its requests ask for or, where they ask for none, the dearest that they may get."""
        tiers = self.preset.price_tiers
        if tiers is None:
            return ""
        if tiers.field in self.omit or self.extra_body.get(tiers.field, "") in ("auto", None):
            return tiers.unpinned
        return str(self.extra_body.get(tiers.field, tiers.standard))

    def price_rate(self, price_tier: str) -> Decimal:
        """What a call in this tier costs, as a multiple of `price`."""
        tiers = self.preset.price_tiers
        if tiers is None:
            return Decimal(1)
        return tiers.rates.get(price_tier, Decimal(1))

    def describe(self, fault: Exception) -> str:
        """Says that this endpoint failed and why, with its secrets masked."""
        detail = str(fault)
        for secret in (self.api_key, *self.secrets):
            if len(secret) >= _LEAST_SECRET_CHARS:
                detail = detail.replace(secret, "***")
        detail = _MASKED_KEY.sub("***", detail[:_MOST_DETAIL_CHARS])
        return f"endpoint `{self.label}` failed ({detail})"
