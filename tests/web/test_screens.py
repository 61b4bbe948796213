"""Every screen, empty and full, light and dark, wide and narrow: it fits, and axe finds nothing serious.

With INNERPOND_TEST_SCREENSHOTS set to a folder, a picture of each is saved there.
"""

import json
import os
import re
import time
from pathlib import Path

import pytest
from playwright.async_api import expect

from innerpond.memory.records import Memory
from innerpond_serving.store import usage
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.tables import NANO
from tests.debate.cast import POINTS, kind_of
from tests.evidence import samples
from tests.evidence.stage import FEE, OPTIONS, QUESTION, label_of, pages, role_in
from tests.harness import is_report, prompt, quick
from tests.operations.administering import administer
from tests.operations.conftest import ADMIN_KEY, as_administrator
from tests.operations.test_queue import enqueue
from tests.review.panel import DIFF, QUERY, found
from tests.web.steps import (
    DESKTOP,
    PHONE,
    drop,
    enter_key,
    fits_the_window,
    has_status,
    open_debate,
    press,
    sign_in,
)
from tests.web.test_following import ESCALATING
from tests.web.test_memory import plan_of, remember

AXE = Path(__file__).parents[1] / "clients/node_modules/axe-core/axe.min.js"
PICTURES = os.environ.get("INNERPOND_TEST_SCREENSHOTS")
VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => [id, nodes.map(({ html, failureSummary }) => `${html} ${failureSummary}`)])"""
ANSWER = """\
**Renew the lease, and ask for the right to sublet.** Leaving is dear, as the lease says: "{fee}" [{label}]

## What to do

1. Ask for consent to sublet *this week*.
2. Price the freehold at `area*rate`, before the option lapses [T3].

| Course | Cash this year | Risk |
|---|---|---|
| Renew | Rent only | Empty space |
| Buy | The deposit | Flooding |
"""
RECORD = {
    "verdicts": ["Chosen: it keeps cash free [T2].", "Not now: the site floods [T3]."],
    "disagreements": [{"point": "Whether a subtenant can be found [T3].", "suggestion": "Ask two agents."}],
    "would_change": ["A rise in rent of more than a tenth."],
}
pytestmark = [
    pytest.mark.skipif(not AXE.exists(), reason="see .ci/run"),
    pytest.mark.usefixtures("with_an_administrator"),
]


async def check(page, name, ready):
    """CI takes two of the four forms, which between them have both widths and both colour schemes."""
    await expect(page.get_by_text(ready).filter(visible=True).first).to_be_visible()
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text(encoding="utf-8"))
    forms = [(PHONE, "dark"), (DESKTOP, "light")]
    if PICTURES:
        forms = [(PHONE, "light"), (DESKTOP, "dark"), *forms]
    for size, scheme in forms:
        await page.set_viewport_size(size)
        await page.emulate_media(color_scheme=scheme)
        if PICTURES:
            is_modal = await page.get_by_role("dialog").count()
            await page.screenshot(
                path=f"{PICTURES}/{name}-{size['width']}-{scheme}.png", full_page=not is_modal
            )
        await fits_the_window(page)
        assert await page.evaluate(VIOLATIONS) == [], (name, size, scheme)


async def visit(page, served, state, screens):
    for address, ready in screens.items():
        await page.goto(f"{served.url}/#/{address}")
        await check(page, f"{state}-{address.replace('/', '-') or 'ask'}", ready)


def speak(body):
    lines = {
        "brief": json.dumps({"options": OPTIONS, "missing_facts": ["Next year's rent"]}),
        "record": json.dumps(RECORD),
        "verdict": json.dumps({"agreed": False, "disputes": RECORD["disagreements"]}),
    }
    if role_in(body) == "writer":
        return quick(text=ANSWER.format(fee=FEE, label=label_of(FEE, re.sub(r"\n  ", " ", prompt(body)))))
    text = lines.get(role_in(body))
    if text is None and not body.get("response_format"):
        text = " ".join(POINTS[(len(prompt(body)) + step * 5) % len(POINTS)] for step in range(3))
    return quick(text=text)


async def test_the_empty_screens(served, page):
    page.expected |= {401, 404}
    await page.goto(served.url)
    await check(page, "empty-key-prompt", "This server needs a key.")
    await enter_key(page, ADMIN_KEY)
    await check(page, "empty-ask", "Expect about")
    screens = {
        "history": "There are no debates",
        "memory": "There are no scopes",
        "memory/new": "There is no plan.",
        "operations": "No call was made",
        "operations/endpoints": "As reported by",
        "operations/queue": "No debate is waiting.",
        "operations/keys": "There are no keys",
        "operations/tenants": "A tenant begins",
        "debates/gone": "There is no debate",
        "key": "You are using",
    }
    await visit(page, served, "empty", screens)
    await enter_key(page, served.with_key().secret)
    await expect(page.get_by_text("Put it to the panel")).to_be_visible()
    await visit(page, served, "empty-tenant", {"operations": "No call was made"})


async def test_the_screens_of_a_debate(stack, page):
    await stack.serve(defaults={"panel": "decide"})
    admin = as_administrator(stack)
    stack.behave = speak
    await sign_in(page, stack, ADMIN_KEY)
    await drop(page, "lease.pdf", samples.pdf([page.text for page in pages(3, {2: FEE})]))
    await page.get_by_label("Question", exact=True).fill(QUESTION)
    await page.get_by_label("Deadline").fill("soon")
    await page.get_by_text("Panel: decide").click()
    await check(page, "full-ask", "Give a number of seconds")
    await page.get_by_label("Deadline").fill("90")
    await press(page, "Start the debate")
    await check(page, "full-answer", "Ask two agents.")
    await page.locator(".report .cite").first.click()
    await check(page, "full-source", "lease.pdf, page 2")
    await press(page, "Close")
    await page.locator(".turns > summary").click()
    await check(page, "full-turns", "A draft of the answer")

    finding = found("shop/cart.py:11", issue="It builds SQL from `ids`.", quote=QUERY, fix="Bind the ids.")
    stack.behave = lambda body: quick(text=json.dumps({"findings": [finding]}))
    review = await admin.ask("innerpond/code-review", [{"role": "user", "content": DIFF}])
    await open_debate(page, stack, review.innerpond["debate_id"])
    await check(page, "full-review", "return sum(rows)")

    stack.behave = lambda body: quick(failure="filtered" if is_report(body) else None, tokens=15)
    await open_debate(page, stack, await admin.background(innerpond=ESCALATING), "waiting")
    await check(page, "full-waiting", "The panel needs your ruling")
    await press(page, "Keep both positions")
    await check(page, "full-failed", "The debate failed")
    stack.behave = lambda body: quick(tokens_per_s=1) if kind_of(body) == "speaker" else speak(body)
    await open_debate(page, stack, await admin.background(), "running")
    await check(page, "full-running", "Under way.")
    await has_status(page, "running")
    await visit(page, stack, "full", {"history": QUESTION})


async def test_the_screens_of_memory_and_operations(held, served, page):
    note = Memory("observation", "No deploys on Fridays, since the outage in May.", importance=7)
    insight = Memory("reflection", "The team is wary of weekend work.", evidence=(note.id,), importance=5)
    remember(served, "billing", note, insight, *plan_of(3))
    holders = [
        served.with_key("search", label="The search API", daily=NANO // 20, per_minute=30),
        served.with_key("support-desk", monthly=50 * NANO, expires_at=time.time() + 1e6),
    ]
    await administer(served, "PUT", "/tenants/search", {"monthly_usd": 20, "concurrent": 4})
    for step, holder in enumerate(holders, 2):
        debate_id = (await holder.settled(await holder.background()))["id"]
        days = [day for day in range(1, 29) for _ in range(day % 4) if day % step]
        earlier = [
            TimedEvent(time.time() - day * 86_400, event) for day in days for event in served.log(debate_id)
        ]
        served.store.write_now(usage.record, [(debate_id, earlier)])
        await enqueue(holder, "Should we retire the old index?")
    await administer(served, "PATCH", "/endpoints/medium", {"enabled": False})

    await sign_in(page, served, ADMIN_KEY)
    await visit(page, served, "full", {"memory": "billing", "memory/billing": "Step 2."})
    await page.locator(".memory", has_text=note.text).get_by_role("button").click()
    await check(page, "full-forgetting", "Forget 2 memories?")
    screens = {
        "operations": "Day by day",
        "operations/endpoints": "drained",
        "operations/queue": "Most recently queued",
        "operations/tenants": "4 debates at once",
        "operations/keys": "The search API",
    }
    await visit(page, served, "full", screens)
    await press(page, "Make a key")
    await page.get_by_label("Tenant", exact=True).fill("shop")
    await check(page, "full-new-key", "Dollars a day")
    await press(page, "Make the key")
    await check(page, "full-secret", "Copy it now.")
    await page.goto(f"{served.url}/#/key")
    await enter_key(page, holders[0].secret)
    await expect(page.get_by_text("Put it to the panel")).to_be_visible()
    await visit(page, served, "full-tenant", {"operations": "Day by day"})
