import re

from playwright.async_api import expect

from innerpond_serving.store.tables import NANO
from tests.evidence import samples, test_long_pdf, test_speakers_tools
from tests.evidence.mcp_server import FACT
from tests.evidence.stage import FEE, PURCHASE
from tests.evidence.stage import QUESTION as ABOUT_THE_LEASE
from tests.harness import QUESTION, prompt
from tests.web.steps import ask, drop, enter_key, error_at, go, has_status, press, sign_in


async def test_panels_defaults_and_a_forecast_show_before_anything_is_spent(stack, page):
    await stack.serve(defaults={"max_cost_usd": 0.5, "deadline_s": 90})
    await page.goto(stack.url)
    await expect(page.locator("form")).to_contain_text("$0.50 if left empty")
    forecast = page.locator(".forecast")
    await expect(forecast).to_contain_text(re.compile(r"Expect about \$0\.0\d+\..*stops at \$0\.50 or 90 s"))
    await page.get_by_text("Panel: pond").click()
    await page.get_by_label("Choosing a database, tool, framework or vendor.").check()
    await page.get_by_label("Price cap").fill("$0,002")
    await expect(forecast).to_contain_text("It will be cut down to fit this price. A cap of about $")
    assert stack.bodies == stack.rows() == []

    await page.get_by_label("Question", exact=True).fill(QUESTION)
    await press(page, "Start the debate")
    await has_status(page, "completed")
    await expect(page.locator(".heading")).to_contain_text(re.compile(r"tech-choice.*used of \$0\.002"))


async def test_errors_are_in_the_users_words_beside_their_fields(stack, page):
    await stack.serve({"only": stack.endpoint("large")})
    page.expected.add(400)
    await page.goto(stack.url)
    await press(page, "Start the debate")
    await expect(error_at(page, "Question")).to_have_text("Write your question first.")
    await page.get_by_label("Question", exact=True).fill(QUESTION)
    for label, typed, words in (
        ("Price cap", "cheap", "Give a price in dollars"),
        ("Price cap", "1,000", "Give a price in dollars"),
        ("Price cap", "0.000001", "No answer fits this price. The least that would do is $0.0"),
        ("Deadline", "0", "more than 0 seconds"),
    ):
        await page.get_by_label(label).fill(typed)
        await press(page, "Start the debate")
        await expect(error_at(page, label)).to_contain_text(words)
        await expect(page.get_by_label(label)).to_be_focused()
        await page.get_by_label(label).fill("")
    await page.get_by_label("Use local models only").check()
    await expect(error_at(page, "Use local models only")).to_contain_text("has no local model")
    await page.get_by_label("Use local models only").uncheck()
    await drop(page, "locked.pdf", samples.pdf(["Secret."], password="x"))
    await expect(error_at(page, "Choose files")).to_contain_text(re.compile("locked.pdf.*password"))
    await press(page, "Remove locked.pdf")
    await expect(page.get_by_role("alert")).to_have_count(0)
    assert stack.bodies == []


async def test_a_double_submit_and_a_retry_after_a_lost_reply_pay_once(served, page):
    await ask(page, served)
    await page.keyboard.press("Control+Enter")
    await has_status(page, "completed")
    assert len(served.rows()) == 1

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    page.expected.add(0)
    await page.route("**/v1/responses", lose_the_reply, times=1)
    await ask(page, served, "Should we hire?")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    await go(page, "History")
    await expect(page.locator(".entry")).to_have_count(2)
    await go(page, "Ask")
    await press(page, "Start the debate")
    await has_status(page, "completed")
    assert [row.title for row in served.rows()] == ["Should we hire?", QUESTION]


async def test_a_dropped_pdf_is_cited_its_source_opens_at_the_quotation_and_a_follow_up_keeps_it(stack, page):
    await stack.serve(defaults={"panel": "decide"})
    stack.behave = test_long_pdf.behave
    await page.goto(stack.url)
    await drop(page, "lease.pdf", test_long_pdf.lease(100))
    await page.get_by_label("Question", exact=True).fill(ABOUT_THE_LEASE)
    await page.get_by_label("Price cap").fill("0.4")
    await press(page, "Start the debate")

    for fact, number in ((FEE, 17), (PURCHASE, 44)):
        await expect(page.locator(".report")).to_contain_text(fact)
        await has_status(page, "completed")
        await page.locator(".report .cite").first.click()
        await expect(page.get_by_role("dialog")).to_contain_text(f"lease.pdf, page {number}")
        await expect(page.locator("dialog mark")).to_contain_text(fact.rstrip("."))
        await expect(page.locator("dialog mark")).to_be_in_viewport()
        await page.keyboard.press("Escape")
        if fact == FEE:
            await page.get_by_label("Ask a follow-up").fill(test_long_pdf.FOLLOW_UP)
            await press(page, "Ask")

    assert any(ABOUT_THE_LEASE in (text := prompt(body)) and PURCHASE[:20] in text for body in stack.bodies)
    await expect(page.locator(".meters")).to_contain_text("used of $0.40")
    await page.get_by_text("Earlier in this conversation (2 messages)").click()
    await expect(page.locator("details .card").first).to_contain_text(FEE)
    await go(page, "← The debate that this follows")
    await expect(page.locator("h1")).to_have_text(ABOUT_THE_LEASE)


async def test_a_chosen_tool_is_called_cited_and_on_the_receipt(stack, page):
    await test_speakers_tools.serve(stack)
    await page.goto(stack.url)
    await page.get_by_label("search ($0.005 a call)").check()
    await page.get_by_label("Question", exact=True).fill(QUESTION)
    await press(page, "Start the debate")
    await has_status(page, "completed")
    row = page.locator(".receipt tr", has=page.locator(".badge.tool"))
    await expect(row).to_contain_text(re.compile(r'lookup.*search.*\{"topic": "bridge"\}.*\$0\.005$'))
    await page.locator(".report .cite").first.click()
    await expect(page.locator("dialog mark")).to_contain_text(FACT.rstrip("."))


async def test_the_next_question_keeps_the_settings_but_not_the_words_or_files(served, page):
    await page.goto(served.url)
    await drop(page, "salaries.txt", b"The salaries are secret.")
    await page.get_by_label("Question", exact=True).fill("Context:\nWho gets a rise?")
    await page.get_by_label("Deadline").fill("90")
    await press(page, "Start the debate")
    await expect(page.locator("h1")).to_have_text("Context: Who gets a rise?")
    await go(page, "Ask")
    await expect(page.get_by_label("Deadline")).to_have_value("90")
    await expect(page.get_by_label("Question", exact=True)).to_have_value("")
    await expect(page.locator(".files li")).to_have_count(0)


async def test_the_forecast_minds_what_is_left_of_a_keys_limit(served, page):
    await sign_in(page, served, served.with_key(daily=NANO // 50).secret)
    await expect(page.locator(".forecast")).to_contain_text(
        re.compile(r"stops at \$0\.02 .*cut down to fit what is left of your spending limit")
    )
    page.expected.add(429)
    await go(page, "Key")
    await enter_key(page, served.with_key(daily=1000).secret)
    await expect(page.get_by_role("alert")).to_contain_text("$0.000001 of its daily limit left")
