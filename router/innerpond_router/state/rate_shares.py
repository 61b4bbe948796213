"""How replicas divide one rate limit. Pure: each works out its own share from what the others last said."""

from collections.abc import Sequence
from dataclasses import dataclass

_ROOM_TO_GROW = 1.25
_IDLE_SHARE = 0.02  # so that an idle replica's first call need not wait
_MOST_FOR_THE_IDLE = 0.05  # all together


@dataclass(frozen=True, slots=True)
class ReplicaShare:
    """One replica's demand and share, as parts of the whole limit."""

    demand: float
    share: float


def next_share(demand: float, others: Sequence[ReplicaShare]) -> float:
    """Only what nobody holds is taken, so the shares never add up to more than the limit."""
    free = 1 - sum(other.share for other in others)
    return max(0.0, min(free, _fair_share(demand, [other.demand for other in others])))


def _fair_share(demand: float, others: Sequence[float]) -> float:
    """Those that want little get it, the others get equal parts, and what is over is spread evenly."""
    count = len(others) + 1
    least = min(_IDLE_SHARE, _MOST_FOR_THE_IDLE / count)
    own, *wants = [least + each * _ROOM_TO_GROW for each in (demand, *others)]
    left = 1.0
    for served, want in enumerate(sorted([own, *wants])):
        equal_part = left / (count - served)
        if want > equal_part:
            return min(own, equal_part)
        left -= want
    return own + left / count
