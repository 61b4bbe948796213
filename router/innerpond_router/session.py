"""The router as one debate sees it: the other side of the seam."""

import asyncio
import math
from decimal import Decimal

from innerpond.model import Call, Listener, Quote, Reply, Terms, Tier
from innerpond_router.budget import Budget
from innerpond_router.dispatch import Dispatch
from innerpond_router.forecast import Forecaster, Measured
from innerpond_router.meter import Meter
from innerpond_router.policy import score
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.router import Router
from innerpond_router.state.latency import SHORTEST_PAUSE_S

_REPLY_S = 0.05  # to store the ending and send it


class Session:
    def __init__(
        self, router: Router, terms: Terms, began_at: float | None = None, cache_salt: str = ""
    ) -> None:
        self._now = asyncio.get_running_loop().time
        began_at = self._now() if began_at is None else began_at
        self._ends_at = began_at + terms.deadline_s - min(_REPLY_S, terms.deadline_s / 50)
        self.forecaster = Forecaster(router, terms)
        self.budget = Budget(terms.max_cost_usd)
        self.affinity = SessionAffinity(cache_salt)
        self.meter = Meter(self.forecaster, self.budget, began_at, self.affinity)

    def carry_over(self, held_usd: Decimal, attempts: int) -> None:
        """For a debate that is resumed."""
        self.budget.spent, self.meter.attempts = held_usd, attempts

    @property
    def usd_left(self) -> Decimal:
        return self.budget.left

    @property
    def seconds_left(self) -> float:
        return self._ends_at - self._now()

    def context_window(self, tier: Tier | None = None) -> int:
        forecaster = self.forecaster
        return max(
            size
            for state, size in forecaster.windows.items()
            if tier is None or state.rank == forecaster.nearest(tier)
        )

    def has_tier(self, tier: Tier) -> bool:
        return any(state.endpoint.tier == tier for state in self.forecaster.states)

    def rate(self, role: str, endpoint: str, is_good: bool) -> None:
        for state in self.forecaster.states:
            if state.endpoint.name == endpoint:
                state.role_quality.observe(role, is_good, self._now())

    def least_usd(self, call: Call) -> Decimal:
        candidates = self.forecaster.candidates(Measured.of(call), self._now())
        return min((candidate.most_usd for candidate in candidates), default=Decimal(0))

    def quote(self, call: Call) -> Quote | None:
        if not (candidates := self.forecaster.candidates(Measured.of(call), self._now())):
            return None
        scores = score(self.forecaster.need(call, math.inf), candidates)
        best = candidates[scores.index(min(scores))]
        seconds = best.wait_s + best.run_s
        tokens = self.forecaster.router.lengths.usual(call.role, call.max_tokens)
        known = [state.latency for state in self.forecaster.states if state.latency.knows_speed]
        tail_s = best.tail_s
        if known and not best.state.latency.knows_speed:
            # An untried endpoint is taken to be like the others, or a new replica would give up too early.
            seconds = min(seconds, max(latency.first_token_s + latency.token_s * tokens for latency in known))
            tail_s = min(tail_s, seconds)
        slow_s = seconds * 1.3 + min(max(tail_s, SHORTEST_PAUSE_S), 2 * seconds)
        return Quote(tokens, best.usd, float(best.most_usd), best.state.usd_in, seconds, slow_s, not known)

    async def complete(self, call: Call, listener: Listener) -> Reply:
        return await Dispatch(self.meter, Measured.of(call), listener, self._ends_at - call.keep_s).run()
