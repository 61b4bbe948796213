"""How many queued debates a replica runs at once, so that other work hardly notices them."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from innerpond_router.state.endpoint_state import EndpointState
from innerpond_serving.runs.run import Run

_LEAST = 2  # that may run however busy the CPU is, so that the queue always moves
_STEP = 2  # by which the limit rises at each sample
_BACK_OFF = 0.9
_SMOOTHING = 0.3
_COMPANY_S = 30.0  # after other work, for which more is expected
_SLOTS_FOR_EACH_OPENING = 6  # a debate opens with one call, and only then makes several at once


@dataclass(frozen=True, slots=True)
class Strain:
    """How hard the process works."""

    cpu: float  # of one core
    lag_s: float  # by which the event loop is late


_MOST_ALONE = Strain(cpu=0.85, lag_s=0.05)
_MOST_IN_COMPANY = Strain(cpu=0.65, lag_s=0.015)


class Pace:
    """A limit that creeps up while the process is at ease, and falls when it is not. It only computes."""

    def __init__(self) -> None:
        self.limit: float = _LEAST
        self._strain = Strain(0, 0)
        self._company_at = -math.inf

    def observe(self, now: float, sample: Strain, from_queue: int, others: int) -> None:
        if others:
            self._company_at = now
        strain = self._strain = Strain(
            cpu=self._strain.cpu + _SMOOTHING * (sample.cpu - self._strain.cpu),
            lag_s=self._strain.lag_s + _SMOOTHING * (sample.lag_s - self._strain.lag_s),
        )
        most = _MOST_IN_COMPANY if now < self._company_at + _COMPANY_S else _MOST_ALONE
        if strain.cpu > most.cpu or strain.lag_s > most.lag_s:
            self.limit = max(_LEAST, min(self.limit, from_queue * _BACK_OFF))
        else:  # never far above what runs, or a burst would start before its cost was felt
            self.limit = min(self.limit + _STEP, from_queue + 2 * _STEP)


def has_places(from_queue: int, running: int, places: int) -> bool:
    """The queue takes at most half of a replica's places, and none of its last quarter."""
    return from_queue < max(1, places // 2) and running < max(1, places * 3 // 4)


def endpoints_have_room(states: Sequence[EndpointState], from_queue: Collection[Run], now: float) -> bool:
    """While every tier has half of its slots free. In an outage the queue waits, or all of it would fail."""
    if not any(_takes_calls(state, now) for state in states):
        return False
    slots: Counter[int] = Counter()
    load: Counter[int] = Counter()
    for state in states:
        slots[state.rank] += state.slots.most_for_one
        load[state.rank] += state.load
    if any(2 * load[rank] >= slots[rank] for rank in slots):
        return False
    opening = sum(1 for run in from_queue if run.transcript.panel and not run.transcript.finished)
    return opening < max(1, min(slots.values()) // _SLOTS_FOR_EACH_OPENING)


def _takes_calls(state: EndpointState, now: float) -> bool:
    health = state.health
    return not (state.wait_s(now) > 0 or health.is_open(now, state.load) or now < health.locked_until)
