"""What tokens cost, in exact decimal arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from innerpond.model import Usage
from innerpond_router.endpoints.presets import PriceTiers


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens. Cache reads and writes cost the input rate unless given."""

    input: Decimal = Decimal(0)
    output: Decimal = Decimal(0)
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None
    # A listed price may vary with the prompt's size and the hour. Then the rates above only forecast.
    listed: Callable[[Usage], Decimal] | None = field(default=None, compare=False)
    dearest: "Price | None" = None  # the highest rates that a listed price can reach
    per_call: Decimal = Decimal(0)

    def cost(self, usage: Usage) -> Decimal:
        if self.listed:
            if usage == Usage():
                return Decimal(0)
            return self.listed(usage)
        read_rate = self.input if self.cached_input is None else self.cached_input
        write_rate = self.input if self.cache_write is None else self.cache_write
        fresh_tokens = usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens
        microdollars = (
            fresh_tokens * self.input
            + usage.cached_tokens * read_rate
            + usage.cache_write_tokens * write_rate
            + usage.completion_tokens * self.output
        )
        return microdollars.scaleb(-6)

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
        found = calculate(Usage(prompt_tokens=1, completion_tokens=1))
    except LookupError:
        return None

    def base_rate(name: str) -> Decimal:
        return _rates(getattr(found.model_price, name))[0]

    def top_rate(name: str) -> Decimal:
        return max(rate for prices in _price_tables(found.model) for rate in _rates(getattr(prices, name)))

    dearest = Price(
        input=top_rate("input_mtok"),
        output=top_rate("output_mtok"),
        cached_input=top_rate("cache_read_mtok"),
        cache_write=top_rate("cache_write_mtok"),
    )
    per_call = top_rate("requests_kcount") / 1000
    has_price = any(dearest.worst_rates()) or per_call > 0
    if not has_price and not model.endswith(":free"):
        return None
    price = Price(
        input=base_rate("input_mtok"),
        output=base_rate("output_mtok"),
        cached_input=base_rate("cache_read_mtok") or None,
        cache_write=base_rate("cache_write_mtok") or None,
        listed=lambda usage: calculate(usage).total_price,
        dearest=dearest,
        per_call=per_call,
    )
    return price, found.model.context_window


def _price_tables(model: Any) -> list[Any]:
    """A model has several where its prices depend on the date or the hour."""
    if isinstance(model.prices, list):
        return [conditional.prices for conditional in model.prices]
    return [model.prices]


def _rates(price: Any) -> list[Decimal]:
    """The base rate, then any rates for longer prompts."""
    if price is None or isinstance(price, Decimal):
        return [price or Decimal(0)]
    return [price.base, *(tier.price for tier in price.tiers)]


def listed_rates(provider_id: str, model: str, tiers: PriceTiers) -> dict[str, Decimal]:
    """What each price tier costs for a listed model, as a multiple of the standard one."""
    import genai_prices

    def cost(tier: str) -> Decimal:
        usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
        context = {tiers.field: tier}
        found = genai_prices.calc_price(usage, model, provider_id=provider_id, price_context=context)
        return found.total_price

    standard = cost(tiers.standard)
    rates = dict(tiers.rates)
    for tier in tiers.rates:
        tier_cost = cost(tier)
        if tier_cost != standard:  # otherwise the list has no price of its own for the tier
            rates[tier] = tier_cost / standard
    return rates
