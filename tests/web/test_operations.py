import csv
import re
from decimal import Decimal

import pytest
from playwright.async_api import expect

from innerpond_serving.store.tables import NANO
from tests.operations.administering import administer, holding, works
from tests.operations.conftest import ADMIN_KEY, as_administrator
from tests.operations.test_queue import enqueue
from tests.web.steps import error_at, go, press, sign_in

pytestmark = pytest.mark.usefixtures("with_an_administrator")


async def spend(holder, model):
    reply = await (await holder.post(model=model)).json()
    return Decimal(str(reply["innerpond"]["cost_usd"]))


async def test_an_administrator_makes_limits_rotates_and_revokes_a_key(served, page):
    page.expected.add(400)
    await sign_in(page, served, ADMIN_KEY, "operations/keys")
    await press(page, "Make a key")
    await page.get_by_label("Tenant", exact=True).fill("the shop")
    await page.get_by_label("Dollars a day").fill("$2.50")
    await press(page, "Make the key")
    await expect(error_at(page, "Tenant")).to_contain_text("A tenant is up to 64 letters")
    await page.get_by_label("Tenant", exact=True).fill("shop")
    await press(page, "Make the key")
    secret = await page.get_by_label("Secret", exact=True).input_value()
    await press(page, "Close")
    [key] = (await administer(served, "GET", "/keys"))["data"]
    assert (key["tenant"], key["daily_usd"], await works(served, secret)) == ("shop", 2.5, True)
    await expect(page.locator("tbody tr")).to_contain_text([re.compile(r"shop.*active.*of \$2\.50")])
    assert secret not in await page.content()

    await press(page, f"Edit {key['id']}")
    await page.get_by_label("Expires on").press_sequentially("0315")
    await press(page, "Save")
    await expect(error_at(page, "Expires on")).to_have_text("Give a whole date, or none.")
    await page.get_by_label("Expires on").fill("2099-03-15")
    await page.get_by_label("Debates a minute").fill("6")
    await press(page, "Save")
    await expect(page.locator("tbody tr")).to_contain_text(
        [re.compile(r"2099.*of \$2\.50.*6 debates a minute")]
    )
    await press(page, f"Rotate {key['id']}")
    await page.get_by_label("End the old secret now").check()
    await press(page, "Make a new secret")
    renewed = await page.get_by_label("Secret", exact=True).input_value()
    assert (await works(served, secret), await works(served, renewed)) == (False, True)
    await press(page, "Close")

    await spend(as_administrator(served), "tier/small")
    await go(page, "Tenants")
    await press(page, "Edit: shop")
    await page.get_by_label("Dollars a month").fill("40")
    await press(page, "Save")
    await expect(page.locator("tbody tr")).to_contain_text(["of $40.00"])
    await press(page, "Hand over debates: shop")
    await expect(page.get_by_role("dialog")).to_contain_text("1 debate, 0 memory scopes and 0 files")
    await press(page, "Hand them over")
    await press(page, "Close")
    assert len((await holding(served, renewed).call("GET", "/v1/debates"))[1]["data"]) == 1

    await go(page, "Keys")
    await press(page, f"Revoke {key['id']}")
    await press(page, "Revoke it")
    await expect(page.locator("tbody .badge")).to_have_text("revoked")
    assert not await works(served, renewed)


async def test_an_administrator_drains_and_restores_an_endpoint_and_sees_the_queue(held, served, page):
    await sign_in(page, served, ADMIN_KEY, "operations/endpoints")
    row = page.locator("tbody tr", has=page.locator(".badge.large"))
    await press(page, "Drain large")
    await press(page, "Drain it")
    await expect(row).to_contain_text("drained")
    await spend(as_administrator(served), "tier/large")
    await press(page, "Restore large")
    await expect(row.locator(".badge.good")).to_have_text("ok")
    await spend(as_administrator(served), "tier/large")
    assert [body["model"] for body in served.bodies] == ["medium", "large"]

    await go(page, "Queue")
    await expect(page.get_by_text("No debate is waiting.")).to_be_visible()
    holder = served.with_key("acme")
    for question in ("One?", "Two?"):
        await enqueue(holder, question)
    await expect(page.locator("main")).to_contain_text(
        re.compile(f"2 debates in the queue.*acme{holder.key.id}2")
    )
    await go(page, "Two?")
    await expect(page.get_by_text("It waits in the queue.")).to_be_visible()
    held.release()
    await expect(page.locator(".heading .badge.completed")).to_be_visible()


async def test_spend_is_charted_by_tenant_and_model_and_downloads_as_csv(served, page):
    acme = await spend(served.with_key("acme"), "tier/large")
    beta = await spend(served.with_key("beta"), "tier/medium")
    await sign_in(page, served, ADMIN_KEY, "operations")
    costs = page.locator("table").first.locator("td[data-label=Cost]")
    await expect(costs).to_have_text([f"${acme}", f"${beta}", f"${(acme + beta).normalize()}"])
    await expect(page.locator(".legend li")).to_have_text(["acme", "beta"])
    heights = await page.locator(".column:last-child div").evaluate_all(
        "bars => bars.map((bar) => bar.offsetHeight)"
    )
    assert heights[0] / heights[1] == pytest.approx(float(acme / beta), rel=0.2)
    await page.get_by_label("By", exact=True).select_option("model")
    await expect(page.locator(".legend li")).to_have_text(["large", "medium"])
    async with page.expect_download() as download:
        await press(page, "Download CSV")
    lines = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert [(line["tenant"], line["model"], Decimal(line["cost_usd"])) for line in lines] == [
        ("acme", "large", acme),
        ("beta", "medium", beta),
    ]


async def test_a_tenant_sees_only_its_own_spend_with_its_limits_and_when_they_reset(served, page):
    holder = served.with_key("acme", daily=2 * NANO)
    await administer(served, "PUT", "/tenants/acme", {"monthly_usd": 30})
    own = await spend(holder, "tier/large")
    await spend(served.with_key("beta"), "tier/medium")
    await sign_in(page, served, holder.secret)
    await go(page, "Spend")
    await expect(page.locator(".meter")).to_have_text(
        [f"Today ${own} used of $2.00", f"This month ${own} used of $30.00"]
    )
    await expect(page.get_by_text(re.compile("It resets in .*, on "))).to_have_count(2)
    await expect(page.locator(".legend li")).to_have_text(["large"])
    await expect(page.get_by_role("link", name="Keys")).to_have_count(0)


async def test_draining_the_last_copy_comes_with_a_warning(stack, page):
    urls = [stack.provider_url, stack.provider_url.replace("127.0.0.1", "localhost")]
    await stack.serve({"only": stack.endpoint("large", base_url=urls)})
    await sign_in(page, stack, ADMIN_KEY, "operations/endpoints")
    for copy, warnings in ((1, 0), (2, 1)):
        await press(page, f"Drain only:{copy}")
        await expect(page.get_by_role("dialog")).to_contain_text("It finishes the calls")
        await expect(page.get_by_text("every new debate will be refused")).to_have_count(warnings)
        await press(page, "Drain it")
