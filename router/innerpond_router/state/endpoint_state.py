"""An endpoint, with all that this replica has learned of it and has in flight on it."""

from innerpond.model import TIERS
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.state.capabilities import Capabilities
from innerpond_router.state.health import Health
from innerpond_router.state.latency import LatencyEstimate
from innerpond_router.state.role_quality import RoleQuality
from innerpond_router.state.slots import Slots


class EndpointState:
    """Gathers what the router needs to know of one endpoint to forecast a call on it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.rank = TIERS.index(endpoint.tier)
        self.latency = LatencyEstimate(endpoint.preset)
        self.health = Health()
        self.capabilities = Capabilities(endpoint)
        self.role_quality = RoleQuality()
        self.slots = Slots(endpoint.max_concurrency)
        self.load = 0  # calls in flight or queued

        # Dollars per token: exact worst cases for reserving, and floats for forecasting.
        price = endpoint.price
        self.worst_in, self.worst_out = price.worst_rates()
        self.usd_in = float(price.input) / 1e6
        self.usd_out = float(price.output) / 1e6
        self.usd_cached = self.usd_in
        if price.cached_input is not None:
            self.usd_cached = float(price.cached_input) / 1e6

    def wait_s(self, now: float) -> float:
        """How long a new call would wait before it could be sent."""
        slots = self.endpoint.max_concurrency
        queue_s = 0.0
        if self.load >= slots:
            place_in_queue = self.load - slots + 1
            queue_s = place_in_queue / slots * self.latency.call_s
        return max(queue_s, self.health.ready_at - now)
