"""Limits how many debates one replica runs. Ray Serve's own refusal is not in OpenAI's shape."""

import asyncio
import time
from collections import defaultdict, deque

from innerpond_router.state.shares import Shares
from innerpond_serving.errors import RequestError

_LONGEST_WAIT_S = 0.5
_ROUNDS_BETWEEN_STARTS = 12
_SPARE_ONE_IN = 50
_RETRY_S = 5.0  # within which a tenant that was refused is expected back


class Admission:
    """A replica's places for runs, shared among tenants, with a short wait when a tenant may take none."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        spare = max(1, limit // _SPARE_ONE_IN) if limit > 2 else 0
        self._shares = Shares(limit, spare, _RETRY_S)
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._doors: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # so none queues behind another
        self.is_closed = False

    @property
    def is_full(self) -> bool:
        return not self._shares.free

    def has_room(self, tenant: str) -> bool:
        return not self.is_closed and self._shares.has_room(tenant, time.monotonic())

    async def enter(self, tenant: str) -> None:
        if self.is_closed:
            raise RequestError(503, "draining", "This server is shutting down. Try again shortly.")
        self._grant()
        if self.has_room(tenant):
            self._shares.take(tenant)
            return await self._let_arrivals_in(tenant)
        if len(self._waiting.get(tenant, ())) > self._limit // 8 or not await self._wait(tenant):
            self._shares.claim(tenant, time.monotonic())
            running = self._limit - self._shares.free
            raise RequestError(
                429, "overloaded", f"{running} debates are already running. Try again shortly."
            )

    def leave(self, tenant: str) -> None:
        self._shares.give_back(tenant)
        self._grant()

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

    def _grant(self) -> None:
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

    async def _let_arrivals_in(self, tenant: str) -> None:
        """The event loop accepts one connection each time round. If a burst of debates all started at once,
        each round would be long, and those to be refused would wait seconds to hear it."""
        try:
            async with self._doors[tenant]:
                for _ in range(_ROUNDS_BETWEEN_STARTS):
                    await asyncio.sleep(0)
        except BaseException:
            self.leave(tenant)
            raise
