"""What each way of answering would do on new questions, with intervals."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from innerpond_serving.evaluation.summary import paired_interval
from innerpond_serving.tuning import search
from innerpond_serving.tuning.sheet import AnswerMatrix, RuleResults

_FOLDS = 10
_SHUFFLES = 5
_OTHER_MARGINS = (0.0, 0.02, 0.05, 0.1)


@dataclass(frozen=True, slots=True)
class Estimate:
    """One row of the table, and one point of the plot."""

    name: str
    accuracy: float
    gain: float  # over the baseline, on the same questions
    low: float  # the ends of the gain's 95% interval
    high: float
    usd: float  # for a question
    margin: float | None = None  # None for an endpoint alone
    is_chosen: bool = False  # whether that is the user's margin


def estimates(sheet: AnswerMatrix, margin: float) -> list[Estimate]:
    """Each endpoint alone, and then tuning at this margin and at some others."""
    baseline = search.baseline(sheet, sheet.all_rows)
    one_call = sheet.alone(baseline)
    found = []
    for name in sorted(sheet.endpoints, key=lambda name: -sheet.alone(name).usd.mean()):
        results = sheet.alone(name)
        estimate = _estimate(name, results.right, results.usd, one_call)
        if name == baseline:
            estimate = replace(estimate, low=0.0, high=0.0)  # it cannot differ from itself
        found.append(estimate)
    for other in sorted({margin, *_OTHER_MARGINS}):
        right, usd = _cross_validated(sheet, other)
        name = f"tuned, margin {other * 100:g}"
        if other == margin:
            name += " (yours)"
        found.append(replace(_estimate(name, right, usd, one_call), margin=other, is_chosen=other == margin))
    return found


def _cross_validated(sheet: AnswerMatrix, margin: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each question's mean score and cost, under rules that the whole search chose without seeing it."""
    right = np.zeros(len(sheet))
    usd = np.zeros(len(sheet))
    random = np.random.default_rng(0)
    for _ in range(_SHUFFLES):
        for held_out in np.array_split(random.permutation(sheet.all_rows), _FOLDS):
            results = sheet.play(search.choose(sheet, np.setdiff1d(sheet.all_rows, held_out), margin))
            right[held_out] += results.right[held_out]
            usd[held_out] += results.usd[held_out]
    return right / _SHUFFLES, usd / _SHUFFLES


def _estimate(
    name: str, right: NDArray[np.float64], usd: NDArray[np.float64], one_call: RuleResults
) -> Estimate:
    differences = right - one_call.right
    low, high = paired_interval(differences.tolist(), span=1)
    return Estimate(
        name=name,
        accuracy=float(right.mean()),
        gain=float(differences.mean()),
        low=low,
        high=high,
        usd=float(usd.mean()),
    )
