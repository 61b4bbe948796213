"""Starts, watches, restarts and stops one engine's own OpenAI server."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import psutil

from innerpond.validation import ConfigError
from innerpond_serving.engines import keeper
from innerpond_serving.engines.fetcher import prepare_in_child
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.root_cause import root_cause, tail

log = logging.getLogger("innerpond")

START_TIMEOUT_S = 1800
_CHECK_EVERY_S = 1.0
_MISSES_ALLOWED = 6
_LONGEST_BACKOFF_S = 300
_STEADY_S = 60  # an engine that lasted this long is not crashing in a loop
_MOST_LOG_BYTES = 20 << 20
_LOG_BYTES_READ = 256 << 10
_KILLED = 256 - signal.SIGKILL  # as the keeper passes it on


class EngineError(Exception):
    """An engine, or Ray, did not start or has stopped. The message is for the user."""


async def get(socket: str, path: str, seconds: float) -> str | None:
    """The body of a GET from the engine on this socket, or None unless it answers 200 in time."""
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
    for owner_file in folder.glob("*.engine"):
        with suppress(FileNotFoundError, ValueError):
            owner, name = owner_file.read_text().split()
            if psutil.pid_exists(int(owner)):
                found[str(owner_file.with_suffix(".sock"))] = name
    return found


class Engine:
    """Keeps one engine running for an `async with` block, and tries again with back-off whenever it fails.

    Entering waits for the first attempt, whose failure is raised only if the plan is required.
    """

    def __init__(self, plan: EnginePlan) -> None:
        self.plan = plan
        self.is_up = False
        self.failure: str | None = None  # why it is down
        self._owner_file = Path(plan.socket).with_suffix(".engine")  # read by `engines_in`
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0  # where this process's lines begin
        self._watchdog: asyncio.Task[None] | None = None

    @property
    def gave_up(self) -> bool:
        return self._watchdog is not None and self._watchdog.done()

    async def __aenter__(self) -> "Engine":
        self._owner_file.write_text(f"{os.getpid()} {self.plan.name}")
        try:
            if self.plan.is_required:
                await self._start()
            else:
                await self._try_to_start()
        except BaseException:
            await self.__aexit__()
            raise
        self._watchdog = asyncio.create_task(self._keep_running())
        await asyncio.sleep(0)  # so that a failure is logged before the caller goes on
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._owner_file.unlink(missing_ok=True)
        await self._stop()

    async def _keep_running(self) -> None:
        clock = asyncio.get_running_loop().time
        backoff_s = 1
        while True:
            if self.is_up:
                up_since = clock()
                self.failure = await self._watch()
                self.is_up = False
                if clock() - up_since > _STEADY_S:
                    backoff_s = 1
            fields = {"endpoint": self.plan.name, "retry_in_s": backoff_s}
            log.error("%s", self.failure, extra={"fields": fields})
            await self._stop()
            await asyncio.sleep(backoff_s)
            backoff_s = min(backoff_s * 2, _LONGEST_BACKOFF_S)
            await self._try_to_start()
            if self.is_up:
                log.info("Engine `%s` is up.", self.plan.name, extra={"fields": {"endpoint": self.plan.name}})

    async def _try_to_start(self) -> None:
        try:
            await self._start()
        except (ConfigError, EngineError, OSError) as error:
            self.failure = str(error)
            if f"`{self.plan.name}`" not in self.failure:
                self.failure = f"{self._title} did not start. {self.failure}"

    async def _start(self) -> None:
        """Checks and fetches each time, since the free memory or the network may have changed."""
        process = self._spawn(await prepare_in_child(self.plan))
        give_up_at = asyncio.get_running_loop().time() + START_TIMEOUT_S
        while not await is_healthy(self.plan.socket):
            if process.poll() is not None:
                raise EngineError(self._explain("did not start"))
            if asyncio.get_running_loop().time() > give_up_at:
                raise EngineError(self._explain(f"did not start in {START_TIMEOUT_S} s"))
            await asyncio.sleep(0.1)
        self.is_up = True
        self.failure = None

    def _spawn(self, plan: EnginePlan) -> subprocess.Popen[bytes]:
        Path(plan.socket).unlink(missing_ok=True)
        plan.log.parent.mkdir(parents=True, exist_ok=True)
        is_long = plan.log.exists() and plan.log.stat().st_size > _MOST_LOG_BYTES
        env = dict(os.environ)
        env.pop("PROMETHEUS_MULTIPROC_DIR", None)  # vLLM would put its own metrics among ours
        env.update(plan.env)
        with plan.log.open("wb" if is_long else "ab") as output:
            self._log_start = output.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, *plan.command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        return self._process

    async def _watch(self) -> str:
        """Returns once the engine is lost, with the reason."""
        assert self._process
        misses = 0
        while misses <= _MISSES_ALLOWED:
            await asyncio.sleep(_CHECK_EVERY_S)
            if self._process.poll() is not None:
                return self._explain("died")
            misses = 0 if await is_healthy(self.plan.socket) else misses + 1
        return self._explain("stopped answering")

    def _explain(self, what_happened: str) -> str:
        assert self._process
        where = f"Its log is {self.plan.log}"
        if self._process.returncode == _KILLED:
            return f"{self._title} was killed, as happens when memory runs out. {where}"
        text = ""
        with suppress(OSError), self.plan.log.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, os.SEEK_END) - _LOG_BYTES_READ))
            text = file.read().decode(errors="replace")
        cause = root_cause(text)
        if cause:
            return f"{self._title} {what_happened}: {cause} {where}"
        return f"{self._title} {what_happened}. {where}, and ends: {tail(text)}"

    @property
    def _title(self) -> str:
        return f"Engine `{self.plan.name}` ({self.plan.model})"

    async def _stop(self) -> None:
        process = self._process
        if process is None:
            return
        assert process.stdin
        process.stdin.close()  # tells the keeper to end the engine
        while process.poll() is None:
            await asyncio.sleep(0.05)
