"""Every endpoint's graded answer to every question, on which any rule can be played for nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from innerpond.auto.rule import Rule, agreement_on
from innerpond.events import Agreement
from innerpond_router.endpoints.endpoint import Endpoint

Rows = NDArray[np.intp]  # some of a sheet's questions, by position

_LEAST_ANSWERED = 0.9  # of the most that any endpoint answered


@dataclass(frozen=True, slots=True)
class GradedAnswer:
    """One endpoint's answer to one question, and whether it matched the label."""

    form: str | None  # the short answer in its normal form; None if it gave none
    is_right: bool
    usd: float


@dataclass(frozen=True)
class RuleResults:
    """What a rule did on each question."""

    right: NDArray[np.float64]  # 1 or 0
    usd: NDArray[np.float64]
    calls: NDArray[np.float64]
    agreements: Sequence[Agreement | None]  # None where nobody gave a short answer


class AnswerMatrix:
    """Graded answers, with a row for each question and a column for each endpoint.

    It has no gaps: an endpoint that lacks many answers is left out, and then any question that lacks one.
    """

    def __init__(
        self, endpoints: Mapping[str, Endpoint], marks: Mapping[str, Mapping[str, GradedAnswer]]
    ) -> None:
        most = max(map(len, marks.values()))
        names = [name for name in marks if len(marks[name]) >= _LEAST_ANSWERED * most]
        self.endpoints = {name: endpoints[name] for name in names}
        self._rows = [
            {name: marks[name][question] for name in names}
            for question in marks[names[0]]
            if all(question in marks[name] for name in names)
        ]
        self.all_rows: Rows = np.arange(len(self._rows))
        self._results: dict[Rule, RuleResults] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def alone(self, name: str) -> RuleResults:
        """The results of asking only this endpoint."""
        return self.play(Rule((name,)))

    def play(self, rule: Rule) -> RuleResults:
        """Runs the rule on the stored answers to every question."""
        if rule not in self._results:
            right, usd, calls, agreements = zip(*(_play(rule, row) for row in self._rows), strict=True)
            self._results[rule] = RuleResults(
                right=np.array(right, float),
                usd=np.array(usd, float),
                calls=np.array(calls, float),
                agreements=agreements,
            )
        return self._results[rule]


def _play(rule: Rule, row: Mapping[str, GradedAnswer]) -> tuple[bool, float, int, Agreement | None]:
    """For one question: whether the rule was right, its cost, its calls, and how many voters agreed."""
    votes: dict[str, str | None] = {}
    while names := rule.next_to_ask(votes):
        votes |= {name: row[name].form for name in names}
    answer = rule.answer(votes)
    is_right = any(row[name].is_right for name in votes if votes[name] == answer)
    agreement = None if answer is None else agreement_on(answer, votes)
    return is_right, sum(row[name].usd for name in votes), len(votes), agreement
