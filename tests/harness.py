"""Real servers on loopback, and shorthands for talking to them."""

import asyncio
import json
import socket
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
import openai
import uvicorn
import yaml

from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from innerpond_router.simulator.server import serve
from innerpond_serving.api.app import build_app
from innerpond_serving.config import load_config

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
    async def open(cls, exits, folder):
        self = cls()
        self.exits, self.folder = exits, folder
        self.bodies = []
        self.behave = lambda body: QUICK
        self.provider = SimulatedProvider(self._receive)
        self.provider_url = await exits.enter_async_context(serve(self.provider)) + "/v1"
        self.http = await exits.enter_async_context(aiohttp.ClientSession())
        return self

    def _receive(self, body):
        self.bodies.append(body)
        return self.behave(body)

    def endpoint(self, tier, **changes):
        price = dict(zip(("input", "output"), PRICES[tier], strict=True))
        plain = {"provider": "openai-compatible", "base_url": self.provider_url, "model": tier}
        return plain | {"tier": tier, "price": price} | changes

    def configure(self, endpoints=None, **settings):
        path = self.folder / "config.yaml"
        endpoints = endpoints or {tier: self.endpoint(tier) for tier in PRICES}
        path.write_text(yaml.safe_dump({"endpoints": endpoints, **settings}, sort_keys=False))
        return path

    async def serve(self, endpoints=None, **settings):
        self.config = self.configure(endpoints, **settings)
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
        response = await self.http.post(f"{self.url}/v1/chat/completions", json=body, headers=headers)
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
