"""What a user does on the page, and what the simulated models say."""

import base64
import json

from playwright.async_api import expect

from tests.debate.cast import kind_of
from tests.harness import QUESTION, quick

PHONE = {"width": 360, "height": 740}
DESKTOP = {"width": 1280, "height": 800}


def script(served, **lines):
    def speak(body):
        line = lines.get(kind_of(body))
        return quick(text=json.dumps(line) if isinstance(line, dict) else line)

    served.behave = speak


async def ask(page, served, question=QUESTION):
    await page.goto(served.url)
    await expect(page.get_by_label("Question", exact=True)).to_be_focused()
    await page.keyboard.insert_text(question)
    await page.keyboard.press("Control+Enter")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def go(page, name):
    await page.get_by_role("link", name=name, exact=True).click()


async def has_status(page, status):
    await expect(page.locator(f".heading .badge.{status}")).to_be_visible()


async def open_debate(page, served, debate_id, status="completed"):
    await page.goto(f"{served.url}/#/debates/{debate_id}")
    await has_status(page, status)


async def enter_key(page, secret):
    await page.get_by_label("Key", exact=True).fill(secret)
    await page.keyboard.press("Enter")


async def sign_in(page, served, secret, address=""):
    page.expected.add(401)
    await page.goto(f"{served.url}/#/{address}")
    await enter_key(page, secret)
    await expect(page.locator(".key-prompt")).to_have_count(0)


async def drop(page, name, data):
    transfer = await page.evaluate_handle(
        """([name, data]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
            return transfer;
        }""",
        [name, base64.b64encode(data).decode()],
    )
    await page.dispatch_event("form", "drop", {"dataTransfer": transfer})
    await expect(page.locator("form .files")).to_contain_text(name)


def error_at(page, label):
    return page.locator(".field", has=page.get_by_label(label)).get_by_role("alert")


async def fits_the_window(page):
    assert await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
