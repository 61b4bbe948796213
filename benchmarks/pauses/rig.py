"""A gateway in a process of its own, under a memory cap, and a provider that sends whatever a case says."""

import asyncio
import gc
import logging
import multiprocessing
import resource
import socket
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import orjson
import uvicorn
from aiohttp import web

from benchmarks.pauses.cases import ORDINARY, Case
from innerpond.model import TIERS
from innerpond_serving.api.app import build_app
from innerpond_serving.config import Config, resolved
from innerpond_serving.hosting.connection import Connection

_MEMORY_CAP_BYTES = 2 << 30


@dataclass(frozen=True)
class Result:
    """What one case did to the gateway."""

    status: int
    pause_s: float
    peak_mb: int  # since the gateway started


class _PauseMonitor:
    """Measures the CPU time that the loop's thread spends between two ticks of a timer."""

    def __init__(self) -> None:
        self._longest_s = 0.0

    async def tick(self) -> None:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.002)
            self._longest_s = max(self._longest_s, time.thread_time() - before)

    async def take(self) -> dict[str, int | float]:
        await asyncio.sleep(0.02)
        longest_s = self._longest_s
        self._longest_s = 0.0
        return {"pause_s": longest_s, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}


def _serve(listening: socket.socket, provider_url: str, folder: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_CAP_BYTES, _MEMORY_CAP_BYTES))
    logging.disable(logging.WARNING)  # most cases are meant to fail
    endpoint = {
        "provider": "openai-compatible",
        "base_url": provider_url,
        "context_window": 1_000_000,
        "price": {"input": 0, "output": 0},
    }
    config = Config.model_validate(
        {
            "endpoints": {tier: endpoint | {"model": tier, "tier": tier} for tier in TIERS},
            "memory": {"lexical_only": True},
            "serve": {"drain_s": 0},
            "store": f"sqlite:///{folder}/debates.db",
        }
    )
    app = build_app(resolved(config, Path(folder)), {})
    watch = _PauseMonitor()
    app.get("/pause")(watch.take)
    settings = uvicorn.Config(app, http=Connection, log_level="warning")

    async def serve() -> None:
        ticking = asyncio.create_task(watch.tick())
        await uvicorn.Server(settings).serve([listening])
        ticking.cancel()

    gc.freeze()  # as on Ray Serve
    with asyncio.Runner(loop_factory=settings.get_loop_factory()) as runner:
        runner.run(serve())


class Rig:
    """Sends a case's request to the gateway, and its reply from the provider."""

    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http = http
        self._url = url
        self._case = ORDINARY

    async def provide(self, request: web.Request) -> web.StreamResponse:
        case = self._case
        call = orjson.loads(await request.read())
        response = web.StreamResponse(status=case.status, headers={"content-type": case.content_type})
        with suppress(ConnectionError):
            await response.prepare(request)
            for block in case.reply(call):
                await response.write(block)
        return response

    async def run(self, case: Case) -> Result:
        """The debate is then read back in every form, since that works on the same text."""
        self._case = case
        async with self._http.post(self._url + case.path, data=orjson.dumps(case.body())) as response:
            await response.read()
        debate_id = response.headers.get("x-innerpond-debate-id")
        if debate_id:
            debate = f"/v1/debates/{debate_id}"
            stream = f"/v1/responses/{debate_id}?stream=true"
            for path in (debate, f"{debate}/events", f"{debate}/export", stream):
                async with self._http.get(self._url + path) as read:
                    await read.read()
        async with self._http.get(f"{self._url}/pause") as watched:
            return Result(response.status, **await watched.json())


@asynccontextmanager
async def open_rig() -> AsyncIterator[Rig]:
    async with AsyncExitStack() as exits:
        folder = exits.enter_context(tempfile.TemporaryDirectory())
        listening = exits.enter_context(socket.create_server(("127.0.0.1", 0)))
        http = await exits.enter_async_context(aiohttp.ClientSession())
        rig = Rig(http, f"http://127.0.0.1:{listening.getsockname()[1]}")

        provider = web.Application(client_max_size=1 << 28)
        provider.router.add_post("/v1/chat/completions", rig.provide)
        runner = web.AppRunner(provider, access_log=None)
        await runner.setup()
        exits.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()

        arguments = (listening, f"http://127.0.0.1:{runner.addresses[0][1]}/v1", folder)
        gateway = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
        gateway.start()
        exits.callback(gateway.join)
        exits.callback(gateway.kill)
        await rig.run(ORDINARY)  # the first request pays for imports
        yield rig
