"""Ways in which a serious finding could be lowered, dismissed or hidden by mistake."""

import re
from decimal import Decimal

import pytest

from innerpond import events
from innerpond.panels.schema import Panel
from innerpond.prompting import prompts
from innerpond.prompting.reviewing import reviewers_of
from innerpond.request import Request
from innerpond.review.loop import run_review
from innerpond.runtime.context import DebateContext
from tests.review.panel import DIFF, QUERY, REVIEW, Reviewers, found, new_file
from tests.review.test_engine import AT, DOWN, places
from tests.routing.world import in_simulated_time

INJECTS = "An id injects SQL."
SLOW = "One query for each row."


@pytest.mark.parametrize("order", [("high", "none"), ("none", "high")])
@in_simulated_time
async def test_of_two_ratings_of_one_line_the_worse_stands(order):
    ratings = [found(AT, severity) for severity in order]
    both = [found(AT, issue=INJECTS), found(AT, "low", SLOW)]
    assert (await Reviewers(security=both, maintainer_again=ratings).review()).verdict == "fail"
    panel = Reviewers(
        security=both[:1], logic=both[1:], security_again=ratings, logic_again=[found(AT, "none")]
    )
    assert (await panel.review()).verdict == "fail"


@in_simulated_time
async def test_a_challengers_aside_does_not_lower_a_finding_that_it_was_not_asked_about():
    other = "shop/cart.py:13"
    panel = Reviewers(
        security=[found(AT, issue=INJECTS)],
        logic=[found(AT, issue=INJECTS), found(other, issue="Empty rows.")],
        maintainer_again=[found(other, "none"), found(AT, "low", SLOW)],
    )
    report = await panel.review()
    assert (report.verdict, places(report.findings), report.findings[0].also) == (
        "fail",
        [(11, "high")],
        (SLOW,),
    )


@pytest.mark.parametrize(("quote", "line"), [("", 13), (QUERY, 11)])
@in_simulated_time
async def test_a_challengers_own_finding_is_not_dismissed_with_the_one_it_refutes(quote, line):
    ruling = [
        found("shop/cart.py:13", "critical", "An id injects SQL there.", quote=quote),
        found(AT, "none"),
    ]
    report = await Reviewers(security=[found(AT, issue=INJECTS)], maintainer_again=ruling).review()
    assert (report.verdict, places(report.findings)) == ("fail", [(line, "critical")])


@in_simulated_time
async def test_like_faults_on_two_lines_stay_two():
    other = "shop/cart.py:13"
    both = [found(other, issue=INJECTS), found(AT, issue=INJECTS)]
    report = await Reviewers(logic=both, maintainer_again=[found(other, "none"), found(AT)]).review()
    assert (places(report.findings), places(report.dismissed)) == ([(11, "high")], [(13, "high")])
    report = await Reviewers(security=both[1:], logic=both).review()
    assert places(report.findings) == [(11, "high"), (13, "high")]


@in_simulated_time
async def test_a_rating_that_fits_two_files_dismisses_neither():
    code = new_file("a/util.py", ["run()"]) + new_file("b/util.py", ["stop()"])
    panel = Reviewers(
        logic=[found("a/util.py:1"), found("b/util.py:1")], maintainer_again=[found("util.py:1", "none")]
    )
    assert len((await panel.review(code)).findings) == 2


@in_simulated_time
async def test_a_finding_after_a_resumption_is_not_covered_by_an_earlier_challenge():
    log = []
    first = Reviewers(security=DOWN, logic=[found(AT, issue=SLOW)], maintainer_again=[found(AT, "none")])
    await run_review(DebateContext(Request(DIFF), first.session(), log.append), REVIEW)
    at_report = next(
        index
        for index, event in enumerate(log)
        if isinstance(event, events.TurnStarted) and event.turn.stage == "report"
    )
    context = DebateContext(Request(DIFF), Reviewers(security=[found(AT, "critical", INJECTS)]).session())
    for event in [*log[:at_report], events.DebateResumed(terms=None, elapsed_s=0)]:
        context.replay(event)
    assert (await run_review(context, REVIEW)).report.verdict == "fail"


@pytest.mark.parametrize(
    ("prose", "verdict"),
    [
        ("An id injects SQL at `shop/cart.py:11`.", "incomplete"),
        ("**Critical**: an id injects SQL.", "incomplete"),
        ('{"findings": ["An id injects SQL."]}', "incomplete"),
        ("I see no critical or high fault in cart.py, and line 11 is sound.", "pass"),
    ],
)
@in_simulated_time
async def test_an_empty_list_beside_a_finding_in_prose_is_no_pass(prose, verdict):
    report = await Reviewers(security=prose + '\n{"findings": []}').review()
    assert report.verdict == verdict


@pytest.mark.parametrize("ruling", ["high", "none"])
@in_simulated_time
async def test_the_markdown_shows_each_fault_of_one_line(ruling):
    issues = [
        "If the list of ids is empty, total divides by zero.",
        "If the list of ids is None, total raises.",
    ]
    panel = Reviewers(
        logic=[found(AT, issue=issue) for issue in issues], maintainer_again=[found(AT, ruling)]
    )
    await panel.review()
    assert all(issue in panel.answer for issue in issues)


@in_simulated_time
async def test_findings_that_were_too_many_to_challenge_are_noted():
    panel = Reviewers(logic=[found(f"a.py:{number}") for number in range(10, 150, 10)])
    report = await panel.review(new_file("a.py", [f"line {number}" for number in range(200)]))
    assert len(report.findings) == 14
    assert panel.transcript.degraded == ["Some findings stand without their challenge: there were too many."]


@in_simulated_time
async def test_under_a_short_cap_an_unlocated_finding_is_not_challenged_without_the_code():
    code = new_file("a.py", [f"value_{number} = compute({number})" for number in range(500)])
    shown = []
    for cap in ("0.008", "0.012", "0.02", "0.03"):
        panel = Reviewers(security=[found("a.py:900")], combined=[found("a.py:900")])
        await panel.review(code, cap=cap)
        shown += [bool(re.search(r"\|\+value_", text)) for text in panel.prompts("maintainer_again")]
        assert panel.ledger_usd() <= Decimal(cap)
    assert shown and all(shown)


def test_the_combined_reviewer_is_not_told_to_avoid_anothers_field():
    fields = REVIEW.model_dump()
    fields["roles"]["security"]["avoid"] = "arithmetic"
    [combined] = reviewers_of(Panel.model_validate(fields), is_combined=True)
    assert "Avoid" not in prompts.card(combined.role)
