"""Requests that all start at once, and the CPU that they take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, median

import numpy as np

from benchmarks.load import rig
from benchmarks.load.results import Result

MOST_SLOWDOWN = 1.15


@dataclass
class Wave:
    """The replies to requests that were all started at once, and each process's CPU time meanwhile."""

    replies: list[rig.Streamed]
    gateway_s: float
    provider_s: float
    shares: tuple[float, float, float]  # of one core: the gateway, the provider and the load generator

    @classmethod
    def of(cls, gateway: rig.Server, upstream: rig.Server, clients: int, model: str = "innerpond") -> "Wave":
        def clocks() -> tuple[float, ...]:
            return gateway.cpu_s(), upstream.cpu_s(), time.process_time(), time.perf_counter()

        before = clocks()
        replies = rig.offer(gateway.url, model, clients)
        gateway_s, provider_s, generator_s, wall_s = map(float, np.subtract(clocks(), before))
        shares = (gateway_s / wall_s, provider_s / wall_s, generator_s / wall_s)
        return cls(replies, gateway_s, provider_s, shares)

    @property
    def answered(self) -> list[rig.Streamed]:
        return [reply for reply in self.replies if reply.is_whole]

    @property
    def p95_s(self) -> float:
        return float(np.percentile([reply.seconds for reply in self.answered] or [np.nan], 95))

    @property
    def calls_per_debate(self) -> float:
        return mean(len(reply.account["calls"]) for reply in self.answered)

    @property
    def tokens_per_debate(self) -> float:
        totals: list[int] = []
        for reply in self.answered:
            totals.append(sum(call["completion_tokens"] for call in reply.account["calls"]))
        return mean(totals)


def errors(waves: Sequence[Wave]) -> int:
    """A degraded debate is one, since doing less would save both time and CPU."""
    return sum(not reply.is_in_full for wave in waves for reply in wave.replies)


def cpu_s_each(waves: Sequence[Wave]) -> float:
    return median(wave.gateway_s / len(wave.replies) for wave in waves)


def describe_shares(waves: Sequence[Wave]) -> str:
    gateway, provider, generator = np.median([wave.shares for wave in waves], axis=0)
    return f"Cores: gateway {gateway:.2f}, provider {provider:.2f}, load generator {generator:.2f}"


def against_one_alone(waves: Sequence[Wave], alone_s: float) -> Result:
    p95_s = median(wave.p95_s for wave in waves)
    ratio = p95_s / alone_s
    failed = errors(waves)
    return Result(
        f"{len(waves[0].replies)} streamed debates at once, p95 against one alone",
        f"≤ {MOST_SLOWDOWN}×, no errors",
        f"{ratio:.3f}×, {failed} errors",
        ratio <= MOST_SLOWDOWN and not failed,
        f"`pond`: {p95_s:.1f} s against {alone_s:.1f}. {describe_shares(waves)}",
    )
