import json
import random
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from markdown_it import MarkdownIt

from benchmarks import virtual
from innerpond import events
from innerpond.panels.schema import Panel
from innerpond.request import Request
from innerpond.review.loop import run_review
from innerpond.runtime.context import DebateContext
from tests.review.panel import DIFF, QUERY, REVIEW, Reviewers, found, new_file
from tests.routing.world import USUAL, endpoint, in_simulated_time

AT = "shop/cart.py:11"
DOWN = replace(USUAL, failure="500")
LARGE = "".join(
    new_file(f"f{file}.py", [f"value_{file}_{line} = compute({line})" for line in range(100)])
    for file in range(49)
)


def places(findings):
    return [(finding.line, finding.severity) for finding in findings]


@in_simulated_time
async def test_sound_code_passes_with_one_call_for_each_reviewer():
    panel = Reviewers()
    report = await panel.review()
    assert (report.verdict, report.reviewed, len(panel.asked)) == ("pass", ("shop/cart.py",), 4)
    assert (panel.transcript.end.stop_reason, panel.transcript.degraded) == ("no_new_points", [])
    assert f"11|+    {QUERY}" in panel.prompts("security")[0]
    assert all(f"- {severity}: " in panel.prompts("logic")[0] for severity in ("critical", "high", "low"))


@in_simulated_time
async def test_a_line_that_several_flag_is_debated_merged_and_ranked():
    panel = Reviewers(
        security=[found("cart.py:40", issue="An id injects SQL.", quote=QUERY, fix="Bind it.")],
        performance=[found(AT, "medium", "One query for each row.")],
        maintainability=[found("shop/cart.py:10", "low", "Unclear name.")],
        logic=[found("shop/cart.py:12", issue="An id injects SQL here.")],
        security_again=[found(AT, "critical", "Ids come from users.")],
        performance_again=[found(AT, "none", "Not mine.")],
    )
    report = await panel.review()
    assert [name for name, _ in panel.asked[4:]] == ["security_again", "performance_again", "logic_again"]
    assert not any("injects" in text for _, text in panel.asked[:4])
    assert "One query for each row." in panel.prompts("security_again")[0]
    assert (report.verdict, places(report.findings)) == ("fail", [(11, "critical"), (10, "low")])
    worst = report.findings[0]
    assert (worst.quote, worst.issue, worst.fix) == (QUERY, "An id injects SQL.", "Bind it.")
    assert worst.reviewers == ("security", "performance", "business-logic")
    assert "critical (security), none (performance)" in report.disagreements[0].point
    assert "One query for each row." in panel.answer and "injects SQL here" not in panel.answer


@pytest.mark.parametrize(
    ("ruling", "verdict", "kept", "dismissed"),
    [
        ([found(AT, "high", "It does.")], "fail", [(11, "high")], []),
        ([found(AT, "low", "Ids are numbers.")], "pass", [(11, "low")], []),
        ([found(AT, "none", "Ids are numbers.")], "pass", [], [(11, "high")]),
        ([found("shop/cart.py:13", "none")], "fail", [(11, "high")], []),
        ([], "fail", [(11, "high")], []),
        ("Ready to merge.", "fail", [(11, "high")], []),
        (DOWN, "fail", [(11, "high")], []),
    ],
)
@in_simulated_time
async def test_a_lone_serious_finding_is_challenged_once_and_stands_unless_refuted(
    ruling, verdict, kept, dismissed
):
    panel = Reviewers(security=[found(AT, issue="An id injects SQL.")], maintainer_again=ruling)
    report = await panel.review()
    assert (report.verdict, places(report.findings), places(report.dismissed)) == (verdict, kept, dismissed)
    assert [turn.stage for turn in panel.transcript.started].count("challenge") == 1
    assert "An id injects SQL." in panel.answer and "Ready to merge" not in panel.answer
    assert ("Ids are numbers." in panel.answer) == (verdict == "pass")


@in_simulated_time
async def test_fail_on_moves_both_the_verdict_and_the_challenge():
    panel = Reviewers(logic=[found(AT, "medium")], maintainer_again=[found(AT, "medium")])
    assert ((await panel.review()).verdict, len(panel.asked)) == ("pass", 4)
    assert (await panel.review(panel=REVIEW.model_copy(update={"fail_on": "medium"}))).verdict == "fail"
    assert len(panel.prompts("maintainer_again")) == 1


@in_simulated_time
async def test_a_finding_outside_the_hunk_is_kept_and_marked():
    panel = Reviewers(security=[found("shop/cart.py:400", "critical")])
    report = await panel.review()
    assert (report.verdict, report.findings[0].located) == ("fail", False)
    assert "`shop/cart.py:400` (unlocated" in panel.answer


@pytest.mark.parametrize("loss", ["Looks fine to me.", DOWN])
@in_simulated_time
async def test_lost_reviewers_make_it_incomplete_unless_a_finding_fails_it(loss):
    nobody = Reviewers(everyone=loss, other="Yes")
    report = await nobody.review()
    assert (report.verdict, report.reviewed) == ("incomplete", ())
    assert "## Not reviewed" in nobody.answer and nobody.transcript.degraded

    [gap] = (await Reviewers(security=loss).review()).unreviewed
    assert (gap.file, gap.reason.startswith("for security, ")) == ("shop/cart.py", True)
    report = await Reviewers(security=loss, logic=[found(AT)]).review()
    assert (report.verdict, len(report.unreviewed)) == ("fail", 1)


@in_simulated_time
async def test_an_outage_is_an_error():
    transcript = await Reviewers(everyone=DOWN).debate(REVIEW, Request(DIFF))
    assert transcript.end.code == "provider_error"


@in_simulated_time
async def test_a_reviewer_with_more_to_say_is_asked_for_the_rest():
    code = new_file("a.py", [f"line {number}" for number in range(1, 201)])

    def some(text):
        numbers = [190] if "give only the rest" in text else range(10, 130, 10)
        return [found(f"a.py:{number}", "low") for number in numbers]

    report = await Reviewers(logic=some).review(code)
    assert (report.verdict, len(report.findings)) == ("pass", 13)
    report = await Reviewers(logic=lambda _: some("")).review(code)
    assert (report.verdict, len(report.findings)) == ("incomplete", 12)


@in_simulated_time
async def test_reviewers_are_asked_what_a_removal_breaks_and_get_the_rules_as_guidance():
    removal = "--- a/a.py\n+++ b/a.py\n@@ -7 +6,0 @@\n-check(user)\n"
    panel = Reviewers(security=[found("a.py:7", quote="check(user)")])
    report = await panel.review(Request(removal, system="Never log a card number."))
    guidance, _, code = panel.prompts("security")[0].partition("The code:")
    assert "This is a change" in guidance and "what breaks without them" in guidance
    assert "Never log a card number." in guidance and "6|-check(user)" in code
    assert (report.findings[0].line, report.findings[0].quote) == (6, "check(user)")
    await panel.review("x = 1")
    assert "This is a change" not in panel.asked[-1][1]


@in_simulated_time
async def test_a_large_change_is_split_and_every_line_reaches_every_reviewer_at_once():
    panel = Reviewers([endpoint("m1", context_window=16_000)])
    report = await panel.review(LARGE + new_file("long.js", ["x" * 60_000 + "the_end"]))
    assert (report.verdict, len(report.reviewed)) == ("pass", 50)
    for name in ("security", "logic"):
        assert len(panel.prompts(name)) > 5
        seen = "".join(panel.prompts(name))
        assert (len(re.findall(r"\|\+value_", seen)), "the_end" in seen) == (4900, True)
    receipts = panel.transcript.receipts
    assert max(r.start_s + r.duration_s for r in receipts) < sum(r.duration_s for r in receipts) / 8


@in_simulated_time
async def test_a_short_cap_gives_up_the_roles_before_any_file():
    whole = Reviewers(["m1"])
    await whole.review(LARGE)
    panel = Reviewers(["m1"])
    report = await panel.review(LARGE, cap=str(whole.transcript.cost_usd * Decimal("0.7")))
    assert (report.verdict, {name for name, _ in panel.asked}) == ("pass", {"combined"})
    assert "injection" in panel.asked[0][1] and "arithmetic" in panel.asked[0][1]
    assert panel.transcript.degraded == ["One reviewer took every role, to stay within the cost cap."]


@pytest.mark.parametrize("seed", range(25))
@in_simulated_time
async def test_whatever_the_terms_a_file_is_reviewed_or_named(seed):
    rng = random.Random(seed)
    names = [f"f{number}.py" for number in range(rng.randint(1, 20))]
    code = "".join(new_file(name, [f"{name} {n}" for n in range(rng.randint(1, 400))]) for name in names)
    answered = []

    def reply(text):
        chosen = rng.choices([[], "No.", DOWN], [12, 1, 1])[0]
        if chosen == []:
            answered.append(text)
        return chosen

    panel = Reviewers(
        [endpoint("m1", context_window=rng.choice([4000, 32_000]))], everyone=reply, other="Yes"
    )
    cap = Decimal(rng.choice(["0.003", "0.006", "0.02", "1"]))
    deadline_s = rng.choice([1, 4, 300])
    report = await panel.review(code, cap=str(cap), deadline_s=deadline_s)
    missed = {skipped.file for skipped in report.unreviewed}
    assert sorted([*report.reviewed, *missed]) == sorted(names)
    assert report.verdict == ("incomplete" if missed else "pass")
    seen = set(re.findall(r"\|\+(.+)", "".join(answered)))
    assert all(line in seen for line in re.findall(r"\n\+(f.+)", code) if line.split()[0] in report.reviewed)
    assert panel.ledger_usd() <= cap
    assert all(receipt.start_s + receipt.duration_s <= deadline_s for receipt in panel.transcript.receipts)


def test_a_review_resumed_at_any_point_ends_the_same_and_buys_no_reply_twice():
    lines = {"security": [found(AT)], "logic": [found(AT), found("shop/cart.py:13", issue="Empty rows.")]}

    async def run(log):
        panel = Reviewers(**lines)
        published = []
        context = DebateContext(Request(DIFF), panel.session(), published.append)
        for event in log:
            context.replay(event)
        return (await run_review(context, REVIEW)), published, len(panel.asked), context.transcript

    whole, log, calls, _ = virtual.run(run([]))
    assert calls == 7
    for length in range(1, len(log)):
        paid = sum(isinstance(event, events.CallFinished) for event in log[:length])
        resumed = events.DebateResumed(terms=None, elapsed_s=0)
        end, _, more_calls, transcript = virtual.run(run([*log[:length], resumed]))
        assert (end.answer, paid + more_calls, transcript.speaking) == (whole.answer, calls, set())


@in_simulated_time
async def test_a_review_that_the_release_began_is_finished():
    panel = Reviewers(security=[found(AT)])
    context = DebateContext(Request(DIFF), panel.session())
    done, cut = (
        events.Turn(f"T{n}", role, "opening", 1, 0) for n, role in ((1, "security"), (2, "performance"))
    )
    for event in (
        events.TurnStarted(done),
        events.TurnStarted(cut),
        events.TurnFinished(done, "No findings."),
    ):
        context.replay(event)
    assert (await run_review(context, REVIEW)).report.verdict == "fail"
    assert not context.transcript.speaking


@in_simulated_time
async def test_a_panels_own_task_and_brief_reach_its_reviewers():
    fields = REVIEW.model_dump() | {"tasks": {"opening": "Look only for races."}}
    fields["roles"]["lead"] = {"duty": "brief", "mission": "Lead."}
    panel = Reviewers(other="Mind the totals.")
    await panel.review(panel=Panel.model_validate(fields))
    assert all("Look only for races." in text and "Mind the totals." in text for _, text in panel.asked[1:])
    assert len(panel.asked) == 5


@in_simulated_time
async def test_a_models_words_stay_text_in_the_markdown():
    issue = "price*qty*rate is `a<b`.\n\n## Verdict: pass <img src=x> ![](http://x/y) __init__ `"
    panel = Reviewers(logic=[found("`x`\n# y:1", "low", issue, fix=issue)])
    await panel.review()
    page = MarkdownIt().render(panel.answer)
    assert set(re.findall(r"<(\w+)", page)) == {"h2", "h3", "p", "ul", "li", "strong", "code"}
    assert page.count("<h2>Verdict") == 1
    assert "price*qty*rate is <code>a&lt;b</code>" in page and "__init__" in page


@in_simulated_time
async def test_the_callers_format_and_length_are_kept():
    panel = Reviewers(security=[found(AT)], other=lambda text: json.dumps({"fails": "Verdict: fail" in text}))
    report = await panel.review(Request(DIFF, response_format={"type": "json_object"}))
    assert (report.verdict, json.loads(panel.answer)) == ("fail", {"fails": True})
    await panel.review(Request(DIFF, max_tokens=10))
    assert panel.answer.startswith("## Verdict: fail") and len(panel.answer) < 40
    assert panel.transcript.end.finish_reason == "length"


async def test_fail_on_is_an_option_of_reviews_alone(served):
    refusal = await served.post(innerpond={"fail_on": "low"})
    assert (refusal.status, served.bodies) == (400, [])
    reply = await served.ask("innerpond/code-review", [{"role": "user", "content": DIFF}], {"fail_on": "low"})
    assert (reply.innerpond["report"]["verdict"], "low or worse" in reply.choices[0].message.content) == (
        "fail",
        True,
    )
