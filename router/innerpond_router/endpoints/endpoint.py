"""One model at one address."""

from dataclasses import dataclass, field

from innerpond.model import Tier
from innerpond_router.endpoints.presets import Preset
from innerpond_router.endpoints.prices import Price

_MOST_DETAIL_CHARS = 300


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

    def describe(self, fault: Exception) -> str:
        detail = str(fault)
        if self.api_key:
            detail = detail.replace(self.api_key, "***")
        return f"endpoint `{self.name}` failed ({detail[:_MOST_DETAIL_CHARS]})"
