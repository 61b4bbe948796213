"""An endpoint's concurrency limit, and the order in which waiting calls are let in."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from innerpond.model import Call
from innerpond_router.state.shares import Shares

# Says when a waiting call is due. It takes the same arguments as `due_at`.
Urgency = Callable[[Call, float, float, float], float]
_PATIENCE_S = 10.0  # for each step that a debate has left
_SPARE_ONE_IN = 16
_NEXT_CALL_S = 0.5  # for which a slot is kept, so that a debate need not queue again for each of its calls


def due_at(call: Call, began_at: float, ends_at: float, call_s: float) -> float:
    """Debates near their end or their deadline are due first. It is a fixed time, so none can starve."""
    by_progress = began_at + _PATIENCE_S * call.limits.steps_left
    by_deadline = ends_at - 2 * call_s * max(1, call.limits.steps_left)
    return min(by_progress, by_deadline)


class Slots:
    """A semaphore. A free slot goes to the tenant that holds fewest, for its call that is due first."""

    def __init__(self, count: int) -> None:
        spare = count // _SPARE_ONE_IN
        self.most_for_one = count - spare
        self._shares = Shares(count, spare, _NEXT_CALL_S)
        # A heap for each tenant. The tenant that was served longest ago comes first.
        self._waiting: dict[str, list[tuple[float, int, asyncio.Future[None]]]] = {}
        self._arrivals = itertools.count()  # breaks ties
        self._timer: asyncio.TimerHandle | None = None

    def resize(self, count: int) -> None:
        spare = count // _SPARE_ONE_IN
        self.most_for_one = count - spare
        self._shares.resize(count, spare)
        if self._waiting:
            self._grant()

    def has_room(self, tenant: str, now: float) -> bool:
        return self._shares.has_room(tenant, now)

    @asynccontextmanager
    async def place(self, due_at: float, tenant: str = "") -> AsyncIterator[None]:
        """Holds a slot, after waiting for one if the tenant may take none."""
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting.setdefault(tenant, []), (due_at, next(self._arrivals), granted))
        self._grant()
        try:
            await granted
            yield
        finally:
            if granted.done() and not granted.cancelled():  # a slot may come just before a cancellation
                self._shares.give_back(tenant)
                self._shares.claim(tenant, granted.get_loop().time())
                self._grant()

    def _grant(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        while self._waiting and self._shares.free > 0:
            tenant = min(self._waiting, key=lambda tenant: self._shares.held[tenant])
            if not self._shares.has_room(tenant, loop.time()):
                self._timer = loop.call_later(_NEXT_CALL_S / 2, self._grant)  # a claim may have lapsed
                return
            calls = self._waiting[tenant]
            _, _, granted = heapq.heappop(calls)
            if not granted.cancelled():
                self._shares.take(tenant)
                granted.set_result(None)
                self._waiting[tenant] = self._waiting.pop(tenant)
            if not calls:
                del self._waiting[tenant]
