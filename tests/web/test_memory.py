from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from innerpond.memory.records import Memory, TimeSlot
from innerpond_serving.store import memories, scopes
from tests.harness import PRICES
from tests.web.steps import press, script

INSIGHTS = {
    "questions": {"questions": ["Fridays?"]},
    "insights": {"insights": [{"insight": "Wary.", "evidence": [1]}]},
}


def remember(served, name, *new):
    served.store.write_now(
        lambda connection: memories.add(connection, scopes.written_to(connection, "", name, None), new)
    )


def plan_of(steps):
    start = datetime.now(UTC)
    hours = [start + timedelta(hours=number) for number in range(steps + 1)]
    plan = Memory("plan", "Ship it.", id="plan", slot=TimeSlot(start, hours[-1], plan="plan"))
    slots = [TimeSlot(hours[n], hours[n + 1], parent="plan", plan="plan") for n in range(steps)]
    return [plan, *(Memory("plan", f"Step {n}.", slot=slot) for n, slot in enumerate(slots))]


async def test_a_scopes_memories_tree_and_plan(served, page):
    script(served, **INSIGHTS)
    await page.goto(f"{served.url}/#/memory/project%20x")
    await expect(page.get_by_text("No note or outcome is remembered here yet.")).to_be_visible()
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


async def test_scopes_are_listed_and_every_note_and_step_can_be_reached(served, page):
    notes = [Memory("observation", f"Note {number}.", importance=1, created_at=1e9) for number in range(60)]
    remember(served, "a/b ü", *notes, *plan_of(64))
    remember(served, "other", Memory("observation", "Elsewhere."))
    await page.goto(f"{served.url}/#/memory")
    await expect(page.locator(".entry")).to_contain_text(["a/b ü125 memories", "other1 memory"])
    await page.locator(".entry").first.click()
    await expect(page.locator("ol.tree li")).to_have_count(64)
    await expect(page.locator(".memory")).to_have_count(50)
    await press(page, "Show more")
    await expect(page.locator(".memory")).to_have_count(60)
    assert set(await page.locator(".memory > p").all_text_contents()) == {note.text for note in notes}
    await expect(page.get_by_role("button", name="Show more")).to_have_count(0)


async def test_forgetting_says_what_will_go_and_what_went(served, page):
    note = Memory("observation", "No deploys on Fridays.", importance=1)
    derived = [
        Memory("reflection", f"Insight {number}.", evidence=(note.id,), importance=1) for number in range(12)
    ]
    remember(served, "x", note, *derived, Memory("observation", "It stays.", importance=1))
    await page.goto(f"{served.url}/#/memory/x")
    forget = page.locator(".memory", has_text=note.text).get_by_role("button", name="Forget")
    await forget.click()
    await expect(page.locator("dialog li")).to_have_count(13)
    await press(page, "Go back")
    await expect(page.locator(".memory")).to_have_count(14)
    await forget.click()
    await press(page, "Forget 13 memories")
    await expect(page.get_by_text("Forgot 13 memories.")).to_be_visible()
    await expect(page.locator(".memory > p")).to_have_text(["It stays."])
    await press(page, "Forget this scope")
    await press(page, "Forget 1 memory")
    await expect(page.get_by_text("There are no scopes yet.")).to_be_visible()


async def test_reflecting_on_local_memories_stays_local_and_says_what_happened(stack, page):
    await stack.serve({tier: stack.endpoint(tier, local=tier == "small") for tier in PRICES})
    script(stack, **INSIGHTS)
    remember(stack, "x", Memory("observation", "No deploys on Fridays.", is_local=True, importance=1))
    await page.goto(f"{stack.url}/#/memory")
    await page.locator(".entry").click()
    await page.get_by_label("Use local models only").uncheck()
    await press(page, "Reflect now")
    await expect(
        page.get_by_text("It found nothing new to say. Local memories were left out.")
    ).to_be_visible()
    await page.reload()
    await press(page, "Reflect now")
    await expect(page.get_by_text("It drew 1 new insight.")).to_be_visible()
    assert {body["model"] for body in stack.bodies} == {"small"}
