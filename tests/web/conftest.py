"""The page in a real Chromium. Any error on its console, or request to another host, fails the test."""

import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.operations.conftest import ADMIN_KEY
from tests.operations.test_queue import held  # noqa: F401

expect.set_options(timeout=30_000)
FAILED_REQUEST = re.compile(r"Failed to load resource: (?:.* status of (\d+)|net::)")


@pytest.fixture
async def page(stack):
    """A test lists the HTTP statuses that it provokes in `page.expected`, with 0 for a lost connection."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    errors = []

    def note(message):
        failed = FAILED_REQUEST.match(message.text)
        if message.type == "error" and not (failed and int(failed[1] or 0) in page.expected):
            errors.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(locale="en-US")
        page.expected, page.hosts, hosts = set(), {""}, set()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield page
        await browser.close()
    assert errors == []
    assert hosts <= page.hosts | {stack.url.removeprefix("http://")}


@pytest.fixture
def with_an_administrator(clean_environment, monkeypatch):
    monkeypatch.setenv("INNERPOND_API_KEY", ADMIN_KEY)
