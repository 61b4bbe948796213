from innerpond.prompting.review.listing import as_seen_by, places

from innerpond.panels.library import load_panels
from innerpond.request import Request
from tests.debate.cast import Cast
from tests.harness import prompt
from tests.routing.world import in_simulated_time

REVIEW = load_panels()["code-review"]
DIFF = """\
Please review.

diff --git a/shop/cart.py b/shop/cart.py
index 1..2 100644
--- a/shop/cart.py
+++ b/shop/cart.py
@@ -10,3 +10,4 @@ class Cart:
 def total(db, ids):
--- a removed line that looks like a header
+    rows = [db.run("SELECT " + i) for i in ids]
+++ an added one that does too
     return sum(rows)
\\ No newline at end of file
diff --git a/old.py b/old.py
--- a/old.py
+++ /dev/null
@@ -1 +0,0 @@
-gone

File notes/a b.py:
x = 1

y = 2"""


def test_lines_get_their_numbers_in_the_new_file():
    listing = as_seen_by(REVIEW, Request(DIFF)).question
    assert '11|+    rows = [db.run("SELECT " + i) for i in ids]' in listing
    assert places(listing) == [
        *(("shop/cart.py", line) for line in (10, 11, 12, 13)),
        ("old.py", 1),
        *(("notes/a b.py", line) for line in (1, 2, 3)),
    ]
    assert places(as_seen_by(REVIEW, Request("x = 1")).question) == [("input.txt", 1)]


def reviewers(**found):
    def reply(body):
        role = next(
            role
            for role in ("security", "performance", "maintainability", "business")
            if f"{role} " in prompt(body).rpartition("\n\n")[2][:50]
        )
        rounds = found.get(role, [[]])
        chosen = rounds[-1] if "Several reviewers" in prompt(body) else rounds[0]
        return {
            "findings": [
                {"where": where, "severity": severity, "issue": f"Fault by {role}."}
                for where, severity in chosen
            ]
        }

    return Cast(findings=reply, report={"recommendation": "Do not merge.", "next_steps": ["Fix it."]})


@in_simulated_time
async def test_only_lines_flagged_twice_are_debated_and_findings_are_ranked():
    cast = reviewers(
        security=[[("cart.py:11", "high")], [("shop/cart.py:11", "critical")]],
        performance=[
            [("shop/cart.py:11", "medium")],
            [("shop/cart.py:11", "none"), ("shop/cart.py:13", "high")],
        ],
        maintainability=[[("shop/cart.py:10", "low"), ("invented.py:4", "critical")]],
        business=[[("shop/cart.py:13", "Medium")]],
    )
    transcript = await cast.debate(REVIEW, Request(DIFF))
    assert [said.turn.role for said in transcript.spoken[4:]] == ["security", "performance"]
    assert all("Fault by" not in text for text in cast.prompts("findings")[:4])
    report = transcript.end.report
    assert [(f.file, f.line, f.severity) for f in report.findings] == [
        ("shop/cart.py", 11, "critical"),
        ("shop/cart.py", 13, "medium"),
        ("shop/cart.py", 10, "low"),
    ]
    assert "| critical | `shop/cart.py:11` | Fault by security. [T5] |" in transcript.end.answer
    assert "critical [T5], none [T6]" in report.disagreements[0].point
    assert (report.recommendation, report.next_steps) == ("Do not merge.", ("Fix it.",))
    assert "A finding was left out" in transcript.degraded[0]


@in_simulated_time
async def test_clean_code_needs_no_second_round():
    transcript = await reviewers().debate(REVIEW, Request(DIFF))
    assert [said.text for said in transcript.spoken] == ["No findings."] * 4
    assert (transcript.end.report.findings, transcript.end.stop_reason) == ((), "no_new_points")


def test_gits_other_ways():
    diff = '+++ "w/\\350\\256\\242.py"\n@@@ -1,2 -1,2 +1,3 @@@\n  a\n- b\n +c\n++d'
    diff += "\n\nFile x.md:\nHi\n\nFile formats we take:\n--- a/x"
    assert places(as_seen_by(REVIEW, Request(diff)).question) == [
        *(("订.py", line) for line in (1, 2, 3)),
        *(("x.md", line) for line in (1, 2, 3, 4)),
    ]


@in_simulated_time
async def test_findings_outlive_a_second_fault_on_their_line_and_a_useless_summarizer():
    cast = reviewers(security=[[("shop/cart.py:11", "critical"), ("shop/cart.py:11", "low")]])
    cast.lines |= {"report": "{}", "speaker": "{}"}
    transcript = await cast.debate(REVIEW, Request(DIFF))
    assert [finding.severity for finding in transcript.end.report.findings] == ["critical"]
    assert "incomplete" in transcript.degraded[-1]


@in_simulated_time
async def test_a_review_that_nobody_did_says_so():
    cast = reviewers()
    cast.lines["findings"] = "Looks fine to me."
    assert "still needs reviewing" in (await cast.debate(REVIEW, Request(DIFF))).end.report.recommendation


@in_simulated_time
async def test_a_review_panels_own_task_reaches_its_reviewers():
    cast = Cast(findings={"findings": []})
    await cast.debate(REVIEW.model_copy(update={"tasks": {"opening": "Look only for races."}}), Request(DIFF))
    assert len(cast.prompts("findings", "Look only for races.")) == 4
