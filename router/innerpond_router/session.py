"""The router as one debate sees it: the other side of the seam."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from types import MappingProxyType

from innerpond.model import (
    Call,
    Charge,
    EndpointStatus,
    Listener,
    Prefer,
    Purchase,
    Quote,
    Receipt,
    Recorder,
    Reply,
    Reservation,
    Terms,
    Tier,
)
from innerpond_router.attempts import AttemptTracker
from innerpond_router.budget import Budget
from innerpond_router.dispatch import Dispatch
from innerpond_router.forecast import Forecaster, MeasuredCall
from innerpond_router.meter import Meter
from innerpond_router.policy import Candidate, score
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.tally import most_completion_tokens
from innerpond_router.router import Router
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.state.latency import SHORTEST_PAUSE_S, LatencyEstimate

_REPLY_S = 0.05  # to store the ending and send it
# A prompt is reserved by the byte, so each token that a turn adds to it reserves several.
_RESERVED_PER_TOKEN = 6
_RESERVED_PER_PACKED_TOKEN = 3.2  # on a model that is known to pack words
_HEADROOM = 1.25  # over the role's longest recent reply


class Session:
    """Serves one debate's calls within its terms. It implements `innerpond.model.Model`."""

    def __init__(
        self, router: Router, terms: Terms, began_at: float | None = None, cache_salt: str = ""
    ) -> None:
        self._now = asyncio.get_running_loop().time
        if began_at is None:
            began_at = self._now()
        self._ends_at = began_at + terms.deadline_s - min(_REPLY_S, terms.deadline_s / 50)
        self.forecaster = Forecaster(router, terms, tenant=cache_salt)
        self.budget = Budget(terms.max_cost_usd)
        self.affinity = SessionAffinity(cache_salt)
        self._meter = Meter(self.budget, began_at)
        self._attempts = AttemptTracker(self.forecaster, self._meter, self.affinity)

    def carry_over(self, held_usd: Decimal, purchases: int) -> None:
        """Starts a resumed debate from what it had already spent, and from its count of receipts."""
        self.budget.spent = held_usd
        self._meter.purchases = purchases

    def mark_as_queued(self) -> None:
        """A free slot goes to the tenant that holds fewest. Counted apart, queued work delays no other."""
        self.forecaster.tenant += " queued"

    @property
    def usd_left(self) -> Decimal:
        return self.budget.left

    @property
    def seconds_left(self) -> float:
        return self._ends_at - self._now()

    @property
    def was_limited_by_cap(self) -> bool:
        return self._attempts.was_limited_by_cap

    @property
    def prefer(self) -> Prefer:
        return self.forecaster.terms.prefer

    @cached_property
    def models(self) -> Mapping[str, Tier]:
        """Within a tier, the dearer model is taken to be the better."""
        models: dict[str, Tier] = {}
        for state in sorted(self.forecaster.states, key=lambda state: (-state.rank, -state.usd_out)):
            models.setdefault(state.endpoint.model, state.endpoint.tier)
        return MappingProxyType(models)

    @property
    def endpoints(self) -> Mapping[str, EndpointStatus]:
        states = self.forecaster.states
        now = self._now()
        working = {state.endpoint.name for state in states if not state.health.is_open(now, state.load)}
        statuses = {}
        for state in states:
            endpoint = state.endpoint
            is_failing = endpoint.name not in working
            statuses[endpoint.name] = EndpointStatus(endpoint.model, endpoint.tier, is_failing)
        return statuses

    def context_window(self, tier: Tier | None = None) -> int:
        states = self.forecaster.states
        if tier is not None:
            rank = self.forecaster.nearest(tier)
            states = [state for state in states if state.rank == rank]
        return max(self.forecaster.windows[state] for state in states)

    def has_tier(self, tier: Tier) -> bool:
        return any(state.endpoint.tier == tier for state in self.forecaster.states)

    def rate(self, role: str, endpoint: str, is_good: bool) -> None:
        for state in self.forecaster.states:
            if state.endpoint.name == endpoint:
                state.role_quality.observe(role, is_good, self._now())

    def least_usd(self, call: Call) -> Decimal:
        candidates = self.forecaster.candidates(MeasuredCall.of(call), self._now(), usd=Decimal(0))
        return min((candidate.most_usd for candidate in candidates), default=Decimal(0))

    def quote(self, call: Call) -> Quote | None:
        usd = self._meter.available(call.limits.keep_usd)
        candidates = self.forecaster.candidates(MeasuredCall.of(call), self._now(), usd=usd)
        if not candidates:
            return None
        scores = score(self.forecaster.need(call, math.inf), candidates)
        best = candidates[scores.index(min(scores))]
        lengths = self.forecaster.router.lengths
        tokens = lengths.usual(call.role, call.max_tokens)
        longest = lengths.longest(call.role, call.max_tokens)
        ample = min(longest * _HEADROOM, call.max_tokens)
        measured = [state.latency for state in self.forecaster.states if state.latency.knows_speed]
        seconds, slow_s = _usual_and_slow_s(best, tokens, measured)
        is_packed = call.packed_tokens and best.state.record.packs_words
        reserved_tokens = _RESERVED_PER_PACKED_TOKEN if is_packed else _RESERVED_PER_TOKEN
        return Quote(
            tokens=tokens,
            usd=best.usd,
            most_usd=float(best.most_usd),
            usd_per_token=best.state.usd_in,
            most_usd_per_token=best.state.usd_in * reserved_tokens,
            headroom_usd=_output_usd(best.state, ample) - _output_usd(best.state, longest),
            spare_usd=_output_usd(best.state, call.max_tokens) - _output_usd(best.state, ample),
            seconds=seconds,
            slow_s=slow_s,
            is_guess=not measured,
        )

    async def complete(self, call: Call, listener: Listener) -> Reply:
        ends_at = self._ends_at - call.limits.keep_s
        return await Dispatch(self._attempts, MeasuredCall.of(call), listener, ends_at).run()

    def reserve(self, purchase: Purchase, recorder: Recorder) -> Reservation:
        reservation = self._meter.reserve(purchase, recorder)
        self._meter.begin(reservation)
        return reservation

    def settle(self, reservation: Reservation, charge: Charge) -> Receipt:
        return self._meter.settle(reservation, charge)


def _usual_and_slow_s(
    candidate: Candidate, tokens: float, measured: Sequence[LatencyEstimate]
) -> tuple[float, float]:
    """How long the call usually takes, and how long on a bad day with one failover."""
    seconds = candidate.wait_s + candidate.run_s
    tail_s = candidate.tail_s
    if measured and not candidate.state.latency.knows_speed:
        # An untried endpoint is taken to be like the others, or a new replica would give up too early.
        slowest_s = max(latency.first_token_s + latency.token_s * tokens for latency in measured)
        seconds = min(seconds, slowest_s)
        tail_s = min(tail_s, seconds)
    failover_s = min(max(tail_s, SHORTEST_PAUSE_S), 2 * seconds)
    return seconds, seconds * 1.3 + failover_s


def _output_usd(state: EndpointState, limit: float) -> float:
    return float(state.worst_out * most_completion_tokens(math.ceil(limit)))
