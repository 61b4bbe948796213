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

SLOTS = 8
DEBATES = 60
GAP_S = 2.0  # between arrivals, on average


def first_come(*_: object) -> float:
    return 0


async def debate_times(urgency: Urgency, seed: int, debates: int = DEBATES) -> list[float]:
    provider = SimulatedProvider(lambda _: Behaviour(rig.TTFT_S, rig.SPEED, rig.TOKENS), seed)
    engine = Endpoint("engine", "small", "engine", "", max_concurrency=SLOTS)
    router = Router([engine], virtual.DirectTransport(provider), urgency=urgency)
    rng = random.Random(seed)
    now = asyncio.get_running_loop().time
    panel = load_panels()["pond"]

    async def debate() -> float:
        began = now()
        # With no deadline to speak of, both orders do the same work.
        session = Session(router, Terms(Decimal(1), 1e6))
        transcript = await virtual.debate(session, Request(rig.QUESTION), panel)
        assert transcript.status == "completed" and not transcript.degraded
        return now() - began

    tasks = []
    for _ in range(debates):
        tasks.append(asyncio.create_task(debate()))
        await asyncio.sleep(rng.expovariate(1 / GAP_S))
    return await asyncio.gather(*tasks)


def measure(repeats: int) -> Iterator[Result]:
    our_mean_s, our_worst_s = _mean_and_worst_s(due_at, repeats)
    their_mean_s, their_worst_s = _mean_and_worst_s(first_come, repeats)
    name = "Mean debate on a saturated engine, against first come, first served"
    detail = (
        f"{our_mean_s:.0f} s against {their_mean_s:.0f}; "
        f"the slowest took {our_worst_s:.0f} s against {their_worst_s:.0f}"
    )
    yield at_most(name, our_mean_s / their_mean_s, 0.8, detail)


def _mean_and_worst_s(urgency: Urgency, repeats: int) -> tuple[float, float]:
    runs = [virtual.run(debate_times(urgency, seed)) for seed in range(repeats)]
    mean_s = median(mean(times) for times in runs)
    worst_s = median(max(times) for times in runs)
    return mean_s, worst_s
