"""Limits how many debates one replica runs. Ray Serve's own refusal is not in OpenAI's shape."""

import asyncio

from innerpond_serving.errors import RequestError

_LONGEST_WAIT_S = 0.5


class Admission:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._places = asyncio.Semaphore(limit)
        self._waiting = 0

    async def enter(self) -> None:
        full = RequestError(
            429, "overloaded", f"{self._limit} debates are already running. Try again shortly."
        )
        if self._waiting > self._limit // 8:
            raise full
        self._waiting += 1
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S):
                await self._places.acquire()
        except TimeoutError:
            raise full from None
        finally:
            self._waiting -= 1

    def leave(self, _: object = None) -> None:
        self._places.release()
