"""The page in a real Chromium. Any error on its console fails the test."""

import asyncio
import json
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.debate.cast import kind_of, pond
from tests.debate.test_draft import REPORT
from tests.harness import QUESTION, innerpond, is_report, quick, until

HOSTILE = (
    "<script>window.pwned = 1</script> <img src=x onerror='window.pwned = 1'> "
    "[click](javascript:window.pwned=1) ![pixel](http://127.0.0.1:9/pixel.png) **bold**"
)
expect.set_options(timeout=30_000)


@pytest.fixture
async def page(stack):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page()
        page.errors, page.hosts = [], set()
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: page.hosts.add(request.url.split("/")[2]))
        yield page
        await browser.close()
    assert page.errors == []
    assert page.hosts <= {stack.url.removeprefix("http://"), ""}


def script(served, **lines):
    def speak(body):
        line = lines.get(kind_of(body))
        return quick(text=json.dumps(line) if isinstance(line, dict) else line)

    served.behave = speak


async def ask(page, served, question=QUESTION):
    await page.goto(served.url)
    await expect(page.get_by_label("Question")).to_be_focused()
    await page.keyboard.type(question)
    await page.keyboard.press("Control+Enter")


async def test_a_debate_by_keyboard_a_citation_a_rating_an_export_and_history(served, page):
    script(served, report=REPORT | {"recommendation": "Move it [T3]."})
    await ask(page, served)
    await expect(page.locator(".badge.completed")).to_be_visible()
    await expect(page.locator(".dissent")).to_contain_text("Remaining disagreements")
    await expect(page.locator("#T3")).to_contain_text("on the medium tier")
    boxes = [await page.locator(turn).bounding_box() for turn in ("#T2", "#T3")]
    assert boxes[0]["y"] == boxes[1]["y"]
    await expect(page.locator(".lanes .bar[role=img]")).to_have_count(len(served.bodies))
    await page.locator(".report .cite").first.press("Enter")
    await expect(page.locator("#T3")).to_be_focused()
    await expect(page.locator("#T3")).to_be_in_viewport()
    await page.get_by_label("Rate 4 of 5").click()
    await expect(page.get_by_text("Rated 4 of 5")).to_be_visible()
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Markdown").click()
    assert "Move it [T3]." in (await (await download.value).path()).read_text()

    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await page.get_by_role("link", name="History").click()
    for words, found in (("zebra", "No question has"), ("billing", QUESTION)):
        await page.get_by_label("Search the questions").fill(words)
        await page.keyboard.press("Enter")
        await expect(page.locator("main")).to_contain_text(found)


async def test_a_reload_in_mid_debate_loses_and_repeats_nothing(served, page):
    words = " ".join(f"word{n}" for n in range(40))
    served.behave = lambda body: (
        quick(text=words, tokens_per_s=20) if kind_of(body) == "initiator" else quick()
    )
    await ask(page, served)
    await expect(page.locator("#T1.live")).to_contain_text("word2")
    await page.reload()
    await expect(page.locator("#T1.live p")).to_contain_text("word0 word1 word2")
    await expect(page.locator(".badge.completed")).to_be_visible()
    await expect(page.locator("#T1 p")).to_have_text(words)
    await expect(page.locator(".turn")).to_have_count(13)


async def test_the_page_reconnects_when_its_stream_is_cut(served, page):
    async def cut(route):
        await route.fulfill(body="retry: 1000\n\n", content_type="text/event-stream")

    await page.route("**/events", cut, times=2)
    await ask(page, served)
    await expect(page.locator(".report")).to_contain_text("Next steps")


async def test_ruling_on_an_escalation_with_a_key(served, page):
    holder = served.with_key()
    debate = await holder.background(
        innerpond={"panel": pond(on_deadlock="escalate").model_dump(mode="json")}
    )
    await page.goto(f"{served.url}/#/debates/{debate}")
    await page.get_by_label("Key", exact=True).fill(holder.secret)
    assert ["401" in error for error in page.errors] == [True]  # the browser's own note of the refusal
    page.errors.clear()
    await page.keyboard.press("Enter")
    await page.get_by_label("Your ruling").fill("Move in May.")
    await page.get_by_role("button", name="Rule, and write the report").click()
    await expect(page.locator(".report")).to_contain_text("A person ruled: “Move in May.”")
    await expect(page.locator(".badge.completed")).to_be_visible()


async def test_cancel_and_resume(served, page):
    served.behave = lambda body: quick(failure="freeze" if is_report(body) else None)
    await ask(page, served)
    await until(lambda: any(map(is_report, served.bodies)))
    await page.get_by_role("button", name="Cancel").click()
    served.behave = lambda body: quick()
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator(".badge.completed")).to_be_visible()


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


async def test_a_scopes_memories_tree_and_plan(served, page):
    script(
        served,
        questions={"questions": ["Fridays?"]},
        insights={"insights": [{"insight": "Wary.", "evidence": [1]}]},
    )
    await page.goto(f"{served.url}/#/memory/project%20x")
    await expect(page.get_by_text("Nothing is remembered here yet.")).to_be_visible()
    await page.get_by_label("A note or an outcome").fill("No deploys on Fridays.")
    await page.keyboard.press("Enter")
    await expect(page.locator(".memory")).to_have_count(1)
    await page.get_by_role("button", name="Reflect now").click()
    await expect(page.locator("ul.tree ul.tree")).to_have_text("No deploys on Fridays.")
    await page.get_by_label("A goal").fill("Ship it.")
    await page.keyboard.press("Enter")
    await expect(page.locator("ol.tree li")).to_have_count(5)
    await page.get_by_role("button", name="Refine").first.click()
    await expect(page.locator("ol.tree ol.tree li")).to_have_count(2)


async def test_each_side_is_named_without_widening_the_page_and_steps_keep_their_numbers(served, page):
    options = ["Move the billing service to Postgres before the audit in March", "Stay"]
    script(served, brief={"options": options}, speaker="Do this now.\n\n1. Copy it.\n\n2. Switch over.")
    debate = (await served.ask("innerpond/decide")).innerpond["debate_id"]
    await page.goto(f"{served.url}/#/debates/{debate}")
    await expect(page.locator("#T2")).to_contain_text(f"For “{options[0]}”")
    await expect(page.locator(".report ol").last).to_have_attribute("start", "2")
    assert await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
