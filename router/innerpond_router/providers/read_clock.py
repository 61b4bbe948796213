"""Has a busy replica read its streams a few tokens at a time, since a read costs far more than a token."""

import asyncio

import aiohttp

from innerpond_router.providers.attempt import Attempt

_FEW_STREAMS = 16
_READS_PER_S = 300  # of all streams together, until the pause is at its longest
_SHORTEST_PAUSE_S = 0.03
_LONGEST_PAUSE_S = 0.35


class ReadClock:
    """Pauses streams, and resumes them all on one tick.

    A stream that is about to end is resumed sooner, since its debate is waiting for it.
    """

    def __init__(self) -> None:
        self.streams = 0
        self._paused: set[asyncio.ReadTransport] = set()

    def pause(self, response: aiohttp.ClientResponse, attempt: Attempt) -> None:
        """Lets text pile up in the socket for a moment."""
        transport = response.connection and response.connection.transport
        if self.streams <= _FEW_STREAMS or not transport:
            return
        transport.pause_reading()
        loop = asyncio.get_running_loop()
        pause_s = min(self.streams / _READS_PER_S, _LONGEST_PAUSE_S)
        from_usual_end_s = abs(attempt.usual_seconds_left)
        if from_usual_end_s < pause_s:
            loop.call_later(max(from_usual_end_s, _SHORTEST_PAUSE_S), _resume, transport)
            return
        if not self._paused:
            loop.call_later(pause_s, self._tick)
        self._paused.add(transport)

    def _tick(self) -> None:
        for transport in self._paused:
            _resume(transport)
        self._paused.clear()


def _resume(transport: asyncio.ReadTransport) -> None:
    if not transport.is_closing():
        transport.resume_reading()
