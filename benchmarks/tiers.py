"""The prices that the benchmarks give each tier, and endpoints of the simulated provider at those prices."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from innerpond.model import TIERS, Tier
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.prices import Price

Rates = tuple[float | str, float | str]  # US dollars for a million tokens, in and out
PRICES: Mapping[Tier, Rates] = {"small": (0, 0), "medium": (0.15, 0.6), "large": (2.5, 10)}


def price(tier: Tier, markup: int = 1) -> Price:
    usd_in, usd_out = PRICES[tier]
    return Price(input=Decimal(str(usd_in)) * markup, output=Decimal(str(usd_out)) * markup)


def endpoints() -> list[Endpoint]:
    """One for each tier, for a router in simulated time."""
    return [Endpoint(name=tier, tier=tier, model=tier, base_url="", price=price(tier)) for tier in TIERS]


def endpoint_config(provider_url: str, model: str, tier: Tier, rates: Rates) -> dict[str, Any]:
    """One entry of a gateway's `endpoints`."""
    usd_in, usd_out = rates
    return {
        "provider": "openai-compatible",
        "base_url": f"{provider_url}/v1",
        "model": model,
        "tier": tier,
        "price": {"input": usd_in, "output": usd_out},
    }


def endpoints_config(
    provider_url: str, prices: Mapping[Tier, Rates] = PRICES, **settings: object
) -> dict[str, Any]:
    """A gateway's `endpoints`, with one for each tier. The `settings` are added to each."""
    return {
        tier: endpoint_config(provider_url, tier, tier, rates) | settings for tier, rates in prices.items()
    }
