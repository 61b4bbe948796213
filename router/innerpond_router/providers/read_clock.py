"""Has a busy replica read its streams a few tokens at a time, since a read costs far more than a token."""

import asyncio

import aiohttp

_FEW_STREAMS = 16
_READS_PER_S = 400  # of all streams together, until the pause is at its longest
_LONGEST_PAUSE_S = 0.25


class ReadClock:
    """Resumes all paused streams at once. Calls that end together also share a write to the store."""

    def __init__(self) -> None:
        self.streams = 0
        self._paused: set[asyncio.ReadTransport] = set()

    def pause(self, response: aiohttp.ClientResponse) -> None:
        """Lets text pile up in the socket until the next tick."""
        transport = response.connection and response.connection.transport
        if self.streams <= _FEW_STREAMS or not transport:
            return
        if not self._paused:
            pause_s = min(self.streams / _READS_PER_S, _LONGEST_PAUSE_S)
            asyncio.get_running_loop().call_later(pause_s, self._tick)
        transport.pause_reading()
        self._paused.add(transport)

    def _tick(self) -> None:
        for transport in self._paused:
            if not transport.is_closing():
                transport.resume_reading()
        self._paused.clear()
