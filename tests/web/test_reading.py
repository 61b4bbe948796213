import asyncio
import json
import re
from decimal import Decimal

from playwright.async_api import expect

from innerpond.transcript import Transcript
from tests.debate.cast import kind_of
from tests.debate.test_draft import REPORT
from tests.harness import PRICES, QUESTION, innerpond, is_report, prompt, quick
from tests.review.panel import DIFF, QUERY, asker, found
from tests.web.steps import PHONE, ask, fits_the_window, open_debate, press, script

HOSTILE = (
    "<script>window.pwned = 1</script> <img src=x onerror='window.pwned = 1'> "
    "[click](javascript:window.pwned=1) ![pixel](http://127.0.0.1:9/pixel.png) **bold**"
)
LONG_NAME = "accounts/provider/models/qwen2.5-72b-instruct-turbo-2026"
STEPS = """\
Do **this** now.

1. Copy it, at price*qty*rate.

2. Switch over:
  - call __init__ first
  - then SELECT COUNT(*), MAX(*)

3. Check it.

   ```python
   if a < b:
       run(*args, **kwargs)
   ```
"""


async def test_a_debate_by_keyboard_a_citation_a_rating_an_export_and_history(served, page):
    script(served, report=REPORT | {"recommendation": "Move it [T3]."})
    await ask(page, served)
    await expect(page.locator(".badge.completed")).to_be_visible()
    await expect(page.locator(".dissent")).to_contain_text("Remaining disagreements")
    await page.get_by_label("Show why each model was chosen").check()
    await expect(
        page.locator(".receipt tr", has_text="T3 ·").get_by_text("on the medium tier")
    ).to_be_visible()
    await expect(page.locator("#T3")).to_be_hidden()
    await expect(page.locator(".lanes .bar")).to_have_count(len(served.bodies))
    await page.locator(".report .cite").first.press("Enter")
    await expect(page.locator("#T3")).to_be_focused()
    await expect(page.locator("#T3")).to_be_in_viewport()
    boxes = [await page.locator(turn).bounding_box() for turn in ("#T2", "#T3")]
    assert boxes[0]["y"] == boxes[1]["y"]
    await page.get_by_label("Rate 4 of 5").click()
    await expect(page.get_by_text("Rated 4 of 5")).to_be_visible()
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Markdown").click()
    assert "Move it [T3]." in (await (await download.value).path()).read_text()

    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await page.get_by_role("link", name="History").click()
    for words, shown in (("zebra", "No question has"), ("billing", QUESTION)):
        await page.get_by_label("Search the questions").fill(words)
        await page.keyboard.press("Enter")
        await expect(page.locator("main")).to_contain_text(shown)


async def test_hostile_text_stays_inert_on_the_page_and_in_the_export(served, page, tmp_path):
    script(served, initiator=HOSTILE, report=REPORT | {"recommendation": f"{HOSTILE} [T1]"})
    await ask(page, served, HOSTILE)
    await expect(page.locator(".badge.completed")).to_be_visible()
    export = await innerpond(
        "debates", "export", served.rows()[0].id, "--format", "html", "--config", served.config
    )
    (tmp_path / "debate.html").write_text(export.out)
    for url in (None, (tmp_path / "debate.html").as_uri()):
        await (page.goto(url) if url else asyncio.sleep(0))
        await expect(page.locator(".report")).to_contain_text("<script>window.pwned = 1</script>")
        await expect(page.locator(".report strong")).to_have_text("bold")
        await expect(page.locator("main script, main img, a[href^=javascript]")).to_have_count(0)
        await page.locator(".report .cite").first.click()
        await expect(page.locator("#T1")).to_be_in_viewport()
        assert await page.evaluate("window.pwned") is None


async def test_each_side_is_named_without_widening_the_page_and_steps_keep_their_numbers(served, page):
    options = ["Move the billing service to Postgres before the audit in March", "Stay"]
    script(served, brief={"options": options}, speaker="Do this now.\n\n1. Copy it.\n\n2. Switch over.")
    debate = (await served.ask("innerpond/decide")).innerpond["debate_id"]
    await page.goto(f"{served.url}/#/debates/{debate}")
    await expect(page.locator("#T2")).to_contain_text(f"For “{options[0]}”")
    await expect(page.locator(".report ol > li")).to_have_text(["Copy it.", "Switch over."])
    assert await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


async def test_the_answer_comes_first_with_its_options_and_dissent_and_the_debate_folded(served, page):
    record = {
        "verdicts": ["Chosen [T2].", "Too slow."],
        "disagreements": [{"point": "Timing", "suggestion": "Try it"}],
    }
    script(
        served, brief={"options": ["Move", "Stay"]}, record=record, verdict={"agreed": False, "disputes": []}
    )
    reply = await served.ask("innerpond/decide")
    await open_debate(page, served, reply.innerpond["debate_id"])
    await expect(page.locator(".options li")).to_have_text([re.compile("Move.*Chosen"), "StayToo slow."])
    [dispute, *_] = reply.innerpond["report"]["disagreements"]
    await expect(page.locator(".report .dissent")).to_contain_text(dispute["point"].partition(" [")[0])
    await expect(page.locator("#T2")).to_be_hidden()
    parts = [await page.locator(part).bounding_box() for part in (".report", ".turns", ".receipt")]
    assert parts[0]["y"] < parts[1]["y"] < parts[2]["y"]


async def test_lists_and_code_read_as_they_were_written(served, page):
    served.behave = lambda body: quick(text=STEPS)
    await open_debate(page, served, (await served.ask("tier/large")).innerpond["debate_id"])
    report = page.locator(".report")
    await expect(report.locator("li")).to_contain_text(
        ["price*qty*rate", "__init__", "COUNT(*), MAX(*)", "Check it"]
    )
    numbers = "(lists) => lists.flatMap((list) => [...list.children].map((_, index) => list.start + index))"
    assert await report.locator("ol").evaluate_all(numbers) == [1, 2, 3]
    assert await report.locator("pre").text_content() == "if a < b:\n    run(*args, **kwargs)"
    await expect(report.locator("strong, em")).to_have_text(["this"])


async def test_a_review_shows_its_verdict_and_findings_beside_the_code_and_is_readable_on_a_phone(
    stack, page
):
    await stack.serve({tier: stack.endpoint(tier, model=f"{LONG_NAME}-{tier}") for tier in PRICES})
    finding = found(
        "shop/cart.py:11", issue="It builds price*qty*rate into SQL, so any caller can inject.", quote=QUERY
    )
    stack.behave = lambda body: quick(
        text=json.dumps({"findings": [] if asker(body) == "logic" else [finding]})
    )
    reply = await stack.ask("innerpond/code-review", [{"role": "user", "content": DIFF}])
    await open_debate(page, stack, reply.innerpond["debate_id"])
    await expect(page.locator(".verdict")).to_contain_text("Verdict: fail")
    words, code = page.locator(".finding .beside > .stack"), page.locator(".finding .code")
    await expect(words).to_contain_text("price*qty*rate")
    await expect(code.locator(".meant")).to_have_text(f"11+ {QUERY}")
    await expect(code).to_contain_text("return sum(rows)")
    assert (await words.bounding_box())["y"] == (await code.bounding_box())["y"]

    await page.locator(".turns > summary").click()
    assert (
        await page.locator(".speakers").evaluate_all(
            "rows => Math.max(...rows.map((row) => row.children.length))"
        )
        >= 4
    )
    is_cut = "names => names.some((name) => name.scrollWidth > name.clientWidth)"
    for size in (page.viewport_size, PHONE):
        await page.set_viewport_size(size)
        await expect(page.locator("#T2 .model")).to_contain_text(LONG_NAME)
        assert not await page.locator(".turn header, .turn .model").evaluate_all(is_cut)
        assert (await words.bounding_box())["width"] > 280
        await fits_the_window(page)


async def test_the_receipt_lists_every_call_at_its_exact_cost_and_the_budget_bar_agrees(stack, page):
    price = {"input": 1.2345678, "output": 7.7777777}
    await stack.serve({tier: stack.endpoint(tier, price=price) for tier in PRICES})
    debate_id = (await stack.ask(options={"max_cost_usd": 0.2})).innerpond["debate_id"]
    transcript = Transcript(stack.log(debate_id))
    await open_debate(page, stack, debate_id)
    costs = page.locator(".receipt td[data-label=Cost]")
    await expect(costs).to_have_count(len(stack.bodies) + 1)
    *each, total = [Decimal(text.removeprefix("$")) for text in await costs.all_text_contents()]
    assert sorted(each) == sorted(receipt.cost_usd for receipt in transcript.receipts)
    assert total == transcript.cost_usd != round(total, 7)
    budget = page.locator(".meter", has_text="Budget")
    await expect(budget).to_contain_text(f"${total} used of $0.20")
    assert abs(await budget.locator("progress").evaluate("bar => bar.position") - float(total) / 0.2) < 1e-6


async def test_a_429_a_wait_a_cut_answer_and_a_failure_each_have_a_visible_true_line(stack, page):
    await stack.serve({"only": stack.endpoint("large")})
    failures = iter(["429"])
    stack.behave = lambda body: quick(failure=next(failures, None), tokens=400)
    await open_debate(page, stack, (await stack.ask("tier/large", max_tokens=20)).innerpond["debate_id"])
    await expect(page.locator(".cause")).to_contain_text(
        ["over its rate limit (429)", re.compile(r"waited [\d.]+ s for")]
    )
    await expect(page.locator(".cause").first).to_be_visible()
    await expect(page.locator(".report")).to_contain_text("This answer was cut off before its end.")

    stack.behave = lambda body: quick(failure="filtered" if is_report(body) else None)
    debate = await stack.settled(await stack.background())
    await open_debate(page, stack, debate["id"], "failed")
    await expect(page.get_by_role("alert")).to_contain_text(debate["error"]["message"].replace("`", ""))
    await expect(page.locator(".cause.bad", has_text="content filter")).to_have_count(3)
    await expect(page.locator(".report")).to_be_hidden()
    await expect(page.get_by_text("the answer above")).to_have_count(0)


async def test_the_last_rating_stands_after_a_reload_and_in_the_reward(served, page):
    debate_id = (await served.ask()).innerpond["debate_id"]
    await open_debate(page, served, debate_id)
    await press(page, "Rate 1 of 5")
    await press(page, "Rate 5 of 5")
    await expect(page.get_by_text("Rated 5 of 5")).to_be_visible()
    await page.reload()
    await expect(page.locator(".star")).to_have_text(["★"] * 5)
    export = await innerpond("debates", "export", debate_id, "--format", "rewards", "--config", served.config)
    assert {json.loads(line)["signals"]["feedback"] for line in export.out.splitlines()} == {1.0}


async def test_a_debate_is_deleted_only_after_a_confirmation(served, page):
    await open_debate(page, served, (await served.ask()).innerpond["debate_id"])
    await press(page, "Delete")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert len(served.rows()) == 1
    await press(page, "Delete")
    await press(page, "Delete it")
    await expect(page.get_by_text("There are no debates here yet.")).to_be_visible()
    assert served.rows() == []


async def test_chinese_gets_chinese_headings_and_a_look_up_keeps_no_marker(served, page):
    script(served, brief={"options": ["PostgreSQL", "MySQL"]})
    question = [{"role": "user", "content": "用 PostgreSQL、MySQL 还是 DynamoDB？"}]
    for model, heading in (("innerpond/pond", "建议"), ("innerpond/decide", "选项")):
        await open_debate(page, served, (await served.ask(model, question)).innerpond["debate_id"])
        await expect(page.locator(".report h2").first).to_have_text(heading)

    def look_up(body):
        if kind_of(body) == "triage":
            return quick(text=json.dumps({"kind": "lookup"}))
        return quick(text="它在华北。\n\nAnswer: 北京" if "Answer:" in prompt(body) else "北京")

    served.behave = look_up
    reply = await served.ask("innerpond/auto", [{"role": "user", "content": "中国的首都是哪里？"}])
    await open_debate(page, served, reply.innerpond["debate_id"])
    await expect(page.locator(".report p")).to_have_text(["它在华北。", "北京"])
