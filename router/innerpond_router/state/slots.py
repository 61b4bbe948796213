"""An endpoint's places, and the order in which waiting calls get them."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from innerpond.model import Call

# From a call, when its debate began, when the call must end, and how long a call takes here.
Urgency = Callable[[Call, float, float, float], float]
_PATIENCE_S = 10.0  # for each step that a debate has left


def due_at(call: Call, began_at: float, ends_at: float, call_s: float) -> float:
    """Debates near their end or their deadline are due first. It is a fixed time, so none can starve."""
    return min(began_at + _PATIENCE_S * call.steps_left, ends_at - 2 * call_s * max(1, call.steps_left))


class Slots:
    def __init__(self, count: int) -> None:
        self._free = count
        self._line: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @asynccontextmanager
    async def place(self, due_at: float) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            called = asyncio.get_running_loop().create_future()
            heapq.heappush(self._line, (due_at, next(self._arrivals), called))
            try:
                await called
            except asyncio.CancelledError:
                if not called.cancelled():
                    self._pass_on()
                raise
        try:
            yield
        finally:
            self._pass_on()

    def _pass_on(self) -> None:
        while self._line:
            if not (called := heapq.heappop(self._line)[2]).done():
                return called.set_result(None)
        self._free += 1
