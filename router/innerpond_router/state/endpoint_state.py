"""An endpoint, with all that this replica has learned of it and has in flight on it."""

from collections import Counter
from decimal import Decimal

from innerpond.model import TIERS
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.state.capabilities import Capabilities
from innerpond_router.state.health import Health
from innerpond_router.state.latency import LatencyEstimate
from innerpond_router.state.role_quality import RoleQuality
from innerpond_router.state.slots import Slots
from innerpond_router.state.thinking_control import ThinkingControl
from innerpond_router.state.tool_contexts import ToolContexts


class EndpointState:
    """Gathers what the router needs to know of one endpoint to forecast a call on it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.rank = TIERS.index(endpoint.tier)
        self.latency = LatencyEstimate(endpoint.preset)
        self.health = Health()
        self.capabilities = Capabilities()
        self.thinking = ThinkingControl(endpoint)
        self.tool_contexts = ToolContexts()
        self.role_quality = RoleQuality()
        self.slots = Slots(endpoint.max_concurrency)
        self.load = 0  # calls in flight or queued
        self._loads: Counter[str] = Counter()  # the same, by tenant
        self.note_price_tier(endpoint.price_tier)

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
        self.load += calls
        self._loads[tenant] += calls
        if not self._loads[tenant]:
            del self._loads[tenant]

    def wait_s(self, now: float, tenant: str = "") -> float:
        """How long a new call of this tenant would wait before it could be sent."""
        slots = self.slots.most_for_one
        queue_s = 0.0
        if self.load >= slots:
            # Tenants take turns, so no other has more calls ahead of this one than its own tenant has.
            turns = self._loads[tenant] + 1
            ahead = sum(min(load, turns) for load in self._loads.values())
            least_place = 0 if self.slots.has_room(tenant, now) else 1
            place_in_queue = max(least_place, ahead - slots + 1)
            queue_s = place_in_queue / slots * self.latency.call_s
        return max(queue_s, self.health.ready_at - now)
