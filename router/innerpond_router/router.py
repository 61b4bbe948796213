"""Gives each call to an endpoint of its tier, or of the nearest tier that can take it."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from innerpond.model import TIERS, Call, Listener, ModelError, Receipt, Reply, Tier, Usage, prompt_tokens
from innerpond_router.endpoint import Endpoint
from innerpond_router.providers.attempt import Attempt, Transport
from innerpond_router.providers.faults import Fault

_CALL_TIMEOUT_S = 600


class Router:
    def __init__(self, endpoints: Sequence[Endpoint], transport: Transport) -> None:
        self.endpoints, self.transport = endpoints, transport
        self.in_flight: Counter[str] = Counter()

    def session(self) -> "Session":
        return Session(self)

    def resolve(self, tier: Tier) -> Tier:
        return min((endpoint.tier for endpoint in self.endpoints), key=lambda other: _distance(tier, other))


class Session:
    """The router as one debate sees it."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._now = asyncio.get_running_loop().time
        self._began = self._now()

    def context_window(self, tier: Tier | None = None) -> int:
        tiers = (self._router.resolve(tier),) if tier else TIERS
        return max(endpoint.context_window for endpoint in self._router.endpoints if endpoint.tier in tiers)

    async def complete(self, call: Call, listener: Listener) -> Reply:
        wanted = self._router.resolve(call.tier)
        failure = ModelError("No endpoint has room for this prompt.", "context_length_exceeded")
        failures: dict[str, str] = {}
        queue = self._candidates(call, wanted)
        while queue:
            endpoint = queue.pop(0)
            attempt = Attempt(endpoint, call, listener.text, listener.restart)
            try:
                await self._run(attempt, listener, f"It is the nearest to the {call.tier} tier that works.")
            except Fault as fault:
                if fault.kind == "dropped" and endpoint.name not in failures:
                    queue.insert(0, endpoint)
                failures[endpoint.name] = endpoint.describe(fault)
                failure = ModelError("; ".join(failures.values()) + ".", endpoint=endpoint.name)
                if attempt.text and not call.restartable:
                    raise ModelError(str(failure), "cut", endpoint.name) from fault
                listener.restart()
            else:
                demoted = TIERS.index(endpoint.tier) < TIERS.index(min(wanted, call.tier, key=TIERS.index))
                return Reply(attempt.text, attempt.finish or "stop", endpoint.name, endpoint.tier, demoted)
        raise failure

    def _candidates(self, call: Call, wanted: Tier) -> list[Endpoint]:
        least = min(TIERS.index(call.least_tier), TIERS.index(wanted))
        size = prompt_tokens(call.messages) + call.max_tokens
        able = [
            e for e in self._router.endpoints if TIERS.index(e.tier) >= least and e.context_window >= size
        ]
        load = self._router.in_flight
        return sorted(able, key=lambda e: (e.name in call.avoid, _distance(wanted, e.tier), load[e.name]))

    async def _run(self, attempt: Attempt, listener: Listener, reason: str) -> None:
        endpoint, status = attempt.endpoint, "cancelled"
        self._router.in_flight[endpoint.name] += 1
        try:
            try:
                async with asyncio.timeout(_CALL_TIMEOUT_S):
                    await self._router.transport.send(attempt)
            except TimeoutError:
                raise Fault("stalled", f"no whole reply in {_CALL_TIMEOUT_S} s") from None
            attempt.end()
            if not attempt.text.strip():
                raise Fault("empty", "its reply was empty")
            status = "ok"
        except Fault as fault:
            status = fault.kind
            raise
        finally:
            self._router.in_flight[endpoint.name] -= 1
            listener.receipt(self._receipt(attempt, reason, status), attempt.text)

    def _receipt(self, attempt: Attempt, reason: str, status: str) -> Receipt:
        endpoint, first = attempt.endpoint, attempt.first_token_at
        usage = attempt.usage or (attempt.estimated_usage() if attempt.billable else Usage())
        return Receipt(
            turn=attempt.call.turn,
            role=attempt.call.role,
            endpoint=endpoint.name,
            model=endpoint.model,
            tier=endpoint.tier,
            reason=reason,
            status=status,
            usage=usage,
            estimated=attempt.billable and attempt.usage is None,
            cost_usd=endpoint.price.cost(usage),
            start_s=attempt.started_at - self._began,
            ttft_s=None if first is None else first - attempt.started_at,
            duration_s=self._now() - attempt.started_at,
        )


def _distance(wanted: Tier, other: Tier) -> float:
    """Between two tiers equally near, the better one is nearer."""
    steps = TIERS.index(other) - TIERS.index(wanted)
    return steps if steps >= 0 else 0.5 - steps
