"""How time and memory grow: with debates served, debates stored, and the question's length."""

import asyncio
import subprocess
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import sqlalchemy as sa

from benchmarks.load import rig
from benchmarks.load.results import Result, at_most
from innerpond_serving import open_pond
from innerpond_serving.store import tables
from innerpond_serving.store.database import Store

_STORED = 100_000


def memory(folder: Path, repeats: int) -> Iterator[Result]:
    before, after = np.median([_sizes(folder / str(number)) for number in range(repeats)], axis=0)
    replica, whole = (f"{now:.0f} MiB against {then:.0f}" for now, then in zip(after, before, strict=True))
    detail = f"The replica: {replica}. All of Ray: {whole}"
    yield at_most("Memory after 5,000 debates, against after 500", max(after / before), 1.1, detail)


def _sizes(folder: Path) -> list[tuple[float, float]]:
    """MiB of the replica and of all Ray. Turns are short and instant, so that 5,000 debates take minutes."""
    folder.mkdir()
    sizes = []
    with rig.provider(folder, 0, 1e6, 20) as upstream, rig.gateway(folder, upstream) as gateway:
        for count in (500, 4500):
            assert all(reply.is_whole for reply in rig.offer(gateway.url, "innerpond", 50, count // 50))
            family = [(" ".join(p.cmdline()), p.memory_full_info().pss / 2**20) for p in gateway.family()]
            replica = sum(size for name, size in family if "ServeReplica" in name)
            sizes.append((replica, sum(size for _, size in family)))
    return sizes


def scale(folder: Path, repeats: int) -> Iterator[Result]:
    with Store.open(f"sqlite:///{folder}/debates.db") as store:
        store.write_now(_fill)
    with (
        rig.provider(folder, 0, 1e6) as upstream,
        rig.gateway(folder, upstream, (*rig.SERVE, "--no-ray")) as gateway,
    ):
        pages = ("", f"?after={_STORED // 2:032}")
        slowest_ms = max(_median_s(partial(gateway.get, f"/v1/debates{page}"), 20) for page in pages) * 1000
        short, long = (asyncio.run(_one_debate(folder, words, repeats)) for words in (1000, 10_000))
    yield Result(f"A page of {_STORED:,} stored debates", "< 50 ms", f"{slowest_ms:.0f} ms", slowest_ms < 50)
    for name, unit, before, after in zip(("CPU", "Peak memory"), ("ms", "KiB"), short, long, strict=True):
        detail = f"{after:,.0f} {unit} for 10,000 words against {before:,.0f} for 1,000"
        yield at_most(f"{name} of a debate with ten times the question", after / before, 10, detail)
    seconds = _median_s(lambda: subprocess.run([rig.PROGRAM, "--help"], capture_output=True, check=True), 10)
    yield Result("`innerpond --help`", "≤ 0.3 s", f"{seconds:.2f} s", seconds <= 0.3)


def _fill(connection: sa.Connection) -> None:
    row = {"status": "completed", "panel": "pond", "title": rig.QUESTION, "cost_usd": "0.02", "tokens": 1}
    connection.execute(
        tables.debates.insert(), [row | {"id": f"{n:032}", "created_at": n} for n in range(_STORED)]
    )


async def _one_debate(folder: Path, words: int, repeats: int) -> tuple[float, float]:
    config = folder / "own.yaml"
    config.write_text((folder / "innerpond.yaml").read_text() + "store: sqlite:///own.db\n")
    async with open_pond(config) as pond:

        async def cpu_ms(number: int) -> float:
            began = time.process_time()
            async for _ in pond.debate(f"{rig.QUESTION} {number} " + "word " * words, max_cost_usd=10):
                pass
            return (time.process_time() - began) * 1000

        times = [await cpu_ms(number) for number in range(repeats + 1)][1:]
        tracemalloc.start()
        await cpu_ms(-1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return median(times), peak / 1024


def _median_s(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(once() for _ in range(times))
