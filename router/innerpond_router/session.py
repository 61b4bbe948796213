"""The router as one debate sees it: the other side of the seam."""

import asyncio
import math
from decimal import Decimal

from innerpond.model import Call, Listener, Quote, Reply, Terms, Tier
from innerpond_router.budget import Purse
from innerpond_router.dispatch import Dispatch
from innerpond_router.forecast import Measured, Outlook
from innerpond_router.meter import Account
from innerpond_router.policy import score
from innerpond_router.providers.affinity import Visit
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
        self.outlook = Outlook(router, terms)
        self.purse = Purse(terms.max_cost_usd)
        self.visit = Visit(cache_salt)
        self.account = Account(self.outlook, self.purse, began_at, self.visit)

    def carry_over(self, held_usd: Decimal, attempts: int) -> None:
        """For a debate that is resumed."""
        self.purse.spent, self.account.attempts = held_usd, attempts

    @property
    def usd_left(self) -> Decimal:
        return self.purse.left

    @property
    def seconds_left(self) -> float:
        return self._ends_at - self._now()

    def context_window(self, tier: Tier | None = None) -> int:
        outlook = self.outlook
        return max(
            size
            for lane, size in outlook.windows.items()
            if tier is None or lane.rank == outlook.nearest(tier)
        )

    def has_tier(self, tier: Tier) -> bool:
        return any(lane.endpoint.tier == tier for lane in self.outlook.lanes)

    def rate(self, role: str, endpoint: str, is_good: bool) -> None:
        for lane in self.outlook.lanes:
            if lane.endpoint.name == endpoint:
                lane.casting.observe(role, is_good, self._now())

    def least_usd(self, call: Call) -> Decimal:
        candidates = self.outlook.candidates(Measured.of(call), self._now())
        return min((candidate.most_usd for candidate in candidates), default=Decimal(0))

    def quote(self, call: Call) -> Quote | None:
        if not (candidates := self.outlook.candidates(Measured.of(call), self._now())):
            return None
        scores = score(self.outlook.need(call, math.inf), candidates)
        best = candidates[scores.index(min(scores))]
        seconds = best.wait_s + best.run_s
        tokens = self.outlook.router.lengths.usual(call.role, call.max_tokens)
        known = [lane.pace for lane in self.outlook.lanes if lane.pace.knows_speed]
        tail_s = best.tail_s
        if known and not best.lane.pace.knows_speed:
            # An untried endpoint is taken to be like the others, or a new replica would give up too early.
            seconds = min(seconds, max(pace.first_token_s + pace.token_s * tokens for pace in known))
            tail_s = min(tail_s, seconds)
        slow_s = seconds * 1.3 + min(max(tail_s, SHORTEST_PAUSE_S), 2 * seconds)
        return Quote(tokens, best.usd, float(best.most_usd), best.lane.usd_in, seconds, slow_s, not known)

    async def complete(self, call: Call, listener: Listener) -> Reply:
        return await Dispatch(self.account, Measured.of(call), listener, self._ends_at - call.keep_s).run()
