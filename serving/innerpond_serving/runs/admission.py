"""Limits how many debates one replica runs. Ray Serve's own refusal is not in OpenAI's shape."""

import asyncio
import time
from collections import defaultdict, deque

from innerpond_router.state.shares import Shares
from innerpond_serving.errors import RequestError

_LONGEST_WAIT_S = 0.5
_LOOP_TURNS_BETWEEN_STARTS = 12
_SPARE_ONE_IN = 50  # places, which no single tenant can take
_WAITING_ONE_IN = 8  # a tenant may have about one request waiting for this many places
_RETRY_S = 5.0  # within which a tenant that was refused is expected back


class Admission:
    """A replica's places for runs, shared among tenants, with a short wait when a tenant may take none."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        spare = max(1, limit // _SPARE_ONE_IN) if limit > 2 else 0
        self._shares = Shares(limit, spare, _RETRY_S)
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._start_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by tenant
        self.is_closed = False

    @property
    def is_full(self) -> bool:
        return not self._shares.free

    def has_room(self, tenant: str) -> bool:
        return not self.is_closed and self._shares.has_room(tenant, time.monotonic())

    async def enter(self, tenant: str) -> None:
        """Takes a place, which `leave` gives back. Raises `RequestError` if none comes in time."""
        if self.is_closed:
            raise RequestError(503, "draining", "This server is shutting down. Try again shortly.")
        self._admit_waiters()
        if self.has_room(tenant):
            self._shares.take(tenant)
            await self._yield_to_arrivals(tenant)
            return
        may_wait = len(self._waiting.get(tenant, ())) <= self._limit // _WAITING_ONE_IN
        if may_wait and await self._wait(tenant):
            return
        self._shares.claim(tenant, time.monotonic())
        running = self._limit - self._shares.free
        raise RequestError(429, "overloaded", f"{running} debates are already running. Try again shortly.")

    def leave(self, tenant: str) -> None:
        self._shares.give_back(tenant)
        self._admit_waiters()

    async def _wait(self, tenant: str) -> bool:
        """Whether a place came in time."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(granted)
        try:
            await asyncio.wait([granted], timeout=_LONGEST_WAIT_S)
        except asyncio.CancelledError:
            if granted.done():
                self.leave(tenant)
            raise
        finally:
            if not granted.done():
                self._stop_waiting(tenant, granted)
        return granted.done()

    def _admit_waiters(self) -> None:
        while self._waiting:
            tenant = min(self._waiting, key=lambda tenant: self._shares.held[tenant])
            if not self.has_room(tenant):
                return
            granted = self._waiting[tenant][0]
            self._stop_waiting(tenant, granted)
            self._shares.take(tenant)
            granted.set_result(None)

    def _stop_waiting(self, tenant: str, granted: asyncio.Future[None]) -> None:
        others = self._waiting.pop(tenant)
        others.remove(granted)
        if others:
            self._waiting[tenant] = others  # now the last in line, among tenants that hold as many

    async def _yield_to_arrivals(self, tenant: str) -> None:
        """Spaces out a tenant's starts, since the event loop accepts only one connection in each turn.

        If a burst all started at once, each turn would be long, and a refusal would take seconds to come.
        """
        try:
            async with self._start_locks[tenant]:
                for _ in range(_LOOP_TURNS_BETWEEN_STARTS):
                    await asyncio.sleep(0)
        except BaseException:
            self.leave(tenant)
            raise
