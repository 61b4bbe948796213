"""Servers as processes on loopback, a light client, and the CPU that each uses."""

import asyncio
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import psutil
import yaml

from benchmarks import tiers

PROGRAM = str(Path(sys.executable).with_name("innerpond"))
SERVE = (PROGRAM, "serve")
WITHOUT_RAY = (*SERVE, "--no-ray")
BEHIND_PROXY = (sys.executable, "-P", Path(__file__).with_name("behind_proxy.py"))
TTFT_S = 0.3
SPEED = 50  # tokens a second
TOKENS = 150
QUESTION = "Should we move the billing service to Postgres?"
KEY = "sk-only-for-this-benchmark-on-loopback"


def bearer(key: str = KEY) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


@dataclass
class Server:
    """A server that a benchmark has started: where it listens, and its process."""

    url: str
    process: psutil.Process

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_s(self) -> float:
        """The CPU time of all its processes: for InnerPond, that is all of Ray."""
        total = 0.0
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def get(self, path: str) -> Any:
        request = urllib.request.Request(self.url + path, headers=bearer())
        with urllib.request.urlopen(request, timeout=60) as reply:
            return orjson.loads(reply.read())


def is_replica(process: psutil.Process) -> bool:
    return "ServeReplica" in " ".join(process.cmdline())


def environment(folder: Path) -> dict[str, str]:
    """The environment for a server, with nothing that leads to the operator's own store or providers."""
    kept = {}
    for name, value in os.environ.items():
        if not name.startswith("INNERPOND_") and not name.endswith("_API_KEY"):
            kept[name] = value
    return kept | {"INNERPOND_HOME": str(folder)}


@contextmanager
def running(
    command: Sequence[object], probe: str, folder: Path, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Starts a server on a free port, and yields it once it answers at the path `probe`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log_path = folder / f"{port}.log"
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            stdout=log,
            stderr=log,
            cwd=folder,
            env=environment(folder) | dict(env or {}),
        )
    try:
        server = Server(f"http://127.0.0.1:{port}", psutil.Process(process.pid))
        while True:
            if process.poll() is not None:
                raise RuntimeError(log_path.read_text()[-2000:])
            with suppress(OSError):
                server.get(probe)
                break
            time.sleep(0.3)
        yield server
    finally:
        process.terminate()
        process.wait()


@contextmanager
def provider(
    folder: Path, ttft_s: float = TTFT_S, speed: float = SPEED, tokens: int = TOKENS
) -> Iterator[Server]:
    command = (PROGRAM, "simulate", "--ttft", ttft_s, "--speed", speed, "--tokens", tokens)
    with running(command, "/v1/models", folder) as server:
        yield server


@contextmanager
def gateway(
    folder: Path,
    upstream: Server,
    command: Sequence[object] = SERVE,
    slots: int = 1024,
    places: int = 256,
    panel: str | None = "pond",
) -> Iterator[Server]:
    """Starts a gateway with storage and metrics on, as by default. With no `panel`, it picks its own."""
    endpoints = tiers.endpoints_config(upstream.url, max_concurrency=slots)
    defaults = {"panel": panel} if panel else {}
    config = {"endpoints": endpoints, "defaults": defaults, "serve": {"max_debates": places}}
    (folder / "innerpond.yaml").write_text(yaml.safe_dump(config))
    with running(command, "/readyz", folder, {"INNERPOND_API_KEY": KEY}) as server:
        yield server


@dataclass
class Streamed:
    """What the client saw of one streamed request."""

    status: int = 0
    first_token_s: float = 0.0
    seconds: float = 0.0
    is_whole: bool = False
    account: dict[str, Any] = field(default_factory=dict)

    @property
    def is_in_full(self) -> bool:
        return self.is_whole and not self.account.get("degraded")


def client(key: str = KEY, timeout_s: float | None = 900) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=timeout_s),
        headers=bearer(key),
    )


async def stream(http: aiohttp.ClientSession, url: str, model: str, question: str = QUESTION) -> Streamed:
    """Only the last lines are parsed, to leave the CPU to what is measured."""
    body = {"model": model, "stream": True, "messages": [{"role": "user", "content": question}]}
    result = Streamed()
    blocks = []
    began = time.perf_counter()
    with suppress(aiohttp.ClientError):
        async with http.post(f"{url}/v1/chat/completions", json=body) as reply:
            result.status = reply.status
            async for block in reply.content.iter_any():
                blocks.append(block)
                if not result.first_token_s and _has_text(block):
                    result.first_token_s = time.perf_counter() - began
    result.seconds = time.perf_counter() - began
    tail = b"".join(blocks).strip().rsplit(b"\n\n", 2)
    last_chunk = tail[-2] if len(tail) > 1 else b""
    result.is_whole = tail[-1] == b"data: [DONE]" and not last_chunk.startswith(b'data: {"error"')
    if result.is_whole:
        result.account = orjson.loads(last_chunk.removeprefix(b"data: ")).get("innerpond", {})
    return result


def _has_text(block: bytes) -> bool:
    """Whether some `content` or `reasoning_content` in it is not empty."""
    return block.count(b'content":"') > block.count(b'content":""')


def offer(url: str, model: str, clients: int, each: int = 1, question: str = QUESTION) -> list[Streamed]:
    """All clients start at once, and each makes its requests one after another."""

    async def main() -> list[Streamed]:
        async with client() as http:

            async def ask() -> list[Streamed]:
                return [await stream(http, url, model, question) for _ in range(each)]

            by_client = await asyncio.gather(*(ask() for _ in range(clients)))
        return list(chain.from_iterable(by_client))

    return asyncio.run(main())
