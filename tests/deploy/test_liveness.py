"""The workers' liveness probe, against servers that answer as Ray's agent and Serve's proxy may."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from innerpond_serving.hosting import liveness
from tests.harness import free_port


async def port_that_answers(exits, status):
    if status == "closed":
        return free_port()

    async def answer(_):
        if status == "stuck":
            await asyncio.Event().wait()
        return web.Response(status=status)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    exits.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner.addresses[0][1]


@pytest.mark.parametrize(
    ("agent", "proxy", "is_gateway", "is_alive"),
    [
        (200, 200, True, True),
        (200, 429, True, True),
        (200, "closed", True, True),
        (200, 503, True, False),
        (200, 503, False, True),
        (200, "stuck", False, False),
        (503, 200, True, False),
        ("closed", 200, False, False),
    ],
)
async def test_a_pod_is_restarted_only_when_that_could_help(monkeypatch, agent, proxy, is_gateway, is_alive):
    if proxy == "stuck":
        monkeypatch.setattr(liveness, "_TIMEOUT_S", 1)
    async with AsyncExitStack() as exits:
        ports = [await port_that_answers(exits, status) for status in (agent, proxy)]
        assert (await asyncio.to_thread(liveness.why_stuck, *ports, is_gateway) is None) == is_alive
