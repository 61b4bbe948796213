"""Sees to it that every request ends, though its client stops reading or the server shuts down."""

import asyncio

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from innerpond_serving.api import replies
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.errors import RequestError

_SLICE_BYTES = 256 << 10


class EndEveryRequest:
    """Middleware that drops a reply which nobody reads, and interrupts what outlasts a drain."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        sender = _Sender(send)
        try:
            async with gateway_of(HTTPConnection(scope)).shutdown.requests.applied():
                await self._app(scope, receive, sender.send)
        except RequestError as error:
            if not sender.has_begun:
                await replies.error_response(error, {"x-should-retry": "false"})(scope, receive, send)
        except TimeoutError:
            if not sender.has_begun:
                raise


class _Sender:
    """Sends a large body in slices. A server would take it whole, and keep it for as long as it is unread."""

    def __init__(self, send: Send) -> None:
        self.has_begun = False
        self._send = send

    async def send(self, message: Message) -> None:
        self.has_begun = True
        body = message.get("body", b"")
        if len(body) <= _SLICE_BYTES:
            return await self._send(message)
        for start in range(0, len(body), _SLICE_BYTES):
            end = start + _SLICE_BYTES
            has_more = end < len(body) or message.get("more_body", False)
            async with asyncio.timeout(replies.STUCK_READER_S):
                await self._send({**message, "body": body[start:end], "more_body": has_more})
