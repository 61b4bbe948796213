"""Keeps the work on a stream of text from holding the event loop."""

import asyncio
import time
from collections.abc import Callable

_MOST_CHARS = 16_000  # in one delivery
_WORK_S = 0.02  # between rests
_REST_PER_WORK = 4


class PacedText:
    """Feeds a reader that may go over all its text for each piece. While it rests, pieces are joined."""

    def __init__(self, read: Callable[[str], None]) -> None:
        self._read = read
        self._waiting: list[str] = []
        self._worked_s = 0.0
        self._rest: asyncio.TimerHandle | None = None

    def write(self, text: str) -> None:
        self._waiting.append(text)
        if self._rest is None:
            self._work()

    async def drain(self) -> None:
        """Returns once the reader has had everything."""
        while self._waiting:
            await asyncio.sleep(0)
            self._deliver()

    def discard(self) -> None:
        self._waiting = []
        if self._rest:
            self._rest.cancel()
            self._rest = None

    def _work(self) -> None:
        self._rest = None
        while self._waiting and self._worked_s < _WORK_S:
            began = time.perf_counter()
            self._deliver()
            self._worked_s += time.perf_counter() - began
        if self._worked_s >= _WORK_S:
            self._rest = asyncio.get_running_loop().call_later(self._worked_s * _REST_PER_WORK, self._work)
            self._worked_s = 0

    def _deliver(self) -> None:
        if not self._waiting:
            return
        text = "".join(self._waiting)
        self._waiting = [text[_MOST_CHARS:]] if len(text) > _MOST_CHARS else []
        self._read(text[:_MOST_CHARS])
