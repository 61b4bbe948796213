"""Scores the endpoints that may take a call, and picks one. Pure: no clock, no I/O.

Everything is scored in seconds. Dollars are turned into seconds at a rate that `prefer` sets.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from innerpond.model import TIERS, Prefer
from innerpond_router.state.endpoint_state import EndpointState

Choice = Literal["best", "explore", "diversity", "promotion", "demotion", "last_resort", "failover", "hedge"]


@dataclass(frozen=True, slots=True)
class ScoreWeights:
    usd_per_s: float  # what saving one second is worth
    loyalty_s: float  # how much faster a higher tier must run before its speed counts
    demotion_s: float  # the wait that is as bad as dropping one tier


WEIGHTS: dict[Prefer, ScoreWeights] = {
    "cost": ScoreWeights(0.00005, 30, 120),
    "balanced": ScoreWeights(0.001, 5, 60),
    "latency": ScoreWeights(0.02, 0, 15),
    "quality": ScoreWeights(0.001, 5, 300),
}

_PROMOTION_S = 0.5
_RETRY_S = 35.0  # worse than most promotions, better than most demotions
_MISFIT_S = 20.0  # a turn that is ruled out is paid for and waited for twice
_LATE_S = 1000.0
_BROKEN_S = 10_000.0
_EXPLORE = 0.05


@dataclass(slots=True, eq=False)
class Candidate:
    """An endpoint that passed the hard limits, and the forecast for this call on it."""

    state: EndpointState
    wait_s: float  # queued, or rate-limited
    run_s: float
    tail_s: float  # its first token is late after this
    usd: float
    most_usd: Decimal
    thinking_tokens: int
    fresh_tokens: float
    failure_rate: float
    misfit: float  # the share of its turns in this role that were ruled out
    idle_s: float  # since we last heard how fast it is; 0 while a call is out
    strikes: int  # failures in this call
    is_broken: bool
    is_rivals: bool  # an opposing role uses its model


@dataclass(frozen=True, slots=True)
class Need:
    rank: int  # of the tier to aim for
    weights: ScoreWeights
    seconds: float
    may_explore: bool = False
    must_differ: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    candidate: Candidate
    reason: str
    may_hedge: bool = True
    choice: Choice = "best"


Policy = Callable[[Need, Sequence[Candidate], random.Random], Decision]


def choose(need: Need, candidates: Sequence[Candidate], rng: random.Random) -> Decision:
    scores = score(need, candidates)
    at = min(range(len(scores)), key=scores.__getitem__)
    best = candidates[at]
    if need.may_explore and not need.must_differ and (probe := _worth_a_look(need, candidates, best, rng)):
        reason = f"It is on the {TIERS[need.rank]} tier, and its speed is due to be measured."
        return Decision(probe, reason, choice="explore")
    # Where it costs little, opposing roles get different models.
    if best.is_rivals:
        margin = _LATE_S if need.must_differ else scores[at] * 1.1 + 0.1
        for other, other_score in zip(candidates, scores, strict=True):
            if other_score <= margin and other.state.rank == best.state.rank and not other.is_rivals:
                reason = "It is nearly as good as the best, and the opposing role has another model."
                return Decision(other, reason, choice="diversity")
    steps = best.state.rank - need.rank
    choice: Choice = "promotion" if steps > 0 else "demotion" if steps else "best"
    return Decision(best, _reason(need, candidates, best), choice="last_resort" if best.is_broken else choice)


def score(need: Need, candidates: Sequence[Candidate]) -> list[float]:
    weights = need.weights
    home = [c for c in candidates if c.state.rank == need.rank and not (c.is_broken or c.strikes)]
    home_run = min((c.run_s for c in home), default=0.0)
    home_usd = min((c.usd for c in candidates if c.state.rank >= need.rank), default=0.0)
    scores = []
    for c in candidates:
        steps, run, usd = c.state.rank - need.rank, c.run_s, c.usd
        if steps > 0:
            run = max(run, min(home_run, run + weights.loyalty_s)) + _PROMOTION_S * steps
        elif steps < 0:  # being cheaper is no reason to drop a tier; only the cap is
            run, usd = run - weights.demotion_s * steps, max(usd, home_usd)
        seconds = (
            c.wait_s + run + c.failure_rate * (c.run_s + 2) + c.misfit * _MISFIT_S + c.strikes * _RETRY_S
        )
        if (overrun := c.wait_s + c.run_s - need.seconds) > 0:
            seconds += _LATE_S + overrun
        scores.append(seconds + usd / weights.usd_per_s + _BROKEN_S * c.is_broken)
    return scores


def _worth_a_look(
    need: Need, candidates: Sequence[Candidate], best: Candidate, rng: random.Random
) -> Candidate | None:
    """An endpoint that would win if it were quick now. The slower it last was, the rarer the look."""
    is_due = rng.random() < _EXPLORE
    most_usd = best.usd + best.run_s / 2 * need.weights.usd_per_s
    stale = [
        c
        for c in candidates
        if c.idle_s > min(300, max(10, 10 * (c.run_s - best.run_s)))
        and (is_due or c.idle_s == float("inf"))
        and c.state.rank == need.rank
        and c.usd <= most_usd
        and not (c.is_broken or c.strikes or c.wait_s > 0 or c.misfit > 0.2)
    ]
    return None if best in stale else max(stale, key=lambda c: c.idle_s, default=None)


def _reason(need: Need, candidates: Sequence[Candidate], best: Candidate) -> str:
    tier = TIERS[need.rank]
    forecast = f"about {best.wait_s + best.run_s:.1f} s and ${best.usd:.5f}"
    home = [c for c in candidates if c.state.rank == need.rank]
    if best.is_broken or best.strikes:
        return f"It has been failing, but nothing better is left; it should take {forecast}."
    if best.state.rank == need.rank:
        place = "the only usable endpoint" if len(home) == 1 else f"the best of {len(home)} endpoints"
        return f"It is {place} on the {tier} tier, at {forecast}."
    working = [c for c in home if not (c.is_broken or c.strikes)]
    if not home:
        why = "has no endpoint that is usable within this call's limits"
    elif not working:
        why = "is failing"
    elif all(c.misfit > 0.2 for c in working):
        why = "has had its turns in this role ruled out"
    elif (soonest := min(working, key=lambda c: c.wait_s + c.run_s)).wait_s > 0:
        why = f"is busy for about {soonest.wait_s:.1f} s"
    else:
        why = f"would take about {soonest.run_s:.1f} s and ${soonest.usd:.5f}"
    return f"The {tier} tier {why}, and this {best.state.endpoint.tier} endpoint should take {forecast}."
