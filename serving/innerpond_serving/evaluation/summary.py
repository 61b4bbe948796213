"""Each method's quality, with a paired confidence interval, and its cost and latency."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from innerpond_serving.evaluation.methods import BASELINE, METHODS, Graded

HEADINGS = (
    "Method",
    "Tasks",
    "Quality",
    "Against one call (95%)",
    "USD",
    "Tokens",
    "Seconds",
    "Degraded",
    "Failed",
)
_RESAMPLES = 4000


@dataclass(frozen=True, slots=True)
class MethodSummary:
    """One method's row in a table of results."""

    method: str
    tasks: int
    quality: float
    gain: float  # over the baseline, on the same tasks
    low: float  # the ends of the gain's 95% interval
    high: float
    usd: float
    tokens: float
    seconds: float
    degraded: int
    failed: int

    def cells(self) -> list[str]:
        gain = ""
        if self.method != BASELINE:
            gain = f"{self.gain * 100:+.0f} ({self.low * 100:+.0f} to {self.high * 100:+.0f})"
        return [
            self.method,
            str(self.tasks),
            f"{self.quality:.0%}",
            gain,
            f"{self.usd:.4f}",
            f"{self.tokens:,.0f}",
            f"{self.seconds:.1f}",
            str(self.degraded),
            str(self.failed),
        ]


def summarise(results: Sequence[Graded]) -> dict[str, list[MethodSummary]]:
    """Accuracy and a judge's preference are different scales, so each gets its own table."""
    exact = [result for result in results if result.task.answer]
    judged = [result for result in results if not result.task.answer]
    groups = {"Accuracy, by exact match": exact, "Win rate against one large call, by a model judge": judged}
    tables: dict[str, list[MethodSummary]] = {}
    for title, group in groups.items():
        for method in METHODS:
            summary = _summary_of(group, method)
            if summary:
                tables.setdefault(title, []).append(summary)
    return tables


def paired_interval(differences: Sequence[float], span: float) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of differences that lie within ±`span`.

    One made-up win and one made-up loss are added, or a few equal results would claim certainty.
    """
    padded = np.array([*differences, -span, span])
    means = np.random.default_rng(0).choice(padded, (_RESAMPLES, len(padded))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    mean = statistics.mean(differences)
    return min(float(low), mean), max(float(high), mean)


def _summary_of(results: Sequence[Graded], method: str) -> MethodSummary | None:
    """None if no answer of this method has a score."""
    scores = []
    differences = []
    for result in results:
        score = result.scores[method]
        if score is not None:
            scores.append(score)
            differences.append(score - (result.scores[BASELINE] or 0))
    if not scores:
        return None
    low = high = 0.0
    if method != BASELINE:
        span = 1 if results[0].task.answer else 0.5  # before a judge, the baseline always scores 0.5
        low, high = paired_interval(differences, span)
    outcomes = [result.outcomes[method] for result in results]
    return MethodSummary(
        method=method,
        tasks=len(scores),
        quality=statistics.mean(scores),
        gain=statistics.mean(differences),
        low=low,
        high=high,
        usd=statistics.mean(outcome.usd for outcome in outcomes),
        tokens=statistics.mean(outcome.tokens for outcome in outcomes),
        seconds=statistics.median(outcome.seconds for outcome in outcomes),
        degraded=sum(outcome.degraded for outcome in outcomes),
        failed=sum(bool(outcome.error) for outcome in outcomes),
    )
