"""What a replica knows of one model at one address. It outlives a change of configuration."""

import asyncio
from collections import Counter

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.state.allowances import Allowances
from innerpond_router.state.capabilities import Capabilities
from innerpond_router.state.health import Health
from innerpond_router.state.latency import LatencyEstimate
from innerpond_router.state.rate_budget import RateBudget
from innerpond_router.state.role_quality import RoleQuality
from innerpond_router.state.slots import Slots
from innerpond_router.state.thinking_control import ThinkingControl
from innerpond_router.state.tool_contexts import ToolContexts


class FleetRecord:
    """What all copies of an endpoint have in common."""

    def __init__(self) -> None:
        self.rate = RateBudget()
        self.tool_contexts = ToolContexts()  # a tool's result may come back to another copy
        self.calls = 0  # ever opened


class EndpointRecord:
    """What was learned of one copy, and what is in flight on it, under any configuration."""

    def __init__(self, endpoint: Endpoint, fleet: FleetRecord) -> None:
        self.endpoint = endpoint  # as it was last configured
        self.fleet = fleet
        self.latency = LatencyEstimate(endpoint.preset)
        self.health = Health()
        self.capabilities = Capabilities()
        self.thinking = ThinkingControl(endpoint)
        self.role_quality = RoleQuality()
        self.allowances = Allowances()
        self.slots = Slots(endpoint.max_concurrency)
        self.load = 0  # calls in flight or queued
        self.loads: Counter[str] = Counter()  # the same, by tenant
        self.unsent: set[asyncio.Task[None]] = set()  # attempts that are still waiting for their turn
        self.latest_call = 0  # its number among the fleet's calls
        self.is_drained = False
        self.packs_words = False  # it has been seen to count far fewer tokens than bytes

    def reconfigure(self, endpoint: Endpoint) -> None:
        if not endpoint.has_credentials_of(self.endpoint):
            self.health.unlock()
            self.allowances.forget()
        if _thinking_settings(endpoint) != _thinking_settings(self.endpoint):
            self.thinking = ThinkingControl(endpoint)
        self.slots.resize(endpoint.max_concurrency)
        self.endpoint = endpoint

    def set_drained(self, is_drained: bool) -> None:
        """Calls that still wait for it are called off, so that they go elsewhere."""
        self.is_drained = is_drained
        if is_drained:
            for sending in self.unsent:
                sending.cancel()


def _thinking_settings(endpoint: Endpoint) -> tuple[object, ...]:
    return (
        endpoint.preset,
        endpoint.reasoning_tokens,
        endpoint.reasoning_effort,
        endpoint.extra_body,
        endpoint.omit,
    )
