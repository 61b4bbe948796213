"""Sends a debate to an HTTP client, and cancels it if the client leaves."""

import asyncio
from collections.abc import Mapping
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from innerpond_serving.api.chat_request import Chat
from innerpond_serving.errors import RequestError, error_body
from innerpond_serving.run import Run
from innerpond_serving.views.completion import chunks, completion

KEEP_ALIVE_S = 15.0
# A stream's status is held back this long, so that a debate which fails at once gets a true one.
_STATUS_GRACE_S = 3.0
_STREAM_HEADERS = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, "application/json")


def error_response(error: RequestError, headers: Mapping[str, str] | None = None) -> Response:
    extra = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "2"}}.get(error.status, {})
    return json_response(error_body(error), error.status, {**extra, **(headers or {})})


class DebateResponse(Response):
    def __init__(self, run: Run, chat: Chat) -> None:
        super().__init__()
        self._run, self._chat = run, chat
        self._id_header = {"x-innerpond-debate-id": run.id}
        self._streaming = False
        self._sending = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._cancel_on_disconnect(receive))
        try:
            if self._chat.stream:
                await self._stream(send)
            else:
                await asyncio.shield(self._run.finished)
                await json_response(completion(self._run, self._chat.model), 200, self._id_header)(
                    scope, receive, send
                )
        except RequestError as error:
            if self._streaming:
                await self._write(send, _data(error_body(error)) + b"data: [DONE]\n\n", last=True)
            else:  # money may have been spent, and the openai SDK would spend it twice more
                await error_response(error, self._id_header | {"x-should-retry": "false"})(
                    scope, receive, send
                )
        finally:
            watcher.cancel()
            self._run.cancel()

    async def _cancel_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._run.cancel()

    async def _stream(self, send: Send) -> None:
        timer = asyncio.create_task(self._keep_alive(send))
        try:
            async for ready in chunks(self._run, self._chat.model, self._chat.include_usage):
                await self._write(send, b"".join(map(_data, ready)))
        finally:
            timer.cancel()
        await self._write(send, b"data: [DONE]\n\n", last=True)

    async def _keep_alive(self, send: Send) -> None:
        await asyncio.sleep(min(_STATUS_GRACE_S, KEEP_ALIVE_S))
        while True:
            await self._write(send, b": keep-alive\n\n")
            await asyncio.sleep(KEEP_ALIVE_S)

    async def _write(self, send: Send, data: bytes, last: bool = False) -> None:
        async with self._sending:
            if not self._streaming:
                self._streaming = True
                headers = _STREAM_HEADERS | self._id_header | {"x-accel-buffering": "no"}
                raw = [(name.encode(), value.encode()) for name, value in headers.items()]
                await send({"type": "http.response.start", "status": 200, "headers": raw})
            await send({"type": "http.response.body", "body": data, "more_body": not last})


def _data(payload: Any) -> bytes:
    return b"data: " + orjson.dumps(payload) + b"\n\n"
