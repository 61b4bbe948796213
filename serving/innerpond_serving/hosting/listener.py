"""Uvicorn inside a process whose signals, or whose whole life, someone else manages."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI

from innerpond_serving.hosting.connection import Connection


class Server(uvicorn.Server):
    """A uvicorn server that leaves signals to whoever runs it."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would stop listening at once, and probes could not see the drain


def listen_directly(app: FastAPI, host: str, port: int) -> None:
    """Makes the app take requests on this port for as long as it lives, beside the node's other replicas.

    None of Serve's own ways in will do. Its Python proxy costs much CPU for each write. Its HAProxy often
    misses a client leaving, whose debate would then run on and be paid for. Its direct ingress cannot get
    its port back after a crash.
    """
    app_lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        settings = uvicorn.Config(
            app,
            http=Connection,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_keep_alive=90,
            timeout_graceful_shutdown=2,
        )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        async with app_lifespan(app):
            server = Server(settings)
            listening_socket = socket.create_server((host, port), family=family, reuse_port=True)
            serving = asyncio.create_task(server.serve([listening_socket]))
            try:
                yield
            finally:
                await app.state.gateway.drain()  # while its clients can still be told
                server.should_exit = True
                await serving

    app.router.lifespan_context = lifespan
