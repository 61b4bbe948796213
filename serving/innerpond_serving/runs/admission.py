"""Limits how many debates one replica runs. Ray Serve's own refusal is not in OpenAI's shape."""

import asyncio

from innerpond_serving.errors import RequestError

_LONGEST_WAIT_S = 0.5
_ROUNDS_BETWEEN_STARTS = 12


class Admission:
    """A replica's places for runs, with a short wait for one when all are taken."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._places = asyncio.Semaphore(limit)
        self._door = asyncio.Lock()
        self.waiting = 0
        self.is_closed = False

    @property
    def is_full(self) -> bool:
        return self._places.locked()

    async def enter(self) -> None:
        if self.is_closed:
            raise RequestError(503, "draining", "This server is shutting down. Try again shortly.")
        if not self.is_full:
            await self._places.acquire()
            return await self._let_arrivals_in()
        full = RequestError(
            429, "overloaded", f"{self._limit} debates are already running. Try again shortly."
        )
        if self.waiting > self._limit // 8:
            raise full
        self.waiting += 1
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S):
                await self._places.acquire()
        except TimeoutError:
            raise full from None
        finally:
            self.waiting -= 1

    async def _let_arrivals_in(self) -> None:
        """The event loop accepts one connection each time round. If a burst of debates all started at once,
        each round would be long, and those to be refused would wait seconds to hear it."""
        try:
            async with self._door:
                for _ in range(_ROUNDS_BETWEEN_STARTS):
                    await asyncio.sleep(0)
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        self._places.release()
