"""Chooses a rule. The candidates are few, since with many one would win a hundred questions by luck."""

import math
from collections import Counter
from collections.abc import Iterator

from innerpond.auto.policy import Member, Policy, Record
from innerpond.auto.rule import Rule
from innerpond.model import TIERS
from innerpond_serving.tuning.sheet import AnswerMatrix, Rows, RuleResults

_MOST_VOTERS = 6
_MOST_LEAD = 4
_CHEAP = 0.5  # of the baseline's cost; two dearer voters could save nothing
_CAUTION = 0.5  # standard errors that are taken off a rule's accuracy
_NEGLIGIBLE_COST = 0.05  # of the baseline's cost, which is always worth paying for more right answers
_ROUNDING = 1e-9


def choose(sheet: AnswerMatrix, rows: Rows, margin: float) -> Rule:
    """About the cheapest rule that is within `margin` of the baseline, going by these rows alone."""
    name = baseline(sheet, rows)
    one_call = sheet.alone(name)
    safe = [Rule((name,))]
    for rule in _candidates(sheet, rows, name):
        gain, error = _gain(sheet.play(rule), one_call, rows)
        if gain - _CAUTION * error >= -margin - _ROUNDING:
            safe.append(rule)

    usd = {rule: sheet.play(rule).usd[rows].mean() for rule in safe}
    most_usd = min(usd.values()) + _NEGLIGIBLE_COST * one_call.usd[rows].mean()
    cheapest = [rule for rule in safe if usd[rule] <= most_usd]
    return min(cheapest, key=lambda rule: _best_first(sheet.play(rule), rows))


def baseline(sheet: AnswerMatrix, rows: Rows) -> str:
    """The one call to beat: the top tier's cheapest endpoint, unless another is clearly more accurate."""
    tiers = {name: TIERS.index(endpoint.tier) for name, endpoint in sheet.endpoints.items()}
    usual = min(tiers, key=lambda name: (-tiers[name], sheet.alone(name).usd[rows].mean()))
    best = _ranked(sheet, rows)[0]
    gain, error = _gain(sheet.alone(best), sheet.alone(usual), rows)
    return best if gain > 2 * error else usual


def policy_for(sheet: AnswerMatrix, rows: Rows, rule: Rule) -> Policy:
    results = sheet.play(rule)
    seen = Counter(results.agreements[row] for row in rows)
    right = Counter(results.agreements[row] for row in rows if results.right[row])
    records = [
        Record(agreed=agreement.agreed, asked=agreement.asked, right=right[agreement], of=count)
        for agreement, count in seen.most_common()
        if agreement
    ]
    members = {name: Member(endpoint=name, model=found.model) for name, found in sheet.endpoints.items()}
    return Policy(
        ask=tuple(members[name] for name in rule.ask),
        lead=rule.lead,
        decider=members[rule.decider] if rule.decider else None,
        record=tuple(records),
    )


def _candidates(sheet: AnswerMatrix, rows: Rows, decider: str) -> Iterator[Rule]:
    """Each other endpoint alone, and votes among the two, three or more most accurate cheap ones."""
    usd = {name: sheet.alone(name).usd[rows].mean() for name in sheet.endpoints}
    others = [name for name in _ranked(sheet, rows) if name != decider]
    yield from (Rule((name,)) for name in others)

    by_model: dict[str, str] = {}  # one model on two hosts has one opinion
    for name in others:
        model = sheet.endpoints[name].model
        if usd[name] <= _CHEAP * usd[decider] and model != sheet.endpoints[decider].model:
            by_model.setdefault(model, name)
    voters = list(by_model.values())[:_MOST_VOTERS]
    for size in range(2, len(voters) + 1):
        ask = tuple(sorted(voters[:size], key=usd.__getitem__))
        for lead in range(2, min(size, _MOST_LEAD) + 1):
            yield Rule(ask, lead, decider)
            if size > 2:  # two alone could not break a tie
                yield Rule(ask, lead)


def _ranked(sheet: AnswerMatrix, rows: Rows) -> list[str]:
    return sorted(sheet.endpoints, key=lambda name: _best_first(sheet.alone(name), rows))


def _best_first(results: RuleResults, rows: Rows) -> tuple[float, float, float]:
    return -results.right[rows].sum(), results.usd[rows].sum(), results.calls[rows].sum()


def _gain(results: RuleResults, other: RuleResults, rows: Rows) -> tuple[float, float]:
    """The difference in accuracy, and its standard error. One more mismatch is assumed, so that is not 0."""
    differences = results.right[rows] - other.right[rows]
    mismatches = abs(differences).sum() + 1
    return float(differences.mean()), math.sqrt(mismatches) / len(rows)
