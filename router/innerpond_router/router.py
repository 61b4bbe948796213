"""What all debates on one replica share: the endpoints, and what has been learned of them."""

import random
from collections.abc import Sequence

from innerpond.model import Privacy
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.policy import Policy, choose
from innerpond_router.providers.attempt import Transport
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.state.lengths import Lengths
from innerpond_router.state.slots import Urgency, due_at


class Router:
    """Holds the endpoints, their state and the routing policy, for every debate to use."""

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        transport: Transport,
        policy: Policy = choose,
        rng: random.Random | None = None,
        urgency: Urgency = due_at,
    ) -> None:
        self.endpoints = endpoints
        self.transport = transport
        self.policy = policy
        self.rng = rng or random.Random()
        self.urgency = urgency
        self.states = [EndpointState(endpoint) for endpoint in endpoints]
        self.lengths = Lengths()
        # What a saving is measured against: the cheapest endpoint of the highest tier.
        top_rank = max(state.rank for state in self.states)
        top_tier = [state for state in self.states if state.rank == top_rank]
        self.large = min(top_tier, key=lambda state: state.usd_in + state.usd_out).endpoint

    def reconfigured(self, endpoints: Sequence[Endpoint]) -> "Router":
        """A router for these endpoints, which keeps what was learned of those that are the same."""
        return Router(endpoints, self.transport, self.policy, self.rng, self.urgency)

    def states_for(self, privacy: Privacy) -> list[EndpointState]:
        return [state for state in self.states if state.endpoint.local or privacy == "any"]
