"""What all debates on one replica share: the endpoints, and what has been learned of them."""

import random
from collections.abc import Sequence

from innerpond.model import Privacy
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.policy import Policy, choose
from innerpond_router.providers.attempt import Transport
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.state.registry import Registry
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
        registry: Registry | None = None,
    ) -> None:
        self.endpoints = endpoints
        self.transport = transport
        self.policy = policy
        self.rng = rng or random.Random()
        self.urgency = urgency
        self.registry = registry or Registry()
        self.states = self.registry.configure(endpoints)
        self.lengths = self.registry.lengths
        # What a saving is measured against: the cheapest endpoint of the highest tier.
        top_rank = max(state.rank for state in self.states)
        top_tier = [state for state in self.states if state.rank == top_rank]
        self.large = min(top_tier, key=lambda state: state.usd_in + state.usd_out).endpoint

    def reconfigured(self, endpoints: Sequence[Endpoint]) -> "Router":
        """A router for these endpoints, which shares with this one all that is known of those that stay.

        New limits hold for both at once, so call it on the event loop, and only when nothing else can fail.
        """
        return Router(endpoints, self.transport, self.policy, self.rng, self.urgency, self.registry)

    def states_for(self, privacy: Privacy) -> list[EndpointState]:
        return _allowed(self.states, privacy)

    def serving(self, privacy: Privacy) -> list[EndpointState]:
        """The endpoints that are not drained. If all are, those of the latest configuration stand in."""
        for states in (self.states, self.registry.latest):
            serving = [state for state in _allowed(states, privacy) if not state.record.is_drained]
            if serving:
                return serving
        return []


def _allowed(states: Sequence[EndpointState], privacy: Privacy) -> list[EndpointState]:
    return [state for state in states if state.endpoint.local or privacy == "any"]
