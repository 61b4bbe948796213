"""Uvicorn inside a process whose signals, or whose whole life, someone else manages."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would stop listening at once, and probes could not see the drain


def listen_directly(app: FastAPI, host: str, port: int) -> None:
    """Makes the app take requests on this port for as long as it lives, beside the node's other replicas.

    Serve's Python proxy costs much CPU for each write. Its HAProxy often misses a client leaving, whose
    debate would run on and be paid for. Its own direct ingress cannot have its port back after a crash.
    """
    inner = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        settings = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_keep_alive=90,
            timeout_graceful_shutdown=2,
        )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        async with inner(app):
            server, door = (
                Server(settings),
                socket.create_server((host, port), family=family, reuse_port=True),
            )
            serving = asyncio.create_task(server.serve([door]))
            try:
                yield
            finally:
                server.should_exit = True
                await serving

    app.router.lifespan_context = lifespan
