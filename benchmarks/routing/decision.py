"""How long one routing decision takes: filter, forecast, score and pick among 20 endpoints."""

import asyncio
import statistics
import time
from decimal import Decimal

from benchmarks import virtual
from benchmarks.routing.scenarios import Member
from innerpond.model import TIERS, Terms
from innerpond.panels.library import load_panels
from innerpond.prompting import calls
from innerpond.prompting.speakers import Speaker
from innerpond.protocols.library import CLOSING
from innerpond.request import Request
from innerpond.runtime.view import DebateView
from innerpond_router.forecast import MeasuredCall
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider


def decision_ms() -> float:
    return virtual.run(_measure())


async def _measure() -> float:
    endpoints = [Member(f"e{number}", TIERS[number % 3]).endpoint() for number in range(20)]
    router = Router(endpoints, virtual.DirectTransport(SimulatedProvider(lambda _: Behaviour())))
    panel = load_panels()["pond"]
    request = Request("Should we?")
    terms = Terms(Decimal(1), 300)
    for _ in range(5):
        transcript = await virtual.debate(Session(router, terms), request, panel)
    session = Session(router, terms)
    call = calls.for_turn(DebateView.of(request, transcript, session), panel, Speaker("critic", CLOSING))
    now = asyncio.get_running_loop().time()
    times = []
    for _ in range(5000):
        began = time.perf_counter()
        usd_left = session.usd_left
        able = session.forecaster.candidates(MeasuredCall.of(call), now, 300)
        affordable = [candidate for candidate in able if candidate.most_usd <= usd_left]
        router.policy(session.forecaster.need(call, 300), affordable, router.rng)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000
