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


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    with (
        rig.provider(folder) as upstream,
        rig.gateway(folder, upstream, slots=SLOTS, places=PLACES) as gateway,
    ):
        quiet, loud = _new_key(folder, "quiet"), _new_key(folder, "loud")
        rig.offer(gateway.url, "tier/small", 8)
        alone, flooded, refusals, queued = asyncio.run(_compare(gateway.url, quiet, loud, repeats))
    alone_s = median(debate.seconds for debate in alone)
    flooded_s = median(debate.seconds for debate in flooded)
    slowest_s = max(debate.seconds for debate in flooded)
    turns = max(debate.turns for debate in alone)
    whole = sum(debate.is_whole and debate.turns >= turns for debate in flooded)
    yield Result(
        "One tenant's debate while another offers ten times the capacity, against alone",
        f"≤ {TARGET}×, admitted, all its turns",
        f"{flooded_s / alone_s:.3f}×, {whole} of {repeats} with all {turns} turns",
        flooded_s / alone_s <= TARGET and whole == repeats and queued > 0,
        f"{flooded_s:.1f} s against {alone_s:.1f}; the slowest took {slowest_s:.1f}. "
        f"The flood got {refusals:,} refusals, and never had fewer than {queued} calls waiting for a slot",
    )


def _new_key(folder: Path, tenant: str) -> str:
    command = (rig.PROGRAM, "keys", "create", "--tenant", tenant)
    made = subprocess.run(command, cwd=folder, env=rig.environment(folder), capture_output=True, check=True)
    return made.stdout.decode().strip()


def _client(key: str, seconds: float | None = None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=seconds),
        headers={"Authorization": f"Bearer {key}"},
    )


async def _compare(
    url: str, quiet: str, loud: str, repeats: int
) -> tuple[list[Debate], list[Debate], int, int]:
    """The debates alone and in the flood, the flood's refusals, and its shortest queue for slots."""
    statuses: Counter[int] = Counter()
    queues: list[int] = []
    async with _client(quiet, _LONGEST_S) as http, _client(loud) as flood, _client(rig.KEY) as admin:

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
    return alone, flooded, statuses[429], min(queues, default=0)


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
