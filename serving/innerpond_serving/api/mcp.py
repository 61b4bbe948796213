"""The route for MCP clients."""

import asyncio
from functools import partial
from importlib import import_module

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from innerpond_serving.api.body import decode, read_plain
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.limits import SETTINGS
from innerpond_serving.api.reading import read_limiter_of
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server.arguments import ReportProgress, ToolRequest, ToolResult
from innerpond_serving.mcp_server.debating import ToolHandler

routes = APIRouter()


@routes.post("/mcp")
async def mcp(request: Request) -> Response:
    """The Model Context Protocol, over Streamable HTTP."""
    body = await read_plain(request)
    decode(body, SETTINGS)  # for the limits on its shape
    return _Exchange(request, bytes(body))


class _Exchange(Response):
    """Lets the SDK write the reply, which may be JSON or a stream."""

    def __init__(self, request: Request, body: bytes) -> None:
        super().__init__()
        self._request = request
        self._request_body = body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK is slow to import. It should hold up neither the gateway's start nor its streams.
        await asyncio.to_thread(import_module, "innerpond_serving.mcp_server.http")
        from innerpond_serving.mcp_server.http import respond

        send = read_limiter_of(self._request).charging(send)
        await respond(partial(_perform, self._request), self._request_body, scope, receive, send)


async def _perform(request: Request, call: ToolRequest, report_progress: ReportProgress) -> ToolResult:
    gateway = gateway_of(request)
    handler = ToolHandler(
        service=gateway.service,
        caller=caller_of(request),
        traceparent=request.headers.get("traceparent", ""),
        is_server=True,
        reading=read_limiter_of(request).slot,
        until_shutdown=gateway.shutdown.streams.applied,
        awaiting=gateway.shutdown.awaiting,
    )
    try:
        return await handler.perform(call, report_progress)
    except RequestError as refusal:
        gateway.metrics.count_refusal(refusal.code)
        raise
