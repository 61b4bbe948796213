"""One model at one address."""

from dataclasses import dataclass, field

from innerpond.model import Tier
from innerpond_router.endpoints.presets import Preset
from innerpond_router.endpoints.prices import Price


@dataclass(frozen=True, slots=True)
class Endpoint:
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
    takes_priority: bool = False  # a vLLM that was not started for it refuses one
    reasoning_tokens: int | None = None  # room for thinking in each call; None learns it

    def describe(self, fault: Exception) -> str:
        detail = str(fault).replace(self.api_key, "***") if self.api_key else str(fault)
        return f"endpoint `{self.name}` failed ({detail[:300]})"
