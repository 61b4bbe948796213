"""Finding one's way back: search, the Back button, and keys that change under an open page."""

from playwright.async_api import expect

from innerpond_serving.store import keys
from tests.harness import QUESTION
from tests.operations.administering import command
from tests.web.steps import ask, enter_key, error_at, go, has_status, press, sign_in


async def ask_directly(served, *questions):
    for question in questions:
        await served.ask("tier/small", [{"role": "user", "content": question}])


async def test_search_ignores_case_in_any_script_and_covers_the_whole_question(served, page):
    await ask_directly(
        served, "Lohnt die Übernahme?", f"Well. {'And so on. ' * 30} Is a zebra faster?", QUESTION
    )
    await page.goto(f"{served.url}/#/history")
    for words, title in (("übernahme", "Lohnt die"), ("ZEBRA", "Well. And so on.")):
        await page.get_by_label("Search the questions").fill(words)
        await page.keyboard.press("Enter")
        await expect(page.locator(".entry")).to_contain_text([title])
        await expect(page.locator(".entry")).to_have_count(1)


async def test_going_back_keeps_the_question_and_the_place_in_the_list(served, page):
    await ask(page, served)
    await has_status(page, "completed")
    await page.go_back()
    await expect(page.get_by_label("Question", exact=True)).to_have_value(QUESTION)

    await ask_directly(served, *(f"Question {number}?" for number in range(30)))
    await go(page, "History")
    await press(page, "Show more")
    wanted = page.locator(".entry", has_text="Question 2?")
    await wanted.click()
    await has_status(page, "completed")
    await page.go_back()
    await expect(wanted).to_be_in_viewport()


async def test_a_revoked_key_brings_the_prompt_and_the_question_is_kept(served, page):
    holder, successor = served.with_key(), served.with_key()
    await sign_in(page, served, holder.secret)
    await page.get_by_label("Question", exact=True).fill(QUESTION)
    served.store.write_now(keys.revoke, holder.key.id)
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_text("The server no longer takes your key.")).to_be_visible()
    await enter_key(page, holder.secret)
    await expect(error_at(page, "Key")).to_contain_text("does not take this key")
    await enter_key(page, f" {successor.secret} ")
    await expect(page.get_by_label("Question", exact=True)).to_have_value(QUESTION)


async def test_debates_from_before_the_first_key_can_still_be_reached(served, page):
    await ask(page, served)
    await has_status(page, "completed")
    holder = served.with_key("acme")
    page.expected.add(401)
    await go(page, "History")
    await go(page, "Memory")
    await go(page, "History")
    await expect(page.get_by_text("This server needs a key.")).to_be_visible()
    await enter_key(page, holder.secret)
    advice = (
        await page.locator(".notice", has_text="before this server had keys").locator("code").text_content()
    )
    assert (await command(*advice.split()[1:], "--config", served.config)).status == 0
    await page.reload()
    await expect(page.locator(".entry")).to_contain_text([QUESTION])
    await expect(page.locator(".notice")).to_have_count(0)
