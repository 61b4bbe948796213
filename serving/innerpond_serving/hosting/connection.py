"""Closes connections that uvicorn would keep for ever. An ASGI app cannot see these, or cannot cut them."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PATIENCE_S = 25.0  # a connection that is stalled at two checks in a row is cut
_MOST_HEAD_BYTES = 64 << 10


class Connection(HttpToolsProtocol):
    """A connection that is cut if its headers never end, or if nothing that it is sent is read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = None  # while a request's headers are arriving
        self._was_stalled = False
        self._next_check = self.loop.call_later(PATIENCE_S, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MOST_HEAD_BYTES:
                self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._was_stalled = False
        super().on_headers_complete()

    def resume_writing(self) -> None:
        self._was_stalled = False
        super().resume_writing()

    def _check(self) -> None:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        is_kept_alive = self.timeout_keep_alive_task is not None  # uvicorn times that out itself
        is_stalled = self.transport.get_write_buffer_size() > 0 or not (is_answering or is_kept_alive)
        if is_stalled and self._was_stalled:
            self.transport.abort()  # `close` would wait for the client to read
            return
        self._was_stalled = is_stalled
        self._next_check = self.loop.call_later(PATIENCE_S, self._check)
