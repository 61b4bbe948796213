"""Keeps calls within what a provider's headers last said was left.

The headers count every replica's calls, and other programs' too, so replicas need share nothing here.
"""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence

from innerpond_router.providers.rate_headers import Measure, Reading
from innerpond_router.state.slots import Slots

Amounts = Mapping[Measure, int]
_LONGEST_SPREAD_S = 120  # what is left of a day's quota is not spread over the day
_LONGEST_REST_S = 300  # after which one call finds out whether the limit still holds
_ROUNDING_S = 0.1  # a stated reset may be a little early
_POLL_S = 0.25  # newer headers may come during a wait
_SHORTEST_SLEEP_S = 0.001


def amounts(prompt_tokens: int, reply_tokens: int) -> Amounts:
    return {
        "requests": 1,
        "tokens": prompt_tokens + reply_tokens,
        "input-tokens": prompt_tokens,
        "output-tokens": reply_tokens,
    }


class _Allowance:
    """What is left of one limit. The first half goes freely, and the rest is spread until the reset."""

    def __init__(self, reading: Reading, used_since: int, now: float) -> None:
        self._left = reading.remaining - used_since
        self._limit = reading.limit
        self._period_s = min(reading.reset_s + _ROUNDING_S, _LONGEST_REST_S)
        self._reset_at = now + self._period_s
        self._scarce_below = 0.0
        if reading.limit and reading.reset_s <= _LONGEST_SPREAD_S:
            self._scarce_below = reading.limit / 2
        self._may_refill = True

    def wait_s(self, amount: int, ahead: int, last_call_at: float, now: float) -> float:
        """How long a call must wait, with `ahead` calls of the same size before it."""
        self._refill(now)
        seconds_left = self._reset_at - now
        needed = min(amount, self._limit or amount) * (ahead + 1)
        if seconds_left <= 0 or self._left - needed >= self._scarce_below:
            return 0.0
        if needed > self._left:
            return seconds_left
        plenty = max(0.0, self._left - self._scarce_below)
        spread_s = seconds_left * (needed - plenty) / (self._left - plenty + amount)
        return max(0.0, last_call_at + spread_s - now)

    def is_used_up(self, now: float) -> bool:
        return self._left <= 0 and now < self._reset_at

    def take(self, amount: int) -> None:
        self._left -= amount

    def _refill(self, now: float) -> None:
        """Restores the limit at its reset, but only once: after that, new headers must say what is left."""
        if now >= self._reset_at and self._may_refill and self._limit:
            self._may_refill = False
            self._left = self._limit
            self._reset_at += self._period_s


class Allowances:
    """One endpoint's allowances, and the calls that wait for them. It is idle until a header is heard."""

    def __init__(self) -> None:
        self._known: dict[Measure, _Allowance] = {}
        self._used: Counter[Measure] = Counter()
        self._heard_after = 0  # how many calls had gone when the one with the latest headers did
        self._last_call_at = 0.0
        self._queue = Slots(1)

    @property
    def are_known(self) -> bool:
        return bool(self._known)

    def are_used_up(self, now: float) -> bool:
        return any(allowance.is_used_up(now) for allowance in self._known.values())

    def forget(self) -> None:
        self._known.clear()

    def observe(self, readings: Sequence[Reading], used_then: Amounts | None, now: float) -> None:
        """Takes in a reply's headers, unless those of a later call have already come.

        `used_then` is what `take` returned for this call. What was used since is not yet in its headers.
        """
        used_then = used_then or self._used
        if used_then["requests"] < self._heard_after:
            return
        self._heard_after = used_then["requests"]
        for reading in readings:
            used_since = max(0, self._used[reading.measure] - used_then[reading.measure])
            self._known[reading.measure] = _Allowance(reading, used_since, now)

    def wait_s(self, needs: Amounts, ahead: int, now: float) -> float:
        waits = [
            allowance.wait_s(needs[measure], ahead, self._last_call_at, now)
            for measure, allowance in self._known.items()
        ]
        return max(waits, default=0.0)

    async def take(self, needs: Amounts, due_at: float, tenant: str) -> Amounts:
        """Waits until there is room for the call, and returns the totals used so far, with this call's."""
        clock = asyncio.get_running_loop().time
        async with self._queue.place(due_at, tenant):
            while (wait_s := self.wait_s(needs, 0, clock())) > 0:
                await asyncio.sleep(min(_POLL_S, max(_SHORTEST_SLEEP_S, wait_s)))
            self._last_call_at = clock()
            self._used.update(needs)
            for measure, allowance in self._known.items():
                allowance.take(needs[measure])
            return self._used.copy()

    def give_back(self, needs: Amounts) -> None:
        """Undoes `take`, for a call that was never sent."""
        for measure, allowance in self._known.items():
            allowance.take(-needs[measure])
