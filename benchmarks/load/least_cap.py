"""The least cap under which a default debate runs in full, against its cost, in simulated time."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from statistics import median

from benchmarks import tiers, virtual
from benchmarks.load import rig
from benchmarks.load.results import Result, at_most
from innerpond.model import Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, Body, SimulatedProvider

TARGET = 2
AMPLE_USD = Decimal(1)
_EARLIER_DEBATES = 3  # from which the router learns how long replies are
_DEADLINE_S = 300
_RESOLUTION = Decimal("1.01")

Behave = Callable[[Body], Behaviour]


def usual_replies(_: Body) -> Behaviour:
    return Behaviour(rig.TTFT_S, rig.SPEED, rig.TOKENS)


def long_replies(body: Body) -> Behaviour:
    return Behaviour(rig.TTFT_S, rig.SPEED, round(0.6 * body["max_tokens"]))


@dataclass(frozen=True)
class Outcome:
    """What a debate did under one cap."""

    calls: list[tuple[str, str, str, int]]  # each one's turn, role, tier and tokens written
    is_intact: bool  # completed, with nothing degraded, failed or cut
    cost_usd: Decimal

    def is_as_full_as(self, other: "Outcome") -> bool:
        return self.is_intact and self.calls == other.calls


def measure(repeats: int) -> Iterator[Result]:
    cases = {"150-token replies": usual_replies, "replies of 60% of each limit": long_replies}
    for replies, behave in cases.items():
        found = [least_cap(behave, seed) for seed in range(repeats)]
        ratio = median(cap / cost for cap, cost in found)
        cap_usd = median(cap for cap, _ in found)
        cost_usd = median(cost for _, cost in found)
        name = f"Least cap for a full default debate, against its cost, with {replies}"
        detail = f"${cap_usd:.4f} against ${cost_usd:.4f}, in simulated time"
        yield at_most(name, float(ratio), TARGET, detail)


def least_cap(behave: Behave, seed: int) -> tuple[Decimal, Decimal]:
    """The cap, by bisection, and what the debate costs under it."""
    full = debate_under(AMPLE_USD, behave, seed)
    if not full.is_intact:
        raise RuntimeError(f"The debate does not run in full even under ${AMPLE_USD}.")
    too_little = full.cost_usd / 2
    enough = AMPLE_USD
    cost_usd = full.cost_usd
    while enough > too_little * _RESOLUTION:
        cap = round((too_little * enough).sqrt(), 8)
        outcome = debate_under(cap, behave, seed)
        if outcome.is_as_full_as(full):
            enough = cap
            cost_usd = outcome.cost_usd
        else:
            too_little = cap
    return enough, cost_usd


def debate_under(cap_usd: Decimal, behave: Behave, seed: int) -> Outcome:
    """On a new router each time, so that one try teaches the next nothing."""
    return virtual.run(_debate_under(cap_usd, behave, seed))


async def _debate_under(cap_usd: Decimal, behave: Behave, seed: int) -> Outcome:
    provider = SimulatedProvider(behave, seed)
    router = Router(tiers.endpoints(), virtual.DirectTransport(provider), rng=random.Random(seed))
    request = Request(rig.QUESTION)
    panel = load_panels()["decide"]
    for _ in range(_EARLIER_DEBATES):
        await virtual.debate(Session(router, Terms(AMPLE_USD, _DEADLINE_S)), request, panel)
    provider.recent.clear()
    transcript = await virtual.debate(Session(router, Terms(cap_usd, _DEADLINE_S)), request, panel)
    if transcript.cost_usd > cap_usd:
        raise RuntimeError(f"A debate spent ${transcript.cost_usd} under a cap of ${cap_usd}.")
    calls = [(one.turn, one.role, str(one.tier), one.usage.completion_tokens) for one in transcript.receipts]
    is_uncut = all(entry.finish == "stop" for entry in provider.recent)
    is_intact = transcript.status == "completed" and not transcript.degraded and is_uncut
    return Outcome(sorted(calls), is_intact, transcript.cost_usd)
