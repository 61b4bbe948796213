"""Lets the launcher drain a node's replicas while they still answer, through files in their folder."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

_FLAG = "draining"  # the launcher makes this file to ask for a drain
_POLL_S = 0.1


@asynccontextmanager
async def drained_on_request(
    drain: Callable[[], Awaitable[None]], folder: Path | None
) -> AsyncIterator[None]:
    """Marks this replica as serving until it has been asked to drain, and has done so."""
    if folder is None:
        yield
        return
    mark = folder / f"{os.getpid()}.serving"
    mark.touch()

    async def drain_when_asked() -> None:
        while not (folder / _FLAG).exists():
            await asyncio.sleep(_POLL_S)
        await drain()
        mark.unlink()

    task = asyncio.create_task(drain_when_asked())
    try:
        yield
    finally:
        task.cancel()
        mark.unlink(missing_ok=True)


def is_drained(folder: Path) -> bool:
    """Asks every replica to drain, and says whether all have."""
    (folder / _FLAG).touch()
    return not any(psutil.pid_exists(int(mark.stem)) for mark in folder.glob("*.serving"))
