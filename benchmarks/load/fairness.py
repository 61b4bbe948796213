"""One tenant's debate while another floods the replica, against the same debate alone."""

import asyncio
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.load import rig
from benchmarks.load.results import Result

PLACES = 32  # on the replica
SLOTS = 8  # on each endpoint
FLOOD = 10 * PLACES
TARGET = 1.5
_RAMP_S = 15  # for the flood to arrive, and to fill every queue
_RETRY_S = 10  # after a refusal, so each of the flood's clients comes back several times during a debate
_LONGEST_S = 120


@dataclass
class Debate:
    """What the quiet tenant got."""

    seconds: float
    turns: int
    is_whole: bool


@dataclass
class Comparison:
    """The quiet tenant's debates, alone and in the flood, and how hard the flood pressed."""

    alone: list[Debate]
    flooded: list[Debate]
    refusals: int  # that the flood got
    shortest_queue: int  # of calls that waited for a slot


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    with (
        rig.provider(folder) as upstream,
        rig.gateway(folder, upstream, slots=SLOTS, places=PLACES) as gateway,
    ):
        quiet_key = _new_key(folder, "quiet")
        flood_key = _new_key(folder, "loud")
        rig.offer(gateway.url, "tier/small", 8)
        found = asyncio.run(_compare(gateway.url, quiet_key, flood_key, repeats))
    alone_s = median(debate.seconds for debate in found.alone)
    flooded_s = median(debate.seconds for debate in found.flooded)
    slowest_s = max(debate.seconds for debate in found.flooded)
    turns = max(debate.turns for debate in found.alone)
    whole = sum(debate.is_whole and debate.turns >= turns for debate in found.flooded)
    yield Result(
        "One tenant's debate while another offers ten times the capacity, against alone",
        f"≤ {TARGET}×, admitted, all its turns",
        f"{flooded_s / alone_s:.3f}×, {whole} of {repeats} with all {turns} turns",
        flooded_s / alone_s <= TARGET and whole == repeats and found.shortest_queue > 0,
        f"{flooded_s:.1f} s against {alone_s:.1f}; the slowest took {slowest_s:.1f}. "
        f"The flood got {found.refusals:,} refusals, "
        f"and never had fewer than {found.shortest_queue} calls waiting for a slot",
    )


def _new_key(folder: Path, tenant: str) -> str:
    command = (rig.PROGRAM, "keys", "create", "--tenant", tenant)
    made = subprocess.run(command, cwd=folder, env=rig.environment(folder), capture_output=True, check=True)
    return made.stdout.decode().strip()


async def _compare(url: str, quiet_key: str, flood_key: str, repeats: int) -> Comparison:
    statuses: Counter[int] = Counter()
    queues: list[int] = []
    async with (
        rig.client(quiet_key, timeout_s=_LONGEST_S) as http,
        rig.client(flood_key, timeout_s=None) as flood,
        rig.client(timeout_s=None) as admin,
    ):

        async def keep_asking(number: int) -> None:
            await asyncio.sleep(_RETRY_S * number / FLOOD)
            while True:
                status = (await rig.stream(flood, url, "innerpond")).status
                statuses[status] += 1
                if status != 200:
                    await asyncio.sleep(_RETRY_S)

        async def watch_queues() -> None:
            await asyncio.sleep(_RAMP_S)
            while True:
                queues.append(await _queued_calls(admin, url))
                await asyncio.sleep(2)

        alone = [await _debate(http, url) for _ in range(repeats)]
        tasks = [asyncio.create_task(keep_asking(number)) for number in range(FLOOD)]
        tasks.append(asyncio.create_task(watch_queues()))
        try:
            await asyncio.sleep(_RAMP_S)
            flooded = [await _debate(http, url) for _ in range(repeats)]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
    return Comparison(alone, flooded, refusals=statuses[429], shortest_queue=min(queues, default=0))


async def _debate(http: aiohttp.ClientSession, url: str) -> Debate:
    try:
        reply = await rig.stream(http, url, "innerpond")
    except TimeoutError:
        return Debate(_LONGEST_S, 0, is_whole=False)
    if not reply.is_whole:
        return Debate(reply.seconds, 0, is_whole=False)
    async with http.get(f"{url}/v1/debates/{reply.account['debate_id']}") as stored:
        turns = (await stored.json())["turns"]
    return Debate(reply.seconds, len(turns), is_whole=not reply.account["degraded"])


async def _queued_calls(admin: aiohttp.ClientSession, url: str) -> int:
    async with admin.get(f"{url}/metrics") as page:
        lines = (await page.text()).splitlines()
    return round(sum(float(line.split()[-1]) for line in lines if line.startswith("innerpond_queue_depth{")))
