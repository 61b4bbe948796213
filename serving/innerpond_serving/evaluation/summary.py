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
class Line:
    method: str
    tasks: int
    quality: float
    gain: float  # over the baseline, on the same tasks
    low: float
    high: float
    usd: float
    tokens: float
    seconds: float
    degraded: int
    failed: int

    def cells(self) -> list[str]:
        gain = f"{self.gain * 100:+.0f} ({self.low * 100:+.0f} to {self.high * 100:+.0f})"
        figures = [
            f"{self.usd:.4f}",
            f"{self.tokens:,.0f}",
            f"{self.seconds:.1f}",
            self.degraded,
            self.failed,
        ]
        return list(
            map(
                str,
                [self.method, self.tasks, f"{self.quality:.0%}", gain * (self.method != BASELINE), *figures],
            )
        )


def summarise(results: Sequence[Graded]) -> dict[str, list[Line]]:
    """Accuracy and a judge's preference are different scales, so each gets its own table."""
    groups = {
        "Accuracy, by exact match": [result for result in results if result.task.answer],
        "Win rate against one large call, by a model judge": [
            result for result in results if not result.task.answer
        ],
    }
    tables = {
        title: [line for method in METHODS if (line := _line(group, method))]
        for title, group in groups.items()
    }
    return {title: lines for title, lines in tables.items() if lines}


def paired_interval(differences: Sequence[float], span: float) -> tuple[float, float]:
    """A 95% bootstrap interval for the mean of differences that lie within ±`span`.

    One made-up win and one made-up loss are added, or a few equal results would claim certainty.
    """
    padded = np.array([*differences, -span, span])
    means = np.random.default_rng(0).choice(padded, (_RESAMPLES, len(padded))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    mean = statistics.mean(differences)
    return min(float(low), mean), max(float(high), mean)


def _line(results: Sequence[Graded], method: str) -> Line | None:
    pairs = [(score, r.scores[BASELINE] or 0) for r in results if (score := r.scores[method]) is not None]
    if not pairs:
        return None
    differences = [score - baseline for score, baseline in pairs]
    outcomes = [result.outcomes[method] for result in results]
    span = 1 if results[0].task.answer else 0.5
    low, high = (0, 0) if method == BASELINE else paired_interval(differences, span)
    return Line(
        method,
        len(pairs),
        statistics.mean(score for score, _ in pairs),
        statistics.mean(differences),
        low,
        high,
        statistics.mean(outcome.usd for outcome in outcomes),
        statistics.mean(outcome.tokens for outcome in outcomes),
        statistics.median(outcome.seconds for outcome in outcomes),
        sum(outcome.degraded for outcome in outcomes),
        sum(bool(outcome.error) for outcome in outcomes),
    )
