"""The search, on made-up tasks whose truth is known."""

import random
from statistics import mean

import numpy as np
import pytest

from innerpond.auto.rule import Rule
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_serving.tuning import search
from innerpond_serving.tuning.estimates import estimates
from innerpond_serving.tuning.sheet import AnswerMatrix, GradedAnswer

MARGIN = 0.02


def sheet_of(large, cheap, size, seed=0, shared_errors=0.0, models=None):
    """`large` and `cheap` are accuracies. On a share of questions, all cheap models make one mistake."""
    rng = random.Random(seed)
    accuracies = {f"cheap{n}": accuracy for n, accuracy in enumerate(cheap)} | {"large": large}
    marks = {name: {} for name in accuracies}
    for question in map(str, range(size)):
        is_trap = rng.random() < shared_errors
        for name, accuracy in accuracies.items():
            form = "right" if rng.random() < accuracy else f"wrong{rng.randrange(20)}"
            if is_trap and name != "large":
                form = "trap"
            marks[name][question] = GradedAnswer(form, form == "right", 1 if name == "large" else 0.04)
    endpoints = {
        name: Endpoint(name, "large" if name == "large" else "small", (models or {}).get(name, name), "")
        for name in marks
    }
    return AnswerMatrix(endpoints, marks)


def held_out(labels=100, **task):
    """Mean accuracy, cost and error of confidence on new questions, over twenty tunings."""
    new = sheet_of(size=2000, seed=-1, **task)
    figures = []
    for seed in range(20):
        sheet = sheet_of(size=labels, seed=100 + seed, **task)
        policy = search.policy_for(sheet, sheet.all_rows, search.choose(sheet, sheet.all_rows, MARGIN))
        played = new.play(policy.rule)
        stated = {agreement: policy.confidence(agreement) for agreement in set(played.agreements)}
        pairs = zip(played.agreements, played.right, strict=True)
        error = np.mean([stated[agreement] - right for agreement, right in pairs if stated[agreement]])
        figures.append((played.right.mean(), played.usd.mean(), error))
    return [mean(column) for column in zip(*figures, strict=True)]


@pytest.mark.parametrize(
    ("task", "least_accuracy", "most_usd"),
    [
        pytest.param({"large": 0.9, "cheap": [0.8] * 4}, 0.88, 0.25, id="independent errors"),
        pytest.param({"large": 0.9, "cheap": [0.1] * 4}, 0.88, 1.01, id="useless cheap models"),
        pytest.param({"large": 0.6, "cheap": [0.9, 0.85, 0.5]}, 0.86, 0.1, id="a poor large model"),
        pytest.param(
            {"large": 0.92, "cheap": [0.95] * 4, "shared_errors": 0.25}, 0.9, 1.01, id="shared errors"
        ),
        pytest.param({"large": 0.8, "cheap": []}, 0.78, 1, id="one endpoint"),
        pytest.param({"large": 0.9, "cheap": [0.7] * 3, "labels": 30}, 0.86, 0.6, id="few labels"),
    ],
)
def test_the_choice_holds_on_new_questions(task, least_accuracy, most_usd):
    accuracy, usd, confidence_error = held_out(**task)
    assert accuracy >= least_accuracy
    assert usd <= most_usd
    assert abs(confidence_error) <= 0.05


def test_cross_validation_does_not_credit_the_luckiest_of_equals():
    flattery = []
    for seed in range(8):
        sheet = sheet_of(0.5, [0.5] * 12, size=40, seed=seed, models={f"cheap{n}": "m" for n in range(12)})
        [tuned] = [estimate for estimate in estimates(sheet, MARGIN) if estimate.margin == MARGIN]
        seen = sheet.play(search.choose(sheet, sheet.all_rows, MARGIN)).right.mean()
        flattery.append(seen - tuned.accuracy)
        assert tuned.low < tuned.gain < tuned.high
    assert mean(flattery) > 0.05


def test_one_model_on_two_hosts_has_one_vote():
    sheet = sheet_of(0.9, [0.8] * 4, size=200, models={"cheap0": "twin", "cheap1": "twin"})
    rule = search.choose(sheet, sheet.all_rows, MARGIN)
    assert len(rule.ask) > 1
    assert not {"cheap0", "cheap1"} <= set(rule.ask)


@pytest.mark.parametrize(
    ("given", "decider", "batches", "answer"),
    [
        ("xxyyz", "e", ["ab"], "x"),
        ("xyxxz", "e", ["ab", "cd"], "x"),
        ("xyxyz", "e", ["ab", "cd", "e"], "z"),
        ("x-xyz", "e", ["ab", "c"], "x"),
        ("xyzy-", "e", ["ab", "cd", "e"], "y"),
        ("xyyx-", None, ["ab", "cd"], "x"),
        ("-----", "e", ["ab", "cd", "e"], None),
    ],
)
def test_the_stopping_rule(given, decider, batches, answer):
    forms = {name: None if form == "-" else form for name, form in zip("abcde", given, strict=True)}
    rule, votes, asked = Rule(tuple("abcd"), 2, decider), {}, []
    while names := rule.next_to_ask(votes):
        asked.append("".join(names))
        votes |= {name: forms[name] for name in names}
    assert (asked, rule.answer(votes)) == (batches, answer)
