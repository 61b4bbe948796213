"""The simulated provider behind OpenAI's chat completions protocol."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any

import orjson
from aiohttp import web

from innerpond_router.simulator.provider import (
    Behaviour,
    Body,
    LedgerEntry,
    SimulatedProvider,
    reported_usage,
    tool_calls,
)


@asynccontextmanager
async def serve(provider: SimulatedProvider, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Yields the server's address."""
    routes = _Routes(provider)
    app = web.Application(client_max_size=16 << 20)
    app.router.add_post("/v1/chat/completions", routes.complete)
    app.router.add_get("/v1/models", routes.models)
    app.router.add_get("/ledger", routes.ledger)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=2048).start()
        yield f"http://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class _Routes:
    """The server's request handlers."""

    def __init__(self, provider: SimulatedProvider) -> None:
        self._provider = provider

    async def models(self, _: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [{"id": "simulated", "object": "model"}]})

    async def ledger(self, _: web.Request) -> web.Response:
        calls = [asdict(entry) for entry in self._provider.recent]
        return web.json_response({**self._provider.totals, "calls": calls})

    async def complete(self, request: web.Request) -> web.StreamResponse:
        try:
            body = orjson.loads(await request.read())
            entry, behaviour = self._provider.receive(body)
        except (ValueError, TypeError, KeyError, AttributeError):
            return _error(400, "The body is not a chat completion request.", "invalid_request")
        if behaviour.failure == "429":
            return _error(429, "Simulated rate limit.", "rate_limit_exceeded", {"Retry-After": "1"})
        if behaviour.failure == "500":
            return _error(500, "Simulated failure.", "server_error")
        try:
            if body.get("stream"):
                return await self._stream(request, body, entry, behaviour)
            return await self._reply_at_once(body, entry, behaviour)
        finally:
            self._provider.settle(entry)

    async def _reply_at_once(self, body: Body, entry: LedgerEntry, behaviour: Behaviour) -> web.Response:
        reply = "".join([token async for token in self._provider.generate(body, entry, behaviour)])
        if entry.finish is None:
            return _error(502, "Simulated cut.", "server_error")
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": reply, **tool_calls(entry, behaviour)},
            "finish_reason": entry.finish,
        }
        head = _head(entry, "chat.completion")
        return web.json_response(head | {"choices": [choice], "usage": reported_usage(entry)})

    async def _stream(
        self, request: web.Request, body: Body, entry: LedgerEntry, behaviour: Behaviour
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        head = _head(entry, "chat.completion.chunk")

        def line(delta: dict[str, Any], finish: str | None = None) -> bytes:
            return _data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(line({"role": "assistant", "content": ""}))
            async for token in self._provider.generate(body, entry, behaviour):
                await response.write(line({"content": token}))
            if entry.finish is None:  # a simulated cut
                if request.transport:
                    request.transport.close()
                return response
            ending = line(tool_calls(entry, behaviour), entry.finish)
            stream_options = body.get("stream_options") or {}
            if stream_options.get("include_usage"):
                ending += _data(head | {"choices": [], "usage": reported_usage(entry)})
            await response.write(ending + b"data: [DONE]\n\n")
        return response


def _head(entry: LedgerEntry, kind: str) -> dict[str, Any]:
    return {"id": "chatcmpl-simulated", "object": kind, "created": int(time.time()), "model": entry.model}


def _data(chunk: dict[str, Any]) -> bytes:
    return b"data: " + orjson.dumps(chunk) + b"\n\n"


def _error(status: int, message: str, code: str, headers: dict[str, str] | None = None) -> web.Response:
    error = {"message": message, "type": code, "param": None, "code": code}
    return web.json_response({"error": error}, status=status, headers=headers)
