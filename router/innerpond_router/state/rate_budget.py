"""Keeps one replica's calls to an endpoint within its share of the configured `rpm` and `tpm`.

Calls are spaced evenly and never sent in a burst, which suits a provider however it counts. A call's cost is
the seconds that the whole limit takes to allow it, and a replica pays that off at the speed of its share.
"""

import asyncio
import math
from collections import Counter
from dataclasses import dataclass

from innerpond_router.state.slots import Slots

_LEAST_HEADROOM = 0.08  # of the limit, for calls that the network and other replicas bring closer together
_MOST_HEADROOM = 0.5
_EARLY_S = 0.05  # that a call may go early, so that late timers waste none of the limit
_CATCH_UP = 0.96  # calls that were held up after their turn go this much closer together
_POLL_S = 0.25  # the share may change during a wait
_SHORTEST_SLEEP_S = 0.001
_USAGE_DECAY_S = 3.0
_LARGEST_KEPT_S = 120
_BACKLOG_S = 2.0  # in which a replica would like to clear its queue


@dataclass(slots=True, eq=False)
class Ticket:
    """One call's place in the queue."""

    tenant: str
    tokens: int
    cost_s: float
    has_passed: bool = False


class _Debt:
    """Seconds of the whole limit that have been used and not yet paid off."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._at = 0.0

    def owed_s(self, now: float, share: float) -> float:
        return max(0.0, self._seconds - (now - self._at) * share)

    def add(self, seconds: float, now: float, share: float) -> None:
        self._seconds = max(0.0, self.owed_s(now, share) + seconds)
        self._at = now


class RateBudget:
    """A queue that lets calls through at the allowed pace. Tenants take turns in it."""

    def __init__(self) -> None:
        self.is_limited = False
        self.share = 1.0
        self._replicas = 1
        self._request_s = 0.0
        self._token_s = 0.0
        self._turn_debt = _Debt()  # paces calls out of the queue
        self._send_debt = _Debt()  # paces them again as they are sent: see `keep_distance`
        self._queue = Slots(1)
        self._send_lock = asyncio.Lock()
        self._queued: Counter[str] = Counter()  # by tenant
        self._queued_s = 0.0
        self._largest_tokens = 0  # of a recent call
        self._largest_at = 0.0
        self._usage = 0.0  # the part of the whole limit that was lately used
        self._usage_at = 0.0

    def set_limits(self, rpm: int | None, tpm: int | None) -> None:
        self.is_limited = bool(rpm or tpm)
        self._request_s = 60 / rpm if rpm else 0.0
        self._token_s = 60 / tpm if tpm else 0.0

    def set_share(self, share: float, replicas: int, now: float) -> None:
        for debt in (self._turn_debt, self._send_debt):
            debt.add(0, now, self.share)  # the time until now paid at the old share
        self.share = share
        self._replicas = replicas

    def demand(self, now: float) -> float:
        """The part of the whole limit that this replica could use. It may be more than all of it."""
        return self._recent_usage(now) + self._unpaid_s(now) / _BACKLOG_S

    def backlog_s(self, now: float) -> float:
        """How long a call would wait behind all that are here, whichever their tenants."""
        if not self.is_limited:
            return 0.0
        return self._unpaid_s(now) / self._expected_share

    def wait_s(self, now: float, tenant: str) -> float:
        """How long a new call of this tenant would wait for its turn."""
        if not self.is_limited:
            return 0.0
        ahead_s = self._turn_debt.owed_s(now, self.share)
        if self._queued:
            turns = self._queued[tenant] + 1
            ahead = sum(min(calls, turns) for calls in self._queued.values())
            if tenant not in self._queued:
                ahead -= 1
            ahead_s += self._queued_s * max(0, ahead) / self._queued.total()
        return max(0.0, ahead_s / self._expected_share - _EARLY_S)

    def join(self, tenant: str, tokens: int, now: float) -> Ticket | None:
        """Puts a call in the queue, or returns None if there is no limit. A ticket must go to `leave`."""
        if not self.is_limited:
            return None
        if tokens >= self._largest_tokens or now > self._largest_at + _LARGEST_KEPT_S:
            self._largest_tokens = tokens
            self._largest_at = now
        ticket = Ticket(tenant, tokens, self._cost_s(tokens))
        self._queued[tenant] += 1
        self._queued_s += ticket.cost_s
        return ticket

    async def wait_turn(self, ticket: Ticket, due_at: float) -> None:
        async with self._queue.place(due_at, ticket.tenant):
            now = await self._paid_off(self._turn_debt)
            self._dequeue(ticket)
            ticket.has_passed = True
            ticket.cost_s = self._cost_s(ticket.tokens)  # the limits may have changed meanwhile
            self._turn_debt.add(ticket.cost_s, now, self.share)
            self._usage = self._recent_usage(now) + ticket.cost_s / _USAGE_DECAY_S
            self._usage_at = now

    async def space_out(self, ticket: Ticket) -> None:
        """Spaces calls out again just before they are sent.

        A slow store holds calls up after their turn, and would then free them all at once.
        """
        async with self._send_lock:
            now = await self._paid_off(self._send_debt)
            self._send_debt.add(ticket.cost_s * _CATCH_UP, now, self.share)

    def leave(self, ticket: Ticket, used_tokens: int | None, now: float) -> None:
        """Ends a call's part in the limit. `used_tokens` is None if the call was never sent.

        Tokens that a sent call left unused are not given back, since many providers count its whole limit.
        """
        if not ticket.has_passed:
            self._dequeue(ticket)
        elif used_tokens is None:
            self._turn_debt.add(-ticket.cost_s, now, self.share)
        elif used_tokens > ticket.tokens:
            # Bounded, since a provider may report any number.
            more_s = self._cost_s(min(used_tokens, 4 * ticket.tokens)) - ticket.cost_s
            self._turn_debt.add(max(0.0, more_s), now, self.share)

    @property
    def _expected_share(self) -> float:
        """A replica that has calls waiting is soon given at least an equal share."""
        return max(self.share, 1 / self._replicas)

    def _unpaid_s(self, now: float) -> float:
        return self._queued_s + self._turn_debt.owed_s(now, self.share)

    def _cost_s(self, tokens: int) -> float:
        # Any minute may hold one call more than its pace allows, from each replica.
        overshoot = self._replicas * self._bare_cost_s(self._largest_tokens) / 60
        headroom = min(_MOST_HEADROOM, max(_LEAST_HEADROOM, overshoot))
        return self._bare_cost_s(tokens) / (1 - headroom)

    def _bare_cost_s(self, tokens: int) -> float:
        return min(60.0, max(self._request_s, tokens * self._token_s))

    async def _paid_off(self, debt: _Debt) -> float:
        """Waits until the next call may go, and gives the time."""
        clock = asyncio.get_running_loop().time
        while self.is_limited:
            wait_s = math.inf  # until it is granted a share
            if self.share:
                wait_s = debt.owed_s(clock(), self.share) / self.share - _EARLY_S
            if wait_s <= 0:
                break
            await asyncio.sleep(min(_POLL_S, max(_SHORTEST_SLEEP_S, wait_s)))
        return clock()

    def _dequeue(self, ticket: Ticket) -> None:
        self._queued[ticket.tenant] -= 1
        if not self._queued[ticket.tenant]:
            del self._queued[ticket.tenant]
        self._queued_s = self._queued_s - ticket.cost_s if self._queued else 0.0

    def _recent_usage(self, now: float) -> float:
        return self._usage * math.exp((self._usage_at - now) / _USAGE_DECAY_S)
