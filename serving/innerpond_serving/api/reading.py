"""Reads of what is stored: within the caller's allowance, and built off the event loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack

from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.read_limiter import ReadLimiter
from innerpond_serving.api.replies import error_response
from innerpond_serving.errors import RequestError
from innerpond_serving.runs.subscription import NumberedEvent
from innerpond_serving.store import debates

Batches = AsyncIterator[list[NumberedEvent]]
_MOST_EVENTS_ON_LOOP = 8


class LimitReads:
    """Middleware that holds every GET under /v1 to its caller's allowance."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or not scope["path"].startswith("/v1/"):
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        read_limiter = read_limiter_of(request)
        async with AsyncExitStack() as slot:
            try:
                await slot.enter_async_context(read_limiter.slot())
            except RequestError as refusal:
                gateway_of(request).metrics.count_refusal(refusal.code)
                return await error_response(refusal)(scope, receive, send)

            async def free_slot_and_send(message: Message) -> None:
                if message["type"] == "http.response.body":
                    await slot.aclose()  # so that a slow reader, or a long stream, does not keep it
                await send(message)

            await self._app(scope, receive, read_limiter.charging(free_slot_and_send))


def read_limiter_of(request: HTTPConnection) -> ReadLimiter:
    return gateway_of(request).read_limiters.of(caller_of(request))


async def read_after_post(
    request: HTTPConnection, read: Callable[[], Awaitable[Response]], may_refuse: bool
) -> Response:
    """For a reply that holds a whole debate. One that has just been started must not look refused."""
    read_limiter = read_limiter_of(request)
    async with read_limiter.slot(may_refuse):
        response = await read()
        read_limiter.charge(len(response.body))
    return response


async def follow(request: HTTPConnection, debate_id: str, first: int) -> Batches:
    """What is stored is read at once, while the request holds its slot. The first batch may be empty."""
    service = gateway_of(request).service
    stored: list[NumberedEvent] = []
    if debate_id not in service.replica.runs:
        _, events = await service.store.read(debates.events_from, debate_id, first)
        stored = [NumberedEvent(number, event) for number, event in enumerate(events, first)]

    async def batches() -> Batches:
        yield stored
        async for batch in service.follow(debate_id, first + len(stored)):
            yield batch

    return batches()


async def written(batches: Batches, write: Callable[[list[NumberedEvent]], bytes]) -> AsyncIterator[bytes]:
    """Each batch as text. A backlog is written on a thread."""
    async for batch in batches:
        if sum(number is not None for number, _ in batch) > _MOST_EVENTS_ON_LOOP:
            yield await asyncio.to_thread(write, batch)
        else:
            yield write(batch)
