"""Debates on one saturated engine, in simulated time: our order against first come, first served."""

import asyncio
import random
from collections.abc import Iterator
from decimal import Decimal
from statistics import mean, median

from benchmarks import virtual
from benchmarks.load import rig
from benchmarks.load.results import Result, at_most
from innerpond.model import Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from innerpond_router.state.slots import Urgency, due_at

SLOTS, DEBATES, GAP_S = 8, 60, 2.0


def first_come(*_: object) -> float:
    return 0


async def debate_times(urgency: Urgency, seed: int, debates: int = DEBATES) -> list[float]:
    provider = SimulatedProvider(lambda _: Behaviour(rig.TTFT_S, rig.SPEED, rig.TOKENS), seed)
    engine = Endpoint("engine", "small", "engine", "", max_concurrency=SLOTS)
    router = Router([engine], virtual.DirectTransport(provider), urgency=urgency)
    rng, now, panel = random.Random(seed), asyncio.get_running_loop().time, load_panels()["pond"]

    async def debate() -> float:
        began = now()
        # With no deadline to speak of, both orders do the same work.
        transcript = await virtual.debate(
            Session(router, Terms(Decimal(1), 1e6)), Request(rig.QUESTION), panel
        )
        assert transcript.status == "completed" and not transcript.degraded
        return now() - began

    tasks = []
    for _ in range(debates):
        tasks.append(asyncio.create_task(debate()))
        await asyncio.sleep(rng.expovariate(1 / GAP_S))
    return await asyncio.gather(*tasks)


def measure(repeats: int) -> Iterator[Result]:
    ours, theirs = (
        [virtual.run(debate_times(order, seed)) for seed in range(repeats)] for order in (due_at, first_come)
    )
    means = [median(mean(times) for times in runs) for runs in (ours, theirs)]
    worst = [median(max(times) for times in runs) for runs in (ours, theirs)]
    detail = (
        f"{means[0]:.0f} s against {means[1]:.0f}; the slowest took {worst[0]:.0f} s against {worst[1]:.0f}"
    )
    yield at_most(
        "Mean debate on a saturated engine, against first come, first served",
        means[0] / means[1],
        0.8,
        detail,
    )
