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
    panel, request, terms = load_panels()["pond"], Request("Should we?"), Terms(Decimal(1), 300)
    for _ in range(5):
        transcript = await virtual.debate(Session(router, terms), request, panel)
    session = Session(router, terms)
    call = calls.for_turn(DebateView.of(request, transcript, session), panel, "critic", CLOSING)
    now, times = asyncio.get_running_loop().time(), []
    for _ in range(5000):
        began = time.perf_counter()
        usd, able = session.usd_left, session.forecaster.candidates(MeasuredCall.of(call), now, 300)
        candidates = [candidate for candidate in able if candidate.most_usd <= usd]
        router.policy(session.forecaster.need(call, 300), candidates, router.rng)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000
