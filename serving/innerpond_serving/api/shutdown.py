"""Ends the requests that outlast a drain, each with an error that its client can read."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from innerpond_serving.errors import RequestError, failure
from innerpond_serving.runs.idempotency import RunHandle
from innerpond_serving.runs.run import Run

_STORING_S = 5.0
_SENDING_S = 0.5


def interrupted() -> RequestError:
    return failure("interrupted", "The request was interrupted, since this server is shutting down.")


class Cutoff:
    """Interrupts every block that is running under it, and each that begins later."""

    def __init__(self) -> None:
        self._timeouts: set[asyncio.Timeout] = set()
        self._at: float | None = None

    @asynccontextmanager
    async def applied(self) -> AsyncIterator[None]:
        """Raises `RequestError` once it is cut."""
        timeout = asyncio.timeout(None if self._at is None else _SENDING_S)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise interrupted() from None
        finally:
            self._timeouts.discard(timeout)

    def cut(self, after_s: float) -> None:
        if self._at is None:
            self._at = asyncio.get_running_loop().time() + after_s
            for timeout in self._timeouts:
                timeout.reschedule(self._at)

    @property
    def is_idle(self) -> bool:
        return not self._timeouts


class Shutdown:
    """Stops the debates that clients wait for, then the streams that are left, then any other request."""

    def __init__(self) -> None:
        self.streams = Cutoff()
        self.requests = Cutoff()
        self._awaited: set[Run] = set()

    @contextmanager
    def awaiting(self, run: RunHandle) -> Iterator[None]:
        if not isinstance(run, Run):  # it is another request's, or another replica's
            yield
            return
        self._awaited.add(run)
        try:
            yield
        finally:
            self._awaited.discard(run)

    async def end_all(self) -> None:
        for run in self._awaited:
            run.interrupt()
        if self._awaited:
            await asyncio.wait([run.finished for run in self._awaited], timeout=_STORING_S)
        self.streams.cut(_SENDING_S)
        self.requests.cut(2 * _SENDING_S)
        give_up_at = asyncio.get_running_loop().time() + 3 * _SENDING_S
        while not self.requests.is_idle and asyncio.get_running_loop().time() < give_up_at:
            await asyncio.sleep(0.02)
