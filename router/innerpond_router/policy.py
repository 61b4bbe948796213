"""Scores the endpoints that may take a call, and picks one. Pure: no clock, no I/O.

Everything is scored in seconds. Dollars are turned into seconds at a rate that `prefer` sets.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from innerpond.model import TIERS, Prefer
from innerpond_router.providers.attempt import Thinking, ToolContext
from innerpond_router.state.endpoint_state import EndpointState

Choice = Literal["best", "explore", "diversity", "promotion", "demotion", "last_resort", "failover", "hedge"]


@dataclass(frozen=True, slots=True)
class ScoreWeights:
    """How one value of `prefer` trades money, speed and tier against each other."""

    usd_per_s: float  # what saving one second is worth
    loyalty_s: float  # how much faster a higher tier must run before its speed counts
    demotion_s: float  # the wait that is as bad as dropping one tier


WEIGHTS: dict[Prefer, ScoreWeights] = {
    "cost": ScoreWeights(usd_per_s=0.00005, loyalty_s=30, demotion_s=120),
    "balanced": ScoreWeights(usd_per_s=0.001, loyalty_s=5, demotion_s=60),
    "latency": ScoreWeights(usd_per_s=0.02, loyalty_s=0, demotion_s=15),
    "quality": ScoreWeights(usd_per_s=0.001, loyalty_s=5, demotion_s=300),
}

# Penalties, in seconds.
_PROMOTION_S = 0.5
_FAILOVER_S = 2  # lost to a failure, beyond the failed call itself
_RETRY_S = 35.0  # worse than most promotions, better than most demotions
_RULED_OUT_S = 20.0  # a turn that is ruled out is paid for and waited for twice
_LATE_S = 1000.0
_BROKEN_S = 10_000.0

_EXPLORE_RATE = 0.05
_SOONEST_STALE_S = 10
_LATEST_STALE_S = 300
_POOR_FIT = 0.2  # an endpoint with more of its turns ruled out is bad at the role


@dataclass(slots=True, eq=False)
class Candidate:
    """An endpoint that passed the hard limits, and the forecast for this call on it."""

    state: EndpointState
    wait_s: float  # queued, or rate-limited
    run_s: float
    tail_s: float  # its first token is late after this
    silence_s: float  # and after this much more, since it shows nothing while it thinks
    usd: float  # the expected cost
    most_usd: Decimal  # the worst case, which is reserved
    most_prompt_tokens: int
    thinking: Thinking
    waived: frozenset[str]  # the options that it would be asked without
    tool_contexts: Mapping[int, ToolContext]
    fresh_tokens: float  # of the prompt, not expected to be cached
    failure_rate: float
    ruled_out_rate: float  # the share of its turns in this role that were ruled out
    idle_s: float  # since its latency was last measured; 0 while a call is out
    strikes: int  # failures in this call
    is_broken: bool  # its circuit breaker is open
    has_opponents_model: bool  # an opposing role uses its model
    spares_thinking: bool = False  # it would have thought, but for the cap
    rate_wait_s: float = 0.0  # the part of the wait that rate limits account for

    def failure_cost_s(self, run_s: float) -> float:
        """The time that failures are expected to add to a call that runs this long."""
        return self.failure_rate * (run_s + _FAILOVER_S)


@dataclass(frozen=True, slots=True)
class Need:
    """What one call asks of the endpoint that takes it."""

    rank: int  # of the tier to aim for
    weights: ScoreWeights
    seconds: float  # until the call must end
    may_explore: bool = False
    must_differ: bool = False  # from the model of an opposing role


@dataclass(frozen=True, slots=True)
class Decision:
    """The endpoint that a policy chose, and why."""

    candidate: Candidate
    reason: str
    may_hedge: bool = True
    choice: Choice = "best"


Policy = Callable[[Need, Sequence[Candidate], random.Random], Decision]


def choose(need: Need, candidates: Sequence[Candidate], rng: random.Random) -> Decision:
    scores = score(need, candidates)
    best_score = min(scores)
    best = candidates[scores.index(best_score)]

    if need.may_explore and not need.must_differ:
        probe = _pick_probe(need, candidates, best, rng)
        if probe:
            reason = f"It is on the {TIERS[need.rank]} tier, and its speed is due to be measured."
            return Decision(probe, reason, choice="explore")

    # Where it costs little, opposing roles get different models.
    if best.has_opponents_model:
        worst_allowed = _LATE_S if need.must_differ else best_score * 1.1 + 0.1
        for other, other_score in zip(candidates, scores, strict=True):
            is_alternative = other.state.rank == best.state.rank and not other.has_opponents_model
            if is_alternative and other_score <= worst_allowed:
                reason = "It is nearly as good as the best, and the opposing role has another model."
                return Decision(other, reason, choice="diversity")

    return Decision(best, _reason(need, candidates, best), choice=_kind_of_choice(need, best))


def score(need: Need, candidates: Sequence[Candidate]) -> list[float]:
    """What the call would cost on each candidate, in seconds. The lowest is the best."""
    weights = need.weights
    working_on_tier = [c for c in candidates if c.state.rank == need.rank and not _is_failing(c)]
    tier_run_s = min((c.run_s for c in working_on_tier), default=0.0)
    tier_usd = min((c.usd for c in candidates if c.state.rank >= need.rank), default=0.0)

    scores = []
    for candidate in candidates:
        tiers_above = candidate.state.rank - need.rank
        run_s = candidate.run_s
        usd = candidate.usd
        if tiers_above > 0:
            # The first `loyalty_s` of its lead over the wanted tier does not count.
            run_s = max(run_s, min(tier_run_s, run_s + weights.loyalty_s))
            run_s += _PROMOTION_S * tiers_above
        elif tiers_above < 0:
            run_s += weights.demotion_s * abs(tiers_above)
            usd = max(usd, tier_usd)  # being cheaper is no reason to drop a tier; only the cap is

        seconds = candidate.wait_s + run_s
        seconds += candidate.failure_cost_s(candidate.run_s)
        seconds += candidate.ruled_out_rate * _RULED_OUT_S
        seconds += candidate.strikes * _RETRY_S
        overrun_s = candidate.wait_s + candidate.run_s - need.seconds
        if overrun_s > 0:
            seconds += _LATE_S + overrun_s
        seconds += usd / weights.usd_per_s
        if candidate.is_broken:
            seconds += _BROKEN_S
        scores.append(seconds)
    return scores


def _is_failing(candidate: Candidate) -> bool:
    return candidate.is_broken or candidate.strikes > 0


def _pick_probe(
    need: Need, candidates: Sequence[Candidate], best: Candidate, rng: random.Random
) -> Candidate | None:
    """An endpoint whose latency is out of date, and that would win if it turned out to be quick."""
    is_due = rng.random() < _EXPLORE_RATE
    most_usd = best.usd + best.run_s / 2 * need.weights.usd_per_s
    stale = []
    for candidate in candidates:
        is_untried = candidate.idle_s == math.inf
        if not (is_due or is_untried):
            continue
        if candidate.state.rank != need.rank or candidate.usd > most_usd:
            continue
        if _is_failing(candidate) or candidate.wait_s > 0 or candidate.ruled_out_rate > _POOR_FIT:
            continue
        # The slower it last was, the more rarely it is probed.
        slower_by_s = candidate.run_s - best.run_s
        stale_after_s = min(_LATEST_STALE_S, max(_SOONEST_STALE_S, 10 * slower_by_s))
        if candidate.idle_s > stale_after_s:
            stale.append(candidate)
    if best in stale:
        return None
    return max(stale, key=lambda candidate: candidate.idle_s, default=None)


def _kind_of_choice(need: Need, best: Candidate) -> Choice:
    if best.is_broken:
        return "last_resort"
    if best.state.rank > need.rank:
        return "promotion"
    if best.state.rank < need.rank:
        return "demotion"
    return "best"


def _reason(need: Need, candidates: Sequence[Candidate], best: Candidate) -> str:
    tier = TIERS[need.rank]
    forecast = f"about {best.wait_s + best.run_s:.1f} s and ${best.usd:.5f}"
    on_tier = [c for c in candidates if c.state.rank == need.rank]
    if _is_failing(best):
        return f"It has been failing, but nothing better is left; it should take {forecast}."
    if best.state.rank != need.rank:
        why = _why_passed_over(on_tier)
        return f"The {tier} tier {why}, and this {best.state.endpoint.tier} endpoint should take {forecast}."
    if len(on_tier) == 1:
        return f"It is the only usable endpoint on the {tier} tier, at {forecast}."
    return f"It is the best of {len(on_tier)} endpoints on the {tier} tier, at {forecast}."


def _why_passed_over(on_tier: Sequence[Candidate]) -> str:
    if not on_tier:
        return "has no endpoint that is usable within this call's limits"
    working = [c for c in on_tier if not _is_failing(c)]
    if not working:
        return "is failing"
    if all(c.ruled_out_rate > _POOR_FIT for c in working):
        return "has had its turns in this role ruled out"
    soonest = min(working, key=lambda c: c.wait_s + c.run_s)
    if soonest.wait_s > 0:
        return f"is busy for about {soonest.wait_s:.1f} s"
    return f"would take about {soonest.run_s:.1f} s and ${soonest.usd:.5f}"
