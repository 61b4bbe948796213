"""An endpoint's concurrency limit, and the order in which waiting calls are let in."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from innerpond.model import Call

# Says when a waiting call is due. It takes the same arguments as `due_at`.
Urgency = Callable[[Call, float, float, float], float]
_PATIENCE_S = 10.0  # for each step that a debate has left


def due_at(call: Call, began_at: float, ends_at: float, call_s: float) -> float:
    """Debates near their end or their deadline are due first. It is a fixed time, so none can starve."""
    by_progress = began_at + _PATIENCE_S * call.limits.steps_left
    by_deadline = ends_at - 2 * call_s * max(1, call.limits.steps_left)
    return min(by_progress, by_deadline)


class Slots:
    """A semaphore that gives each free slot to the waiting call that is due first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._arrivals = itertools.count()  # breaks ties

    @asynccontextmanager
    async def place(self, due_at: float) -> AsyncIterator[None]:
        """Holds a slot, after waiting for one if none is free."""
        if self._free:
            self._free -= 1
        else:
            await self._wait(due_at)
        try:
            yield
        finally:
            self._release()

    async def _wait(self, due_at: float) -> None:
        granted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (due_at, next(self._arrivals), granted))
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():  # the slot came just before the cancellation
                self._release()
            raise

    def _release(self) -> None:
        while self._waiting:
            _, _, granted = heapq.heappop(self._waiting)
            if not granted.done():
                granted.set_result(None)
                return
        self._free += 1
