"""How many queued debates a replica runs at once, so that other work hardly notices them."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from innerpond_router.state.allowances import amounts
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_serving.runs.run import Run

_LEAST = 2  # that may run however busy the CPU is, so that the queue always moves
_STEP = 1  # by which the limit rises at each sample
_AHEAD = 3  # by which it may exceed what runs
_BACK_OFF = 0.9
_SMOOTHING = 0.3
_COMPANY_S = 30.0  # after other work, for which more is expected
_SLOTS_FOR_EACH_OPENING = 6  # a debate opens with one call, and only then makes several at once
_MOST_RATE_WAIT_S = 0.5  # enough to keep a rate limit in full use
_USUAL_CALL = amounts(prompt_tokens=500, reply_tokens=500)


@dataclass(frozen=True, slots=True)
class Strain:
    """How hard the process works."""

    cpu: float  # of one core
    lag_s: float  # by which the event loop is late
    write_s: float  # that a write to the store takes


# Even with nothing else here, other replicas' work waits for the same store.
_MOST_ALONE = Strain(cpu=0.8, lag_s=0.03, write_s=0.03)
_MOST_IN_COMPANY = Strain(cpu=0.55, lag_s=0.01, write_s=0.012)


class Pace:
    """A limit that creeps up while the process is at ease, and falls when it is not. It only computes."""

    def __init__(self) -> None:
        self.limit: float = _LEAST
        self._strain = Strain(0, 0, 0)
        self._quickest_write_s = math.inf
        self._company_at = -math.inf

    def observe(self, now: float, sample: Strain, from_queue: int, others: int) -> None:
        if others:
            self._company_at = now
        if sample.write_s:
            self._quickest_write_s = min(self._quickest_write_s, sample.write_s)
        write_s = max(0, sample.write_s - self._quickest_write_s)  # a distant store is not a strained one
        strain = self._strain = Strain(
            cpu=self._strain.cpu + _SMOOTHING * (sample.cpu - self._strain.cpu),
            lag_s=self._strain.lag_s + _SMOOTHING * (sample.lag_s - self._strain.lag_s),
            write_s=self._strain.write_s + _SMOOTHING * (write_s - self._strain.write_s),
        )
        most = _MOST_IN_COMPANY if now < self._company_at + _COMPANY_S else _MOST_ALONE
        if strain.cpu > most.cpu or strain.lag_s > most.lag_s or strain.write_s > most.write_s:
            self.limit = max(_LEAST, min(self.limit, from_queue * _BACK_OFF))
        else:  # never far above what runs, or a burst would start before its cost was felt
            self.limit = min(self.limit + _STEP, from_queue + _AHEAD)


def has_places(from_queue: int, running: int, places: int) -> bool:
    """The queue takes at most half of a replica's places, and none of its last quarter."""
    return from_queue < max(1, places // 2) and running < max(1, places * 3 // 4)


def endpoints_have_room(states: Sequence[EndpointState], from_queue: Collection[Run], now: float) -> bool:
    """While every tier has half of its slots free. In an outage the queue waits, or all of it would fail."""
    if not any_takes_calls(states, now) or _a_tier_is_at_its_rate(states, now):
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
    return any(_takes_calls(state, now) and not _is_at_its_rate(state, now) for state in states)


def _a_tier_is_at_its_rate(states: Sequence[EndpointState], now: float) -> bool:
    """Only one that has calls counts, or a quota that is gone for the day would stop the other tiers too."""
    in_use = {state.rank for state in states if state.load and _is_at_its_rate(state, now)}
    with_room = {state.rank for state in states if any_takes_calls([state], now)}
    return bool(in_use - with_room)


def _is_at_its_rate(state: EndpointState, now: float) -> bool:
    """Whether `rpm`, `tpm` or the provider's headers would hold a new call back."""
    by_headers_s = state.allowances.wait_s(_USUAL_CALL, len(state.record.unsent), now)
    return max(state.rate.backlog_s(now), by_headers_s) > _MOST_RATE_WAIT_S


def _takes_calls(state: EndpointState, now: float) -> bool:
    health = state.health
    return not (state.wait_s(now) > 0 or health.is_open(now, state.load) or now < health.locked_until)
