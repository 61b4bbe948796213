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
    runs = [_sizes(folder / str(number)) for number in range(repeats)]
    before, after = np.median(runs, axis=0)
    replica_before, whole_before = before
    replica_after, whole_after = after
    replica = f"{replica_after:.0f} MiB against {replica_before:.0f}"
    whole = f"{whole_after:.0f} MiB against {whole_before:.0f}"
    detail = f"The replica: {replica}. All of Ray: {whole}"
    yield at_most("Memory after 5,000 debates, against after 500", max(after / before), 1.1, detail)


def _sizes(folder: Path) -> list[tuple[float, float]]:
    """MiB of the replica and of all Ray. Turns are short and instant, so that 5,000 debates take minutes."""
    folder.mkdir()
    sizes = []
    with (
        rig.provider(folder, ttft_s=0, speed=1e6, tokens=20) as upstream,
        rig.gateway(folder, upstream) as gateway,
    ):
        for count in (500, 4500):
            replies = rig.offer(gateway.url, "innerpond", clients=50, each=count // 50)
            assert all(reply.is_whole for reply in replies)
            sizes.append(_mebibytes(gateway))
    return sizes


def _mebibytes(gateway: rig.Server) -> tuple[float, float]:
    replica = 0.0
    whole = 0.0
    for process in gateway.family():
        size = process.memory_full_info().pss / 2**20
        whole += size
        if rig.is_replica(process):
            replica += size
    return replica, whole


def scale(folder: Path, repeats: int) -> Iterator[Result]:
    with Store.open(f"sqlite:///{folder}/debates.db") as store:
        store.write_now(_fill)
    with (
        rig.provider(folder, ttft_s=0, speed=1e6) as upstream,
        rig.gateway(folder, upstream, rig.WITHOUT_RAY) as gateway,
    ):
        first_page_s = _median_s(partial(gateway.get, "/v1/debates"), 20)
        middle_page_s = _median_s(partial(gateway.get, f"/v1/debates?after={_STORED // 2:032}"), 20)
        short_ms, short_kib = asyncio.run(_one_debate(folder, 1000, repeats))
        long_ms, long_kib = asyncio.run(_one_debate(folder, 10_000, repeats))
    slowest_ms = max(first_page_s, middle_page_s) * 1000
    yield Result(f"A page of {_STORED:,} stored debates", "< 50 ms", f"{slowest_ms:.0f} ms", slowest_ms < 50)
    yield _with_longer_question("CPU", "ms", short_ms, long_ms)
    yield _with_longer_question("Peak memory", "KiB", short_kib, long_kib)
    seconds = _median_s(lambda: subprocess.run([rig.PROGRAM, "--help"], capture_output=True, check=True), 10)
    yield Result("`innerpond --help`", "≤ 0.3 s", f"{seconds:.2f} s", seconds <= 0.3)


def _with_longer_question(name: str, unit: str, short: float, long: float) -> Result:
    detail = f"{long:,.0f} {unit} for 10,000 words against {short:,.0f} for 1,000"
    return at_most(f"{name} of a debate with ten times the question", long / short, 10, detail)


def _fill(connection: sa.Connection) -> None:
    row = {"status": "completed", "panel": "pond", "title": rig.QUESTION, "cost_usd": "0.02", "tokens": 1}
    rows = [row | {"id": f"{number:032}", "created_at": number} for number in range(_STORED)]
    connection.execute(tables.debates.insert(), rows)


async def _one_debate(folder: Path, words: int, repeats: int) -> tuple[float, float]:
    config = folder / "own.yaml"
    config.write_text((folder / "innerpond.yaml").read_text() + "store: sqlite:///own.db\n")
    async with open_pond(config) as pond:

        async def cpu_ms(number: int) -> float:
            began = time.process_time()
            question = f"{rig.QUESTION} {number} " + "word " * words
            async for _ in pond.debate(question, max_cost_usd=10):
                pass
            return (time.process_time() - began) * 1000

        await cpu_ms(0)  # so that one-off costs are not counted
        times = [await cpu_ms(number) for number in range(1, repeats + 1)]
        tracemalloc.start()
        await cpu_ms(-1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return median(times), peak / 1024


def _median_s(work: Callable[[], object], times: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return median(once() for _ in range(times))
