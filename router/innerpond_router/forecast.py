"""Filters one debate's endpoints on the hard limits, and forecasts a call on each that passes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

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
from innerpond_router.router import Router
from innerpond_router.state.endpoint_state import EndpointState

MOST_STRIKES = 3
_AVOIDED_STRIKES = 10  # scores worse than a demotion, but is not ruled out
_LONGEST_WAIT_S = 60.0


@dataclass(frozen=True, slots=True)
class Measured:
    """A call, with its sizes worked out once."""

    call: Call
    prompt_tokens: int
    most_prompt_tokens: int
    shared_tokens: int  # those that other calls of the debate begin with too

    @classmethod
    def of(cls, call: Call) -> "Measured":
        total = prompt_tokens(call.messages) + tool_tokens(call.tools)
        return cls(
            call, total, most_prompt_tokens(call), total - estimate_tokens(call.messages[-1].parts[-1])
        )


@dataclass
class Forecaster:
    router: Router
    terms: Terms
    warm_tokens: dict[EndpointState, int] = field(
        default_factory=dict
    )  # the prefix that each has already read
    models: dict[str, str] = field(default_factory=dict)  # that each role last had

    def __post_init__(self) -> None:
        # The one place where privacy is enforced: nothing else ever sees the other lanes.
        self.states = self.router.states_for(self.terms.privacy)
        # Lowered when an endpoint overflows. Kept per debate, since odd text can fool the estimate.
        self.windows = {state: state.endpoint.context_window for state in self.states}
        self._ranks = {state.rank for state in self.states}

    def nearest(self, tier: Tier) -> int:
        """The rank of the configured tier nearest to this one; of two equally near, the higher."""
        wanted = TIERS.index(tier)
        return min(self._ranks, key=lambda rank: (abs(rank - wanted), -rank))

    def need(self, call: Call, seconds: float) -> Need:
        prefer = "cost" if call.thrifty else self.terms.prefer
        tier = "large" if prefer == "quality" and call.tier == "medium" else call.tier
        tier = max(min(tier, call.most_tier, key=TIERS.index), call.least_tier, key=TIERS.index)
        return Need(
            self.nearest(tier),
            WEIGHTS[prefer],
            seconds,
            may_explore=call.restartable and not call.thrifty,
            must_differ=call.must_differ,
        )

    def candidates(
        self,
        measured: Measured,
        now: float,
        seconds: float = math.inf,
        strikes: Mapping[EndpointState, int] | None = None,
    ) -> list[Candidate]:
        call, prompt = measured.call, measured.prompt_tokens
        least = self.nearest(call.least_tier) if call.least_tier != "small" else 0
        tokens = self.router.lengths.usual(call.role, call.max_tokens)
        rivals = {self.models.get(role) for role in call.opposes}
        found = []
        for state in self.states:
            endpoint, latency, health = state.endpoint, state.latency, state.health
            struck = strikes.get(state, 0) if strikes else 0
            spare = self.windows[state] - prompt - call.max_tokens
            if state.rank < least or spare < 0 or struck >= MOST_STRIKES or now < health.locked_until:
                continue
            thinking = min(state.capabilities.allowance, spare)
            most_usd = state.worst_in * measured.most_prompt_tokens + state.worst_out * (
                call.max_tokens + thinking
            )
            most_usd += endpoint.price.per_call
            is_broken = health.is_open(now, state.load)
            if health.ready_at - now > min(seconds, _LONGEST_WAIT_S) or (is_broken and struck):
                continue
            cached = min(measured.shared_tokens, self.warm_tokens.get(state, 0)) * latency.cache_share
            size, output = latency.size(prompt - cached), tokens + state.capabilities.usual_thinking
            found.append(
                Candidate(
                    state,
                    wait_s=state.wait_s(now),
                    run_s=latency.first_token_s * size + latency.token_s * output,
                    tail_s=latency.tail_s * size,
                    usd=(prompt - cached) * state.usd_in + cached * state.usd_cached + output * state.usd_out,
                    most_usd=most_usd,
                    thinking_tokens=thinking,
                    fresh_tokens=prompt - cached,
                    failure_rate=health.failure_rate(now),
                    misfit=state.role_quality.misfit(call.role, now),
                    idle_s=0.0 if state.load else now - latency.seen_at,
                    strikes=struck + _AVOIDED_STRIKES * (endpoint.name in call.avoid),
                    is_broken=is_broken,
                    is_rivals=endpoint.model in rivals,
                )
            )
        return found
