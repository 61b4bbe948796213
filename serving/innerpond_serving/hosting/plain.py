"""The gateway on plain uvicorn: one process, for small machines and for debugging."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

import uvicorn

from innerpond_serving.api.app import build_app
from innerpond_serving.api.gateway import Site
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.hosting import notices
from innerpond_serving.hosting.connection import Connection
from innerpond_serving.hosting.embedded import running_engines
from innerpond_serving.hosting.listener import Server
from innerpond_serving.hosting.signals import stop_signals_not_ignored
from innerpond_serving.runs.draining import is_drained


def serve_on_uvicorn(
    config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int, url: str
) -> None:
    app = build_app(config, plans, site)
    settings = uvicorn.Config(
        app,
        http=Connection,
        host=site.host,
        port=port,
        log_level="warning",
        timeout_keep_alive=90,
        timeout_graceful_shutdown=1,
    )
    server = Server(settings)

    async def main() -> None:
        assert site.folder is not None
        _cancel_on_stop_signals()
        opens_early = notices.can_open_early(config)
        async with AsyncExitStack() as engines:
            if not opens_early:
                await engines.enter_async_context(running_engines(plans))
            serving = asyncio.create_task(server.serve())
            try:
                while not (server.started or serving.done()):
                    await asyncio.sleep(0.01)
                if opens_early:
                    notices.opened_early(url)
                    await engines.enter_async_context(running_engines(plans))
                notices.opened(url)
                await asyncio.shield(serving)
            except asyncio.CancelledError:
                notices.say(notices.DRAINING)
                while not is_drained(site.folder):
                    await asyncio.sleep(0.05)
            finally:
                server.should_exit = True
                await asyncio.shield(serving)

    with suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=settings.get_loop_factory()) as runner:
        runner.run(main())


def _cancel_on_stop_signals() -> None:
    """Makes each of them cancel the current task, unless it is being ignored."""
    task = asyncio.current_task()
    assert task is not None
    for number in stop_signals_not_ignored():
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
