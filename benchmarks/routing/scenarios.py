"""The fleets that the policies are compared on, played from recorded calls."""

import asyncio
import csv
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from benchmarks import tiers
from innerpond.model import Tier
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.simulator.provider import Behaviour, Body

TURN_TOKENS = (100, 200)
REPORT_TOKENS = (400, 600)  # also of an answer, and of its draft
_ASKS_FOR_A_REPORT = ("Write the report", "Write the reply to the user")


@dataclass(frozen=True)
class Member:
    """One endpoint of a fleet, and the recording that it plays back."""

    recording: str
    tier: Tier
    slots: int = 256
    markup: int = 1
    outage: tuple[float, float] = (0, 0)  # as shares of the run

    def endpoint(self) -> Endpoint:
        return Endpoint(
            name=self.recording,
            tier=self.tier,
            model=self.recording,
            base_url="",
            price=tiers.price(self.tier, self.markup),
            local=self.tier == "small",
            max_concurrency=self.slots,
        )


_LOCAL = Member("anyscale_7b", "small", slots=32)
_MEDIUM = [Member("fireworks_13b", "medium"), Member("fireworks_7b", "medium")]
_LARGE = Member("anyscale_70b", "large")
_OTHER_LARGE = Member("together_70b", "large")

WITH_DOCUMENT = "document"
SCENARIOS: dict[str, list[Member]] = {
    "healthy": [_LOCAL, *_MEDIUM, _LARGE, _OTHER_LARGE],
    "heavy tail": [_LOCAL, *_MEDIUM, _LARGE, Member("replicate_70b", "large")],
    "rare stall": [_LOCAL, _MEDIUM[0], Member("together_13b", "medium"), _LARGE, _OTHER_LARGE],
    "429s": [_LOCAL, *_MEDIUM, _LARGE, Member("lepton_70b", "large")],
    "saturated engine": [replace(_LOCAL, slots=2), *_MEDIUM, _LARGE, _OTHER_LARGE],
    "outage": [_LOCAL, *_MEDIUM, _LARGE, replace(_OTHER_LARGE, outage=(0.3, 0.6))],
    "unequal prices": [_LOCAL, *_MEDIUM, _LARGE, replace(_OTHER_LARGE, markup=2)],
    WITH_DOCUMENT: [_LOCAL, *_MEDIUM, _LARGE, _OTHER_LARGE],
}


def arrivals(data: Path, count: int, stride: int) -> list[float]:
    with (data / "azure-trace" / "AzureLLMInferenceTrace_conv.csv").open() as file:
        times = [datetime.fromisoformat(row["TIMESTAMP"]) for row in csv.DictReader(file)]
    taken = times[::stride][:count]
    return [(time - times[0]).total_seconds() for time in taken]


def reply_tokens(body: Body, rng: random.Random) -> int:
    task = body["messages"][-1]["content"]
    if any(words in task for words in _ASKS_FOR_A_REPORT):
        return rng.randint(*REPORT_TOKENS)
    # A rebuttal's limit is within this range, and running over it would count as degraded under any policy.
    return min(rng.randint(*TURN_TOKENS), int(body["max_tokens"]))


def playback(data: Path, fleet: Sequence[Member], span_s: float, seed: int) -> Callable[[Body], Behaviour]:
    """Each call gets the timing, or the error, of one recorded call drawn at random."""
    members = {member.recording: member for member in fleet}
    recorded = {name: json.loads((data / "llmperf" / f"{name}.json").read_bytes()) for name in members}
    rng = random.Random(seed)

    def behave(body: Body) -> Behaviour:
        start, end = members[body["model"]].outage
        call = rng.choice(recorded[body["model"]])
        is_down = start * span_s <= asyncio.get_running_loop().time() < end * span_s
        if call["error_code"] or is_down:
            return Behaviour(failure="429" if call["error_code"] == 429 else "500")
        # The recording's own per-token latency includes the first-token wait.
        speed = (call["number_output_tokens"] - 1) / (call["end_to_end_latency_s"] - call["ttft_s"])
        return Behaviour(call["ttft_s"], speed, reply_tokens(body, rng))

    return behave
