"""Limits how many queued debates a replica runs at once, so that they do not slow its other work."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from innerpond_router.state.allowances import amounts
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_serving.runs.run import Run

_LOWEST_LIMIT = 2  # however busy the process is, so that the queue always moves
_INCREASE = 1  # of the limit, at each sample that shows no overload
_DECREASE = 0.9  # the limit's share of the running debates, after a sample that shows overload
_HEADROOM = 3  # by which the limit may exceed the running debates
_SMOOTHING = 0.3  # the weight of a new sample
_OTHER_WORK_S = 30.0  # for which more unqueued work is expected, after the last was seen
_SLOTS_FOR_EACH_OPENING = 6  # a debate opens with one call, and only then makes several at once
_MOST_RATE_WAIT_S = 0.5  # enough to keep a rate limit in full use
_USUAL_CALL = amounts(prompt_tokens=500, reply_tokens=500)


@dataclass(frozen=True, slots=True)
class ProcessLoad:
    """How busy this process is."""

    cpu: float  # as a share of one core
    lag_s: float  # by which the event loop is late
    write_s: float  # that a write to the store takes

    def moved_towards(self, sample: "ProcessLoad") -> "ProcessLoad":
        """One step of an exponential moving average."""
        return ProcessLoad(
            cpu=self.cpu + _SMOOTHING * (sample.cpu - self.cpu),
            lag_s=self.lag_s + _SMOOTHING * (sample.lag_s - self.lag_s),
            write_s=self.write_s + _SMOOTHING * (sample.write_s - self.write_s),
        )

    def exceeds(self, ceiling: "ProcessLoad") -> bool:
        return self.cpu > ceiling.cpu or self.lag_s > ceiling.lag_s or self.write_s > ceiling.write_s


# There is a ceiling even with no other work here, since other replicas wait for the same store.
_CEILING = ProcessLoad(cpu=0.8, lag_s=0.03, write_s=0.03)
_CEILING_BESIDE_OTHER_WORK = ProcessLoad(cpu=0.55, lag_s=0.01, write_s=0.012)


class AdaptiveLimit:
    """A concurrency limit that follows the process's load: additive increase, multiplicative decrease."""

    def __init__(self) -> None:
        self.limit: float = _LOWEST_LIMIT
        self._load = ProcessLoad(cpu=0, lag_s=0, write_s=0)
        self._quickest_write_s = math.inf
        self._other_work_at = -math.inf

    def observe(self, now: float, sample: ProcessLoad, from_queue: int, others: int) -> None:
        """`from_queue` and `others` count the running debates that were queued, and those that were not."""
        if others:
            self._other_work_at = now
        if sample.write_s:
            self._quickest_write_s = min(self._quickest_write_s, sample.write_s)
        # Only the excess counts, or a distant store would pass for an overloaded one.
        excess_write_s = max(0, sample.write_s - self._quickest_write_s)
        self._load = self._load.moved_towards(replace(sample, write_s=excess_write_s))

        ceiling = _CEILING_BESIDE_OTHER_WORK if now < self._other_work_at + _OTHER_WORK_S else _CEILING
        if self._load.exceeds(ceiling):
            self.limit = max(_LOWEST_LIMIT, min(self.limit, from_queue * _DECREASE))
        else:  # never far above what runs, or a burst would start before its cost was measured
            self.limit = min(self.limit + _INCREASE, from_queue + _HEADROOM)


def has_places(from_queue: int, running: int, places: int) -> bool:
    """The queue takes at most half of a replica's places, and none of its last quarter."""
    return from_queue < max(1, places // 2) and running < max(1, places * 3 // 4)


def endpoints_have_room(states: Sequence[EndpointState], from_queue: Collection[Run], now: float) -> bool:
    """Whether every tier has half of its slots free. False in an outage, or the whole queue would fail."""
    if not any_takes_calls(states, now) or _is_a_tier_rate_limited(states, now):
        return False
    slots: Counter[int] = Counter()
    load: Counter[int] = Counter()
    for state in states:
        slots[state.rank] += state.slots.most_for_one
        load[state.rank] += state.load
    about_to_call = sum(not (run.transcript.open_calls or run.transcript.receipts) for run in from_queue)
    if any(2 * (load[rank] + about_to_call) >= slots[rank] for rank in slots):
        return False
    opening = sum(1 for run in from_queue if run.transcript.panel and not run.transcript.finished)
    return opening < max(1, min(slots.values()) // _SLOTS_FOR_EACH_OPENING)


def any_takes_calls(states: Sequence[EndpointState], now: float) -> bool:
    return any(_takes_calls(state, now) and not _is_rate_limited(state, now) for state in states)


def _is_a_tier_rate_limited(states: Sequence[EndpointState], now: float) -> bool:
    """Only a tier with calls in flight counts, or a used-up daily quota would stop the other tiers too."""
    in_use = {state.rank for state in states if state.load and _is_rate_limited(state, now)}
    with_room = {state.rank for state in states if any_takes_calls([state], now)}
    return bool(in_use - with_room)


def _is_rate_limited(state: EndpointState, now: float) -> bool:
    """Whether `rpm`, `tpm` or the provider's headers would hold a new call back."""
    by_headers_s = state.allowances.wait_s(_USUAL_CALL, len(state.record.unsent), now)
    return max(state.rate.backlog_s(now), by_headers_s) > _MOST_RATE_WAIT_S


def _takes_calls(state: EndpointState, now: float) -> bool:
    health = state.health
    return not (state.wait_s(now) > 0 or health.is_open(now, state.load) or now < health.locked_until)
