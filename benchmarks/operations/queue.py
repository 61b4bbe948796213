"""Thousands of queued debates through a `kill -9`, and what they cost an interactive one.

Two gateway processes share a SQLite store and a simulated provider. The queued debates are of the panel
`decide`, cut to one round, and the interactive ones are whole debates of `pond`.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager
from itertools import cycle
from pathlib import Path

import aiohttp
import sqlalchemy as sa
import yaml
from aiohttp import web
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from benchmarks import tiers
from benchmarks.load import rig
from innerpond import events
from innerpond_serving.credentials import WEBHOOK_VARIABLE, webhook_secret
from innerpond_serving.store import debates, keys, queue, tables
from innerpond_serving.store.database import Store

TENANTS = [f"team-{number}" for number in range(5)]
GATEWAYS = 2
SUBMITTERS = 4
ALONE = 3  # interactive debates before the queue, and as many after it
MOST_SLOWDOWN = 1.3
_SALT = "salt"
_STUCK_S = 120  # without a new webhook


class Receiver:
    """Every tenant's webhook. It keeps what the library verifies."""

    def __init__(self) -> None:
        self.completions: dict[str, set[str]] = defaultdict(set)  # webhook ids, by debate
        self.counts: Counter[str] = Counter()
        self.last_at = time.perf_counter()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        app = web.Application()
        app.router.add_post("/{tenant}", self._receive)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def _receive(self, request: web.Request) -> web.Response:
        secret = webhook_secret(request.match_info["tenant"], _SALT)
        assert secret is not None
        try:
            payload = Webhook(secret).verify(await request.read(), dict(request.headers))
        except WebhookVerificationError:
            self.counts["unverified"] += 1
            return web.Response(status=400)
        self.counts[payload["type"]] += 1
        self.last_at = time.perf_counter()
        if payload["type"] == "debate.completed":
            self.completions[payload["data"]["id"]].add(request.headers["webhook-id"])
        return web.Response(status=204)


class Gateways:
    """The gateway processes. With the default settings but for the endpoints and the store."""

    def __init__(self, folder: Path, upstream: rig.Server, store_url: str) -> None:
        endpoints = tiers.endpoints_config(upstream.url)
        (folder / "innerpond.yaml").write_text(yaml.safe_dump({"endpoints": endpoints, "store": store_url}))
        self.cpu_s = 0.0  # of those that have been killed, after they were ready
        self._folder = folder
        self._servers: list[rig.Server] = []
        self._starting_cpu_s = 0.0
        self._exits = ExitStack()
        self.urls: Iterator[str] = iter(())

    def start(self) -> None:
        env = {"INNERPOND_API_KEY": rig.KEY}
        self._servers = [
            self._exits.enter_context(rig.running(rig.WITHOUT_RAY, "/readyz", self._folder, env))
            for _ in range(GATEWAYS)
        ]
        self._starting_cpu_s = sum(server.cpu_s() for server in self._servers)
        self.urls = cycle([server.url for server in self._servers])

    def kill(self) -> None:
        self.cpu_s += sum(server.cpu_s() for server in self._servers) - self._starting_cpu_s
        for server in self._servers:
            server.process.kill()
        self._servers = []
        self._exits.close()


def add_tenant(connection: sa.Connection, tenant: str, receiver_url: str) -> str:
    """Returns the tenant's key, which has a spending limit so that money is really reserved."""
    hook = {"name": tenant, "webhook_url": f"{receiver_url}/{tenant}", "webhook_salt": _SALT}
    connection.execute(tables.tenants.insert(), hook)
    return keys.create(connection, keys.Key(keys.new_id(), tenant, daily=1000 * tables.NANO))


async def submit(gateways: Gateways, secrets: list[str], count: int) -> dict[str, float]:
    """The seconds that each debate took to be accepted, by its id."""
    accepted = {}
    numbers = iter(range(count))

    async def submitter(http: aiohttp.ClientSession) -> None:
        for number in numbers:
            body = {
                "model": "innerpond/decide",
                "messages": [{"role": "user", "content": f"Should we move service {number} to Postgres?"}],
                "innerpond": {"queue": True, "max_rounds": 1},
            }
            began = time.perf_counter()
            headers = rig.bearer(secrets[number % len(secrets)])
            async with http.post(f"{next(gateways.urls)}/v1/debates", json=body, headers=headers) as reply:
                debate = await reply.json()
            if reply.status != 202:
                raise RuntimeError(f"A debate was refused: {debate}")
            accepted[debate["id"]] = time.perf_counter() - began

    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(submitter(http) for _ in range(SUBMITTERS)))
    return accepted


async def interactive(gateways: Gateways, secret: str) -> rig.Streamed:
    async with aiohttp.ClientSession(headers=rig.bearer(secret)) as http:
        streamed = await rig.stream(http, next(gateways.urls), "innerpond/pond")
    if not streamed.is_whole:
        raise RuntimeError(f"An interactive debate failed, with HTTP {streamed.status}.")
    return streamed


def ran_once(connection: sa.Connection, debate_id: str) -> bool:
    log = debates.log(connection, debate_id, with_prompts=False)
    starts = sum(isinstance(event, events.DebateDequeued) for event in log)
    endings = [event.type for event in log if isinstance(event, events.Ending)]
    return starts == 1 and endings == ["debate.completed"]


def describe(name: str, streams: list[rig.Streamed], alone_s: float) -> None:
    seconds = [streamed.seconds for streamed in streams]
    calls = statistics.median(len(streamed.account["calls"]) for streamed in streams)
    print(
        f"  {name}: {len(streams)} debates of {calls:g} calls, median {statistics.median(seconds):.2f} s "
        f"({statistics.median(seconds) / alone_s:.2f}x), slowest {max(seconds) / alone_s:.2f}x"
    )


async def measure(count: int, gateways: Gateways, store: Store) -> bool:
    """Prints what was found, and returns whether every target was met."""
    receiver = Receiver()
    async with receiver.listening() as receiver_url:
        secrets = [store.write_now(add_tenant, tenant, receiver_url) for tenant in TENANTS]
        asker = secrets[0]  # whose tenant has debates queued too
        await asyncio.gather(*(interactive(gateways, asker) for _ in range(GATEWAYS)))  # to warm up
        alone = [await interactive(gateways, asker) for _ in range(ALONE)]

        began = time.perf_counter()
        receiver.last_at = began
        submitting = asyncio.create_task(submit(gateways, secrets, count))
        while_submitting = []
        while not submitting.done():
            while_submitting.append(await interactive(gateways, asker))
        accepted = await submitting

        while_draining = []
        left_at_kill = None
        while len(receiver.completions) < count and time.perf_counter() < receiver.last_at + _STUCK_S:
            queued, _ = await store.read(queue.size)
            if left_at_kill is None and queued <= count // 2:
                left_at_kill = count - len(receiver.completions)
                gateways.kill()
                await asyncio.to_thread(gateways.start)
            elif queued:
                while_draining.append(await interactive(gateways, asker))
            else:  # the last few would flatter the ratio
                await asyncio.sleep(0.2)
        took_s = time.perf_counter() - began
        alone += [await interactive(gateways, asker) for _ in range(ALONE)]
    gateways.kill()

    once = sum(store.read_now(ran_once, debate_id) for debate_id in accepted)
    told = sum(len(receiver.completions.get(debate_id, ())) == 1 for debate_id in accepted)
    alone_s = statistics.median(streamed.seconds for streamed in alone)
    slowdown = max(streamed.seconds for streamed in while_submitting + while_draining) / alone_s
    print(f"Queued {count} debates, each accepted in {statistics.median(accepted.values()) * 1000:.0f} ms")
    print(f"Both gateways were killed and restarted with {left_at_kill} unfinished")
    print(
        f"Completed exactly once: {once}, in {took_s:.0f} s, on {gateways.cpu_s:.0f} s of the gateways' CPU"
    )
    print(f"With one verified webhook id: {told}. Deliveries, with repeats: {dict(receiver.counts)}")
    print(f"Interactive debates, of which the slowest may take {MOST_SLOWDOWN}x the median alone:")
    describe("alone", alone, alone_s)
    describe("while the queue is filled", while_submitting, alone_s)
    if while_draining:
        describe("while it drains", while_draining, alone_s)
    return once == told == count and bool(left_at_kill) and slowdown <= MOST_SLOWDOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--debates", type=int, default=5000)
    count = parser.parse_args().debates
    os.environ[WEBHOOK_VARIABLE] = rig.KEY  # from which the gateways derive the same secrets
    with tempfile.TemporaryDirectory() as name, ExitStack() as exits:
        folder = Path(name)
        store_url = f"sqlite:///{folder}/debates.db"
        store = exits.enter_context(Store.open(store_url))
        upstream = exits.enter_context(rig.provider(folder, speed=200, tokens=12))
        gateways = Gateways(folder, upstream, store_url)
        exits.callback(gateways.kill)
        gateways.start()
        has_passed = asyncio.run(measure(count, gateways, store))
    print("Passed" if has_passed else "FAILED")
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
