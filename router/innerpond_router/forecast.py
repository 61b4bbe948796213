"""Filters one debate's endpoints on the hard limits, and forecasts a call on each that passes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from innerpond.model import (
    TIERS,
    Call,
    Terms,
    Tier,
    estimate_tokens,
    most_prompt_tokens,
    prompt_tokens,
    tool_tokens,
)
from innerpond_router.policy import WEIGHTS, Candidate, Need
from innerpond_router.providers.tally import most_completion_tokens
from innerpond_router.router import Router
from innerpond_router.state.capabilities import Retries
from innerpond_router.state.endpoint_state import EndpointState

MOST_STRIKES = 3  # failures within one call, after which an endpoint is not tried again for it
_AVOIDED_STRIKES = 10  # scores worse than a demotion, but is not ruled out
_LONGEST_WAIT_S = 60.0
_ANY_USD = Decimal("Infinity")


@dataclass(frozen=True, slots=True)
class MeasuredCall:
    """A call, with its sizes worked out once."""

    call: Call
    prompt_tokens: int
    most_prompt_tokens: int
    shared_tokens: int  # those that other calls of the debate begin with too

    @classmethod
    def of(cls, call: Call) -> "MeasuredCall":
        total = prompt_tokens(call.messages) + tool_tokens(call.tools)
        own = estimate_tokens(call.messages[-1].parts[-1])
        return cls(call, total, most_prompt_tokens(call), shared_tokens=total - own)


class Forecaster:
    """Says which endpoints could take one debate's call, and how long and dear it would be on each."""

    def __init__(self, router: Router, terms: Terms, tenant: str = "") -> None:
        self.router = router
        self.tenant = tenant
        self.terms = terms
        # Lowered when an endpoint overflows. Kept per debate, since odd text can fool the estimate.
        self.windows: dict[EndpointState, int] = {}
        self.warm_tokens: dict[EndpointState, int] = {}  # the prefix that each has already read
        self.last_copies: dict[str, EndpointState] = {}  # the copy of each fleet that it last used
        self.models: dict[str, str] = {}  # the model that each role or side last had
        self._states: list[EndpointState] = []
        self._ranks: set[int] = set()
        self._version = -1
        self._follow_drains()

    @property
    def states(self) -> list[EndpointState]:
        """The endpoints that the debate may use. If all are drained they stay, so that it can be planned."""
        self._follow_drains()
        return self._states

    def nearest(self, tier: Tier) -> int:
        """The rank of the tier in service that is nearest to this one; of two equally near, the higher."""
        self._follow_drains()
        wanted = TIERS.index(tier)
        return min(self._ranks, key=lambda rank: (abs(rank - wanted), -rank))

    def _follow_drains(self) -> None:
        router = self.router
        if self._version == router.registry.version:
            return
        self._version = router.registry.version
        # The one place where privacy is enforced: nothing else ever sees the other endpoints.
        self._states = router.serving(self.terms.privacy) or router.states_for(self.terms.privacy)
        self._ranks = {state.rank for state in self._states}
        for state in self._states:
            self.windows.setdefault(state, state.endpoint.context_window)

    def need(self, call: Call, seconds: float) -> Need:
        prefer = "cost" if call.limits.thrifty else self.terms.prefer
        tier = call.tier
        if prefer == "quality" and tier == "medium" and not call.model:
            tier = "large"
        tier = min(tier, call.limits.most_tier, key=TIERS.index)
        tier = max(tier, call.least_tier, key=TIERS.index)
        return Need(
            self.nearest(tier),
            WEIGHTS[prefer],
            seconds,
            may_explore=call.restartable and not call.limits.thrifty,
            must_differ=call.must_differ,
        )

    def candidates(
        self,
        measured: MeasuredCall,
        now: float,
        seconds: float = math.inf,
        strikes: Mapping[EndpointState, int] | None = None,
        retries: Mapping[EndpointState, Retries] | None = None,
        usd: Decimal = _ANY_USD,
    ) -> list[Candidate]:
        """A forecast for each endpoint that could take the call within `seconds`, whatever its price.

        One that would cost more than `usd` goes without the thinking that nobody asked for. `strikes` counts
        this call's failures on each endpoint, and `retries` holds what it has given up for each.
        """
        call = measured.call
        least_rank = 0 if call.least_tier == "small" else self.nearest(call.least_tier)
        most_rank = self.nearest(call.tier) if call.stays_on_tier else math.inf
        candidates = []
        for state in self.states:
            health = state.health
            strike_count = strikes.get(state, 0) if strikes else 0
            if not least_rank <= state.rank <= most_rank or self._spare_tokens(measured, state) < 0:
                continue
            if state.record.is_drained or (call.endpoint and call.endpoint != state.endpoint.name):
                continue
            if strike_count >= MOST_STRIKES or (strike_count and health.is_open(now, state.load)):
                continue
            if now < health.locked_until or health.ready_at - now > min(seconds, _LONGEST_WAIT_S):
                continue
            waived = state.capabilities.waived(call, self.tenant, now)
            if retries and state in retries:
                waived |= retries[state].waived
            candidate = self._forecast(measured, state, now, strike_count, waived, is_sparing=False)
            if candidate.thinking.tokens and (candidate.most_usd > usd or call.limits.thrifty):
                sparing = self._forecast(measured, state, now, strike_count, waived, is_sparing=True)
                if sparing.most_usd < candidate.most_usd:
                    candidate = replace(sparing, spares_thinking=True)
            if candidate.rate_wait_s <= max(0.0, seconds):
                candidates.append(candidate)
        return candidates

    def _spare_tokens(self, measured: MeasuredCall, state: EndpointState) -> int:
        return self.windows[state] - measured.prompt_tokens - measured.call.max_tokens

    def _forecast(
        self,
        measured: MeasuredCall,
        state: EndpointState,
        now: float,
        strikes: int,
        waived: frozenset[str],
        is_sparing: bool,
    ) -> Candidate:
        call = measured.call
        endpoint = state.endpoint
        latency = state.latency

        thinking = state.thinking.plan(call, self.tenant, waived, is_sparing)
        spare_tokens = self._spare_tokens(measured, state)
        if thinking.tokens >= spare_tokens:
            thinking = replace(thinking, tokens=spare_tokens, can_grow=False)
        tool_contexts, context_tokens = state.tool_contexts.find(call, self.tenant, now)
        most_prompt = measured.most_prompt_tokens + context_tokens
        packed_tokens = call.packed_tokens if state.record.packs_words else 0
        reply_tokens = call.max_tokens + thinking.tokens
        most_usd = state.worst_in * (most_prompt - packed_tokens)
        most_usd += state.worst_out * most_completion_tokens(reply_tokens)
        most_usd += endpoint.price.per_call

        cached = min(measured.shared_tokens, self.warm_tokens.get(state, 0)) * latency.cache_share
        fresh = measured.prompt_tokens - cached
        output = self.router.lengths.usual(call.role, call.max_tokens) + thinking.usual_tokens
        prefill_factor = latency.prefill_factor(fresh)
        silence_s = latency.thinking_s(thinking.tokens) if state.thinking.is_hidden else 0.0
        is_avoided = call.avoid and not call.avoid.isdisjoint((endpoint.name, endpoint.label))
        if is_avoided or _is_other_model(call, endpoint.model):
            strikes += _AVOIDED_STRIKES
        rate_wait_s = state.rate_wait_s(now, self.tenant, measured.prompt_tokens, reply_tokens)
        return Candidate(
            state,
            wait_s=max(state.wait_s(now, self.tenant), rate_wait_s),
            rate_wait_s=rate_wait_s,
            run_s=latency.first_token_s * prefill_factor + latency.token_s * output,
            tail_s=latency.tail_s * prefill_factor,
            silence_s=silence_s,
            usd=fresh * state.usd_in + cached * state.usd_cached + output * state.usd_out,
            most_usd=most_usd,
            most_prompt_tokens=most_prompt,
            thinking=thinking,
            waived=waived,
            tool_contexts=tool_contexts,
            fresh_tokens=fresh,
            failure_rate=state.health.failure_rate(now),
            ruled_out_rate=state.role_quality.ruled_out_rate(call.role, now),
            idle_s=0.0 if state.load else now - latency.seen_at,
            strikes=strikes,
            is_broken=state.health.is_open(now, state.load),
            has_opponents_model=endpoint.model in [self.models.get(role) for role in call.opposes],
        )


def _is_other_model(call: Call, model: str) -> bool:
    """Whether the call names another model than this, and its limits allow that model's tier."""
    is_allowed = TIERS.index(call.tier) <= TIERS.index(call.limits.most_tier)
    return bool(call.model) and is_allowed and model != call.model
