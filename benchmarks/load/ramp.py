"""Finds the rate that a gateway sustains, by starting debates ever faster until they are too slow.

Time is counted in lengths of one debate alone, so that a long panel and a short one get the same test.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.load.waves import MOST_SLOWDOWN

GROWTH = 1.25  # of the offered rate in each length but the first, which fills the gateway
_CHECKS_A_LENGTH = 8
# Debates that end before this began on a gateway that was still filling.
_FIRST_CHECK = 2.25
MOST_LENGTHS = 6.5

Ending = Literal["too slow", "an error", "out of time"]


@dataclass(frozen=True)
class Finished:
    """A debate that has ended."""

    at: float  # by the event loop's clock
    seconds: float


@dataclass(frozen=True)
class Found:
    """What a search found."""

    per_minute: float  # finished in the last length that was quick enough; 0 if none was
    ending: Ending  # after "out of time" the true rate is higher


async def search(debate: Callable[[], Awaitable[bool]], alone_s: float, first_per_minute: float) -> Found:
    """`debate` runs one, and says whether it ran in full. Those still running at the end are abandoned."""
    now = asyncio.get_running_loop().time
    began = now()
    finished: list[Finished] = []
    failed = asyncio.Event()
    tasks: list[asyncio.Task[None]] = []

    async def run_one() -> None:
        started_at = now()
        if await debate():
            finished.append(Finished(now(), now() - started_at))
        else:
            failed.set()

    async def keep_starting() -> None:
        """By the clock, so that a slow gateway is not spared."""
        due_s = 0.0
        while True:
            await asyncio.sleep(began + due_s - now())
            tasks.append(group.create_task(run_one()))
            due_s += 60 / (first_per_minute * GROWTH ** max(0, due_s / alone_s - 1))

    async def watch() -> Found:
        per_minute = 0.0
        for lengths in np.arange(_FIRST_CHECK, MOST_LENGTHS, 1 / _CHECKS_A_LENGTH):
            await asyncio.sleep(began + lengths * alone_s - now())
            latest = [one for one in finished if one.at > now() - alone_s]
            if failed.is_set():
                return Found(per_minute, "an error")
            if not _are_quick(latest, alone_s):
                return Found(per_minute, "too slow")
            # What finished, not what was offered, so that a growing backlog earns nothing.
            per_minute = len(latest) * 60 / alone_s
        return Found(per_minute, "out of time")

    async with asyncio.TaskGroup() as group:
        tasks.append(group.create_task(keep_starting()))
        found = await watch()
        for task in tasks:
            task.cancel()
    return found


def _are_quick(debates: Sequence[Finished], alone_s: float) -> bool:
    if not debates:
        return False
    return bool(np.percentile([one.seconds for one in debates], 95) <= MOST_SLOWDOWN * alone_s)
