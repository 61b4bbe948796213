"""What tokens cost, in exact decimal arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from innerpond.model import Usage


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens. Cache reads and writes cost the input rate unless given."""

    input: Decimal = Decimal(0)
    output: Decimal = Decimal(0)
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None
    # A listed price may vary with the prompt's size and the hour. Then the rates above only forecast.
    listed: Callable[[Usage], Decimal] | None = field(default=None, compare=False)
    dearest: "Price | None" = None
    per_call: Decimal = Decimal(0)

    def cost(self, usage: Usage) -> Decimal:
        if self.listed:
            return self.listed(usage) if usage != Usage() else Decimal(0)
        cached = self.input if self.cached_input is None else self.cached_input
        written = self.input if self.cache_write is None else self.cache_write
        fresh = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
        prompt = fresh * self.input + usage.cached_tokens * cached + usage.cache_write_tokens * written
        return (prompt + usage.completion_tokens * self.output).scaleb(-6)

    def worst_rates(self) -> tuple[Decimal, Decimal]:
        """The most that one prompt token and one completion token can cost."""
        top = self.dearest or self
        prompt = max(top.input, top.cached_input or top.input, top.cache_write or top.input)
        return prompt.scaleb(-6), top.output.scaleb(-6)


def listed_price(provider_id: str, model: str) -> tuple[Price, int | None] | None:
    """A model's price and context window from genai-prices' offline list, if it is there."""
    import genai_prices

    def calculate(usage: Usage) -> Any:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.completion_tokens,
        )
        # Without the provider, a model could be priced as its namesake elsewhere.
        return genai_prices.calc_price(counts, model, provider_id=provider_id)

    try:
        found = calculate(Usage(1, 1))
    except LookupError:
        return None
    prices = found.model.prices
    every = [conditional.prices for conditional in prices] if isinstance(prices, list) else [prices]
    names = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "requests_kcount")
    usual = [_rates(getattr(found.model_price, name))[0] for name in names]
    top = [max(rate for price in every for rate in _rates(getattr(price, name))) for name in names]
    if not any(top) and not model.endswith(":free"):
        return None  # listed, but with no price
    price = Price(
        usual[0],
        usual[1],
        usual[2] or None,
        usual[3] or None,
        listed=lambda usage: calculate(usage).total_price,
        dearest=Price(top[0], top[1], top[2], top[3]),
        per_call=top[4] / 1000,
    )
    return price, found.model.context_window


def _rates(price: Any) -> list[Decimal]:
    if price is None or isinstance(price, Decimal):
        return [price or Decimal(0)]
    return [price.base, *(tier.price for tier in price.tiers)]
