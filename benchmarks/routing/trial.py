"""One policy on one scenario."""

import asyncio
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from benchmarks import sample_document, virtual
from benchmarks.routing import baselines, scenarios
from innerpond.events import DebateCompleted
from innerpond.model import TIERS, Terms
from innerpond.panels.library import load_panels
from innerpond.panels.schema import Panel
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.policy import Policy, choose
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import SimulatedProvider

ROUTER = "InnerPond"
WITH_DEADLINE = "InnerPond, deadline"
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
    """What to run: one policy on one scenario, with the debates' arrival times."""

    scenario: str
    policy: str
    data: Path
    arrivals: list[float]
    seed: int
    panel: str
    deadline_s: float = NO_DEADLINE_S


@dataclass(frozen=True)
class Result:
    """What a trial's debates took and cost, and how complete they were."""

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
    fleet = scenarios.SCENARIOS[trial.scenario]
    panel = load_panels()[trial.panel]
    library = sample_document.library() if trial.scenario == scenarios.WITH_DOCUMENT else None
    request = replace(_QUESTION, files=library.attachments) if library else _QUESTION
    endpoints = {member.recording: member.endpoint() for member in fleet}
    behave = scenarios.playback(trial.data, fleet, trial.arrivals[-1], trial.seed)
    provider = SimulatedProvider(behave, trial.seed, keep=None)
    transport = virtual.DirectTransport(provider)
    policy = POLICIES[trial.policy]()
    router = Router(list(endpoints.values()), transport, policy, random.Random(trial.seed))

    async def arrive(at: float) -> tuple[float, Transcript]:
        await asyncio.sleep(at)
        session = Session(router, Terms(Decimal(10), trial.deadline_s))
        transcript = await virtual.debate(session, request, panel, library)
        return asyncio.get_running_loop().time() - at, transcript

    outcomes = await asyncio.gather(*(arrive(at) for at in trial.arrivals))
    transcripts = [transcript for _, transcript in outcomes]
    spent = sum(endpoints[entry.model].price.cost(entry.usage) for entry in provider.recent)
    return Result(
        trial,
        seconds=[seconds for seconds, _ in outcomes],
        is_whole=[_is_whole(transcript) for transcript in transcripts],
        usd=float(spent) / len(transcripts),
        below_tier=_share_below_tier(transcripts, panel),
        degraded=statistics.mean(bool(transcript.degraded) for transcript in transcripts),
        turns=statistics.mean(len(transcript.finished) for transcript in transcripts),
    )


def _is_whole(transcript: Transcript) -> bool:
    return isinstance(transcript.end, DebateCompleted) and transcript.end.finish_reason == "stop"


def _share_below_tier(transcripts: list[Transcript], panel: Panel) -> float:
    """Of the calls that were answered."""
    wanted_ranks = {name: TIERS.index(role.tier) for name, role in panel.roles.items()}
    is_below = []
    for transcript in transcripts:
        for receipt in transcript.receipts:
            if receipt.status == "ok":
                is_below.append(TIERS.index(receipt.tier) < wanted_ranks.get(receipt.role, 0))
    return statistics.mean(is_below)
