"""Lets gateways on other nodes reach an engine's socket: one route, behind a token that is never stored."""

import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

_PATH = "/v1/chat/completions"


@dataclass(frozen=True)
class Address:
    """Where a relay listens, and the token that it requires."""

    url: str
    token: str = field(repr=False)


@asynccontextmanager
async def relay(socket: str, host: str) -> AsyncIterator[Address]:
    token = secrets.token_hex(32)

    async def forward(request: web.Request) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            # Not 401: a gateway that knew an earlier replica on this port would lock the endpoint out.
            return web.Response(status=421, text="Ask Ray Serve for this engine's address.")
        response = web.StreamResponse(status=503)
        with suppress(aiohttp.ClientError, ConnectionError):
            headers = {"Content-Type": "application/json"}
            async with engine.post(
                f"http://localhost{_PATH}", data=await request.read(), headers=headers
            ) as reply:
                response = web.StreamResponse(
                    status=reply.status, headers={"Content-Type": reply.content_type}
                )
                await response.prepare(request)
                async for block in reply.content.iter_any():
                    await response.write(block)
        return response

    app = web.Application(client_max_size=64 << 20)
    app.router.add_post(_PATH, forward)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
    connector = aiohttp.UnixConnector(socket, limit=0, force_close=True)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as engine:
        await runner.setup()
        try:
            await web.TCPSite(runner, host, 0).start()
            url_host = f"[{host}]" if ":" in host else host
            port = runner.addresses[0][1]
            yield Address(url=f"http://{url_host}:{port}/v1", token=token)
        finally:
            await runner.cleanup()
