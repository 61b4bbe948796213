"""Real servers on loopback, and shorthands for talking to them."""

import asyncio
import copy
import json
import os
import socket
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import openai
import pytest
import sqlalchemy as sa
import uvicorn
import yaml

from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from innerpond_router.simulator.server import serve
from innerpond_serving.api.app import build_app
from innerpond_serving.config import load_config
from innerpond_serving.store import debates, keys
from innerpond_serving.store.tables import UNDER_WAY

PROGRAM = str(Path(sys.executable).with_name("innerpond"))
QUESTION = "Should we move the billing service to Postgres?"
ASK = [{"role": "user", "content": QUESTION}]
ROLES = {"initiator", "advocate", "critic", "connector", "observer", "summarizer"}
QUICK = Behaviour(ttft_s=0, tokens_per_s=1e6, tokens=40)
PRICES = {"small": (0, 0), "medium": (0.15, 0.6), "large": (2.5, 10)}


def quick(**changes):
    return replace(QUICK, **changes)


def prompt(body):
    return "\n".join(message["content"] for message in body["messages"])


def is_report(body):
    return "Write the report" in prompt(body)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def until(condition, seconds=20):
    give_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up_at, "it never happened"
        await asyncio.sleep(0.01)
    return result


@contextmanager
def postgres_database():
    if not (server := os.environ.get("INNERPOND_TEST_POSTGRES")):
        pytest.skip("needs PostgreSQL: run under tests/with-postgres")
    url, name = sa.make_url(server), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield url.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@dataclass
class Finished:
    status: int
    out: str
    err: str


async def innerpond(*arguments, stdin=b""):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        PROGRAM, *map(str, arguments), stdin=pipe, stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate(stdin)
    assert b"Traceback" not in err, err.decode()
    return Finished(process.returncode, out.decode(), err.decode())


class Stack:
    @classmethod
    async def open(cls, exits, folder, host="127.0.0.1"):
        self = cls()
        self.exits, self.folder = exits, folder
        self.bodies, self.headers = [], {}
        self.behave = lambda body: QUICK
        self.provider = SimulatedProvider(self._receive)
        self.provider_url = await exits.enter_async_context(serve(self.provider, host)) + "/v1"
        self.http = await exits.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        )
        return self

    def _receive(self, body):
        self.bodies.append(body)
        return self.behave(body)

    def endpoint(self, tier, **changes):
        price = dict(zip(("input", "output"), PRICES[tier], strict=True))
        plain = {"provider": "openai-compatible", "base_url": self.provider_url, "model": tier}
        return plain | {"tier": tier, "price": price} | changes

    def configure(self, endpoints=None, **settings):
        """The default panel is `pond` unless `defaults` names one, since it has a turn of every kind."""
        path = self.folder / "config.yaml"
        settings["defaults"] = {"panel": "pond"} | settings.get("defaults", {})
        endpoints = endpoints or {tier: self.endpoint(tier) for tier in PRICES}
        path.write_text(
            yaml.safe_dump(
                {"endpoints": endpoints, "memory": {"lexical_only": True}, **settings}, sort_keys=False
            )
        )
        return path

    async def serve(self, endpoints=None, **settings):
        settings["serve"] = {"drain_s": 0} | settings.get("serve", {})
        self.config = self.configure(endpoints, **settings)
        return await self._start()

    async def another_replica(self):
        return await copy.copy(self)._start()

    def with_key(self, tenant="acme", **limits):
        """The same server, as the holder of a new key calls it."""
        holder = copy.copy(self)
        holder.key = keys.Key(keys.new_id(), tenant, **limits)
        holder.secret = self.store.write_now(keys.create, holder.key)
        holder.headers = {"Authorization": f"Bearer {holder.secret}"}
        return holder

    def rows(self):
        return self.store.read_now(debates.recent, None)

    def log(self, debate_id):
        return self.store.read_now(debates.log, debate_id)

    async def call(self, method, path, body=None, headers=None):
        headers = self.headers | (headers or {})
        async with self.http.request(method, self.url + path, json=body, headers=headers) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    async def background(self, headers=None, **fields):
        status, debate = await self.call(
            "POST", "/v1/debates", {"model": "innerpond", "messages": ASK, **fields}, headers
        )
        assert status == 202, debate
        return debate["id"]

    async def settled(self, debate_id):
        async with asyncio.timeout(60):
            while (debate := (await self.call("GET", f"/v1/debates/{debate_id}"))[1])["status"] in UNDER_WAY:
                await asyncio.sleep(0.05)
        return debate

    async def events(self, debate_id, headers=None):
        text = (await self.call("GET", f"/v1/debates/{debate_id}/events", headers=headers))[1]
        blocks = [
            dict(line.split(": ", 1) for line in block.split("\n"))
            for block in text.split("\n\n")
            if "data: " in block
        ]
        return [
            json.loads(block["data"]) | {"number": block.get("id") and int(block["id"])} for block in blocks
        ]

    async def _start(self):
        port = free_port()
        self.app = build_app(load_config(self.config), {})
        server = uvicorn.Server(
            uvicorn.Config(self.app, port=port, log_level="warning", timeout_graceful_shutdown=1)
        )
        task = asyncio.create_task(server.serve())
        await until(lambda: server.started)

        async def stop():
            server.should_exit = True
            await task

        self.exits.push_async_callback(stop)
        self.stop, self.service = stop, self.app.state.gateway.service
        self.store = self.service.store
        self.url = f"http://127.0.0.1:{port}"
        self.client = await self.exits.enter_async_context(
            openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="k")
        )
        return self

    async def ask(self, model="innerpond", messages=ASK, options=None, **fields):
        extra = {"innerpond": options or {}}
        return await self.client.chat.completions.create(
            model=model, messages=messages, extra_body=extra, **fields
        )

    async def post(self, headers=None, **fields):
        body = {"model": "innerpond", "messages": ASK, **fields}
        response = await self.http.post(
            f"{self.url}/v1/chat/completions", json=body, headers=self.headers | (headers or {})
        )
        await response.read()
        return response

    async def stream(self, **fields):
        text = await (await self.post(stream=True, **fields)).text()
        return Streamed(text)


class Streamed:
    def __init__(self, text):
        self.lines = [line for line in text.split("\n") if line]
        self.chunks = [json.loads(line[6:]) for line in self.lines if line.startswith("data: {")]
        self.deltas = [choice["delta"] for chunk in self.chunks for choice in chunk.get("choices", ())]
        self.content = "".join(delta.get("content", "") for delta in self.deltas)
        self.reasoning = "".join(delta.get("reasoning_content", "") for delta in self.deltas)
        self.account = next((chunk["innerpond"] for chunk in self.chunks if "innerpond" in chunk), None)
