"""Responses: JSON, errors, and event streams that end when their client leaves."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from innerpond_serving.api.shutdown import Cutoff
from innerpond_serving.errors import RequestError, error_body, internal_error

log = logging.getLogger("innerpond")
KEEP_ALIVE_S = 15.0
STUCK_READER_S = 60.0
# A stream waits this long to send its 200, so that a debate which fails at once gets an error status.
_STATUS_GRACE_S = 3.0
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status_code=status, headers=headers, media_type="application/json")


def error_response(error: RequestError, headers: Mapping[str, str] | None = None) -> Response:
    extra = {}
    if error.status == 401:
        extra["www-authenticate"] = "Bearer"
    elif error.status == 408:  # or the rest of the body would still be waited for
        extra["connection"] = "close"
    elif error.code == "insufficient_quota" or error.status == 409:  # the openai SDK would try twice more
        extra["x-should-retry"] = "false"
    elif error.status in (429, 503):
        extra["retry-after"] = str(math.ceil(error.retry_after_s))
    if headers:
        extra.update(headers)
    return json_response(error_body(error), error.status, extra)


def data_line(payload: Any) -> bytes:
    return b"data: " + orjson.dumps(payload) + b"\n\n"


class WhileConnected(Response):
    """Runs an ASGI app, and cancels it if the client leaves. Starlette does that only for streams."""

    def __init__(self, respond: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        super().__init__()
        self._respond = respond

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def until_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        work = asyncio.ensure_future(self._respond(scope, receive, send))
        watcher = asyncio.create_task(until_disconnect())
        try:
            await asyncio.wait([work, watcher], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            watcher.cancel()
        if work.done():
            work.result()  # raises what it raised


class EventStream:
    """Sends server-sent events, with keep-alives, and gives up on a client that stops reading."""

    def __init__(self, send: Send, headers: Mapping[str, str], cutoff: Cutoff | None = None) -> None:
        self._send = send
        self._cutoff = cutoff or Cutoff()
        self._headers = {**_STREAM_HEADERS, **headers}
        self._sending = asyncio.Lock()
        self._has_begun = False

    async def send_all(
        self, blocks: AsyncIterator[bytes], on_failure: Callable[[RequestError], bytes]
    ) -> None:
        """Raises a `RequestError` that comes before anything is sent. A later one goes to `on_failure`."""
        timer = asyncio.create_task(self._keep_alive())
        try:
            ending = b""
            try:
                await self._send_blocks(blocks)
            except RequestError as error:
                if not self._has_begun:
                    raise
                ending = on_failure(error)
            timer.cancel()
            await self._write(ending, is_last=True)
        except TimeoutError:
            return  # the reader is stuck, and would otherwise keep its debate in memory forever
        finally:
            timer.cancel()

    async def _send_blocks(self, blocks: AsyncIterator[bytes]) -> None:
        try:
            async with self._cutoff.applied():
                async for block in blocks:
                    await self._write(block)
        except (RequestError, TimeoutError):
            raise
        except Exception:
            log.exception("stream crashed")
            raise internal_error() from None

    async def _keep_alive(self) -> None:
        await asyncio.sleep(min(_STATUS_GRACE_S, KEEP_ALIVE_S))
        with suppress(TimeoutError):
            while True:
                await self._write(b": keep-alive\n\n")
                await asyncio.sleep(KEEP_ALIVE_S)

    async def _write(self, data: bytes, is_last: bool = False) -> None:
        async with asyncio.timeout(STUCK_READER_S), self._sending:
            if not self._has_begun:
                self._has_begun = True
                headers = [(name.encode(), value.encode()) for name, value in self._headers.items()]
                await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})
