"""One policy on one scenario."""

import asyncio
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from benchmarks import virtual
from benchmarks.routing import baselines, scenarios
from innerpond.events import DebateCompleted
from innerpond.model import TIERS, Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.policy import Policy, choose
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import SimulatedProvider

ROUTER, WITH_DEADLINE = "InnerPond", "InnerPond, deadline"
POLICIES: dict[str, Callable[[], Policy]] = {
    "all large": lambda: baselines.round_robin(all_large=True),
    "fixed tier": baselines.round_robin,
    "least in flight": lambda: baselines.least_in_flight,
    ROUTER: lambda: choose,
    WITH_DEADLINE: lambda: choose,
}
NO_DEADLINE_S = 36_000.0
_QUESTION = Request(
    "Should our team of twelve move the billing service from MySQL to PostgreSQL this quarter?"
)


@dataclass(frozen=True)
class Trial:
    scenario: str
    policy: str
    data: Path
    arrivals: list[float]
    seed: int
    deadline_s: float = NO_DEADLINE_S


@dataclass(frozen=True)
class Result:
    trial: Trial
    seconds: list[float]
    is_whole: list[bool]  # a model wrote the report to its end
    usd: float  # for each debate, by the provider's ledger
    below_tier: float
    degraded: float
    turns: float

    def percentile(self, percent: int) -> float:
        return statistics.quantiles(self.seconds, n=100, method="inclusive")[percent - 1]

    def in_time(self, deadline_s: float) -> float:
        pairs = zip(self.seconds, self.is_whole, strict=True)
        return statistics.mean(whole and seconds <= deadline_s for seconds, whole in pairs)


def run_trial(trial: Trial) -> Result:
    return virtual.run(_run(trial))


async def _run(trial: Trial) -> Result:
    fleet, panel = scenarios.SCENARIOS[trial.scenario], load_panels()["pond"]
    endpoints = {member.recording: member.endpoint() for member in fleet}
    behave = scenarios.playback(trial.data, fleet, trial.arrivals[-1], trial.seed)
    provider = SimulatedProvider(behave, trial.seed, keep=None)
    transport = virtual.DirectTransport(provider)
    router = Router(list(endpoints.values()), transport, POLICIES[trial.policy](), random.Random(trial.seed))

    async def arrive(at: float) -> tuple[float, Transcript]:
        await asyncio.sleep(at)
        transcript = await virtual.debate(
            Session(router, Terms(Decimal(10), trial.deadline_s)), _QUESTION, panel
        )
        return asyncio.get_running_loop().time() - at, transcript

    seconds, transcripts = zip(*await asyncio.gather(*map(arrive, trial.arrivals)), strict=True)
    served = [r for transcript in transcripts for r in transcript.receipts if r.status == "ok"]
    wanted = {name: TIERS.index(role.tier) for name, role in panel.roles.items()}
    spent = sum(endpoints[entry.model].price.cost(entry.usage) for entry in provider.recent)
    return Result(
        trial,
        list(seconds),
        [isinstance(t.end, DebateCompleted) and t.end.finish_reason == "stop" for t in transcripts],
        float(spent) / len(seconds),
        statistics.mean(TIERS.index(r.tier) < wanted.get(r.role, 0) for r in served),
        statistics.mean(bool(transcript.degraded) for transcript in transcripts),
        statistics.mean(len(transcript.finished) for transcript in transcripts),
    )
