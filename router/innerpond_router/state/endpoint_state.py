"""An endpoint, with all that this replica has learned of it and has in flight on it."""

from decimal import Decimal

from innerpond.model import TIERS
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.state.allowances import amounts
from innerpond_router.state.record import EndpointRecord


class EndpointState:
    """Gathers what the router needs to forecast a call on one endpoint, at one configuration's prices."""

    def __init__(self, endpoint: Endpoint, record: EndpointRecord) -> None:
        self.endpoint = endpoint
        self.record = record
        self.rank = TIERS.index(endpoint.tier)
        self.latency = record.latency
        self.health = record.health
        self.capabilities = record.capabilities
        self.thinking = record.thinking
        self.role_quality = record.role_quality
        self.slots = record.slots
        self.allowances = record.allowances
        self.tool_contexts = record.fleet.tool_contexts
        self.rate = record.fleet.rate
        self.note_price_tier(endpoint.price_tier)

    @property
    def load(self) -> int:
        return self.record.load

    def note_price_tier(self, billed: str) -> None:
        """A proxy may drop the tier that we ask for. Calls are then priced as the last one was billed."""
        endpoint = self.endpoint
        price = endpoint.price
        rate = max(endpoint.price_rate(endpoint.price_tier), endpoint.price_rate(billed))
        # Dollars per token: exact worst cases for reserving, and floats for forecasting.
        worst_in, worst_out = price.worst_rates()
        worst_rate = max(rate, Decimal(1))  # a cheaper tier may fall back to the standard one
        self.worst_in = worst_in * worst_rate
        self.worst_out = worst_out * worst_rate
        self.usd_in = float(price.input * rate) / 1e6
        self.usd_out = float(price.output * rate) / 1e6
        self.usd_cached = self.usd_in
        if price.cached_input is not None:
            self.usd_cached = float(price.cached_input * rate) / 1e6

    def add_load(self, tenant: str, calls: int) -> None:
        record = self.record
        record.load += calls
        record.loads[tenant] += calls
        if not record.loads[tenant]:
            del record.loads[tenant]
        if calls > 0:
            record.fleet.calls += calls
            record.latest_call = record.fleet.calls

    def rate_wait_s(self, now: float, tenant: str, prompt_tokens: int, reply_tokens: int) -> float:
        """How long rate limits would hold a new call of this tenant back."""
        wait_s = self.rate.wait_s(now, tenant)
        if self.allowances.are_known:
            needs = amounts(prompt_tokens, reply_tokens)
            wait_s = max(wait_s, self.allowances.wait_s(needs, len(self.record.unsent), now))
        return wait_s

    def wait_s(self, now: float, tenant: str = "") -> float:
        """How long a new call of this tenant would wait for a slot, or for the end of a rest."""
        slots = self.slots.most_for_one
        queue_s = 0.0
        if self.load >= slots:
            # Tenants take turns, so no other has more calls ahead of this one than its own tenant has.
            turns = self.record.loads[tenant] + 1
            ahead = sum(min(load, turns) for load in self.record.loads.values())
            least_place = 0 if self.slots.has_room(tenant, now) else 1
            place_in_queue = max(least_place, ahead - slots + 1)
            queue_s = place_in_queue / slots * self.latency.call_s
        return max(queue_s, self.health.ready_at - now)
