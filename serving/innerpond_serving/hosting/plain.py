"""The gateway on plain uvicorn: one process, for small machines and for debugging."""

import asyncio
import socket
from collections.abc import Callable, Mapping

import uvicorn

from innerpond_serving.api.app import build_app
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.hosting.embedded import running_engines
from innerpond_serving.hosting.launch import DRAIN_S


def serve_on_uvicorn(
    config: Config, plans: Mapping[str, EnginePlan], host: str, port: int, announce: Callable[[], None]
) -> None:
    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            announce()

    settings = uvicorn.Config(
        build_app(config, plans),
        host,
        port,
        log_level="warning",
        timeout_keep_alive=90,
        timeout_graceful_shutdown=DRAIN_S,
    )

    async def main() -> None:
        async with running_engines(plans):
            await Server(settings).serve()

    with asyncio.Runner(loop_factory=settings.get_loop_factory()) as runner:
        runner.run(main())
