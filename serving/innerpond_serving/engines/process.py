"""Starts, watches, restarts and stops one engine's own OpenAI server."""

import asyncio
import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from innerpond_serving.engines import keeper
from innerpond_serving.engines.plan import EnginePlan

log = logging.getLogger("innerpond")

START_TIMEOUT_S = 1800
_CHECK_EVERY_S = 1.0
_MISSES_ALLOWED = 6
_LONGEST_BACKOFF_S = 60
_MOST_LOG_BYTES = 20 << 20


class EngineError(Exception):
    """An engine, or Ray, did not start or has stopped. The message is for the user."""


async def get(socket: str, path: str, seconds: float) -> str | None:
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket)) as session,
            session.get(f"http://localhost{path}", timeout=aiohttp.ClientTimeout(total=seconds)) as response,
        ):
            if response.status != 200:
                return None
            return await response.text()
    except (aiohttp.ClientError, TimeoutError):
        return None


async def is_healthy(socket: str) -> bool:
    return await get(socket, "/health", seconds=10) is not None


def engines_in(folder: Path) -> dict[str, str]:
    """The endpoint's name for each socket whose engine still has an owner."""
    found = {}
    for label in folder.glob("*.engine"):
        with suppress(FileNotFoundError, ValueError):
            owner, name = label.read_text().split()
            if psutil.pid_exists(int(owner)):
                found[str(label.with_suffix(".sock"))] = name
    return found


def start_failure(plan: EnginePlan) -> EngineError:
    lines = []
    if plan.log.exists():
        lines = plan.log.read_text(errors="replace").splitlines()
    tail = "\n".join(f"  {line[:300]}" for line in lines[-6:])
    return EngineError(
        f"Engine `{plan.name}` ({plan.model}) did not start. Its log, {plan.log}, ends:\n{tail}"
    )


class Engine:
    """Keeps one engine's process running, and restarts it if need be, for an `async with` block."""

    def __init__(self, plan: EnginePlan) -> None:
        self.plan = plan
        self._label = Path(plan.socket).with_suffix(".engine")  # read by `engines_in`
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: asyncio.Task[None] | None = None

    @property
    def gave_up(self) -> bool:
        return self._watchdog is not None and self._watchdog.done()

    async def __aenter__(self) -> "Engine":
        self._label.write_text(f"{os.getpid()} {self.plan.name}")
        try:
            await self._launch()
        except BaseException:
            await self.__aexit__()
            raise
        self._watchdog = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._label.unlink(missing_ok=True)
        await self._halt()

    async def _launch(self) -> None:
        plan = self.plan
        Path(plan.socket).unlink(missing_ok=True)
        plan.log.parent.mkdir(parents=True, exist_ok=True)
        is_long = plan.log.exists() and plan.log.stat().st_size > _MOST_LOG_BYTES
        env = dict(os.environ)
        env.pop("PROMETHEUS_MULTIPROC_DIR", None)  # vLLM would put its own metrics among ours
        env.update(plan.env)
        with plan.log.open("wb" if is_long else "ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, *plan.command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        give_up_at = asyncio.get_running_loop().time() + START_TIMEOUT_S
        while not await is_healthy(plan.socket):
            if self._process.poll() is not None or asyncio.get_running_loop().time() > give_up_at:
                raise start_failure(plan)
            await asyncio.sleep(0.1)

    async def _watch(self) -> None:
        misses = 0
        backoff_s = 1
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            if await is_healthy(self.plan.socket):
                misses = 0
            else:
                misses += 1
            is_running = self._process is not None and self._process.poll() is None
            if is_running and misses <= _MISSES_ALLOWED:
                continue
            log.warning("Engine `%s` is down, and is being restarted.", self.plan.name)
            await self._halt()
            try:
                await self._launch()
                misses = 0
                backoff_s = 1
            except EngineError as error:
                log.error("%s", error)
                backoff_s = min(backoff_s * 2, _LONGEST_BACKOFF_S)
                await asyncio.sleep(backoff_s)

    async def _halt(self) -> None:
        process = self._process
        if process is None:
            return
        assert process.stdin
        process.stdin.close()  # tells the keeper to end the engine
        while process.poll() is None:
            await asyncio.sleep(0.05)
