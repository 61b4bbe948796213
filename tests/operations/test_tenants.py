import asyncio
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from innerpond.events import DebateStarted
from innerpond.model import Terms
from innerpond.request import Request
from innerpond_serving import credentials
from innerpond_serving.errors import RequestError
from innerpond_serving.store import keys, quota, tables, tenant_admin
from innerpond_serving.store.database import Store
from innerpond_serving.store.opening import NewRow, open_debate
from innerpond_serving.store.settings import TenantSettings
from tests.evidence.test_files_api import FACT, asking, by_id, upload
from tests.harness import PRICES, prompt, quick, until
from tests.operations.administering import DIRECT, administer, command, holding, refusal
from tests.operations.conftest import as_administrator


async def upkeep_is_done(stack):
    behind = tables.scopes.select().where(tables.scopes.c.kept < tables.scopes.c.writes)
    await until(lambda: not stack.store.read_now(lambda connection: connection.execute(behind).all()))


async def error_of(response):
    error = (await response.json())["error"]
    return error["code"], error["message"]


async def test_keys_on_two_replicas_share_their_tenants_limits(either_store, stack):
    limit = 0.01
    await stack.serve({"large": stack.endpoint("large")})
    other = await stack.another_replica()
    await administer(stack, "PUT", "/tenants/acme", {"daily_usd": limit})
    holders = [stack.with_key(), other.with_key(), other.with_key(daily=tables.NANO, per_minute=1000)]
    replies = await asyncio.gather(*(holders[n % 3].post(model=DIRECT, max_tokens=60) for n in range(36)))
    totals, (usd_in, usd_out) = stack.provider.totals, PRICES["large"]
    ledger = (totals["prompt_tokens"] * usd_in + totals["completion_tokens"] * usd_out) / 1e6
    assert 0.8 * limit <= ledger <= limit
    assert {reply.status for reply in replies} == {200, 429}

    for holder in holders:  # new keys get no new money
        await administer(stack, "DELETE", f"/keys/{holder.key.id}")
    code, message = await error_of(await stack.with_key().post())
    assert (code, "This tenant has" in message) == ("insufficient_quota", True)
    assert (await stack.with_key("other").post(model=DIRECT)).status == 200
    acme, known_by_its_key = (await administer(stack, "GET", "/tenants"))["data"]
    assert (acme["spent_today_usd"], acme["active_keys"]) == (pytest.approx(ledger), 1)
    assert (known_by_its_key["name"], known_by_its_key["daily_usd"]) == ("other", None)

    await administer(stack, "PUT", "/tenants/paced", {"rpm": 3})
    paced = [stack.with_key("paced"), other.with_key("paced", per_minute=100)]
    replies = await asyncio.gather(*(paced[n % 2].post(model=DIRECT) for n in range(6)))
    assert sorted(reply.status for reply in replies) == [200] * 3 + [429] * 3

    stack.behave = lambda body: quick(failure="stall")
    await administer(stack, "PUT", "/tenants/paced", {"rpm": None, "concurrent": 1})
    await paced[0].background()
    assert await error_of(await paced[1].post()) == (
        "rate_limit_exceeded",
        "This tenant may run 1 debate at once.",
    )


def test_a_debate_gets_the_lesser_limit_and_waits_only_if_that_would_help(tmp_path):
    def start(key_id, usd):
        first = DebateStarted(keys.new_id(), Request("?"), Terms(Decimal(usd), 60), "direct", None, None, "")
        claim = quota.Claim(Decimal(0), Decimal(usd), Decimal(usd))
        key = store.read_now(keys.with_id, key_id)
        opened = store.write_now(
            open_debate, first, NewRow(tenant="a", replica="r", has_text=True), key, claim
        )
        return opened.terms.max_cost_usd

    with Store.open(f"sqlite:///{tmp_path}/store.db") as store:
        store.write_now(tenant_admin.put, "a", TenantSettings(monthly_usd=10))
        store.write_now(keys.create, keys.Key("free", "a"))
        store.write_now(keys.create, keys.Key("tight", "a", daily=2 * tables.NANO))
        assert start("free", 7) == 7
        assert start("tight", 5) == 2
        with pytest.raises(RequestError) as held:
            start("free", 5)
        assert held.value.code == "spend_reserved"
        assert start("free", 1) == 1


async def test_a_tenant_can_force_privacy_and_its_rate_leaves_work_on_memory_alone(stack):
    await stack.serve({"s": stack.endpoint("small", local=True), "l": stack.endpoint("large")})
    holder = stack.with_key()
    await administer(stack, "PUT", "/tenants/acme", {"local": True, "rpm": 1})
    assert (await holder.post(model=DIRECT, innerpond={"privacy": "any"})).status == 200
    await holder.call("POST", "/v1/memories", {"scope": "x", "text": "Lunch is at noon."})
    await upkeep_is_done(stack)
    assert "Lunch" in str(stack.bodies)
    assert {body["model"] for body in stack.bodies} == {"small"}


async def test_a_webhooks_secret_is_shown_once_and_its_url_keeps_its_own(either_store, served, monkeypatch):
    def stored():
        return served.store.read_now(lambda connection: connection.execute(tables.tenants.select()).one())

    host = served.provider_url.split("/")[2]
    url = f"http://me:hush@{host}/hook?token=hush"
    first = await administer(served, "PUT", "/tenants/acme", {"webhook_url": url})
    secret = first.pop("webhook_secret")
    assert secret == credentials.webhook_secret("acme", stored().webhook_salt)
    assert first["webhook_url"] == f"http://***@{host}/hook?***"
    for same in ({}, {"webhook_url": url}, {"webhook_url": first["webhook_url"]}):
        assert await administer(served, "PUT", "/tenants/acme", same) == first
    assert (stored().webhook_url, credentials.webhook_secret("acme", stored().webhook_salt)) == (url, secret)

    moved = await administer(served, "PUT", "/tenants/acme", {"webhook_url": f"{url}2"})
    renewed = await administer(served, "POST", "/tenants/acme/webhook-secret")
    assert len({secret, moved["webhook_secret"], renewed["webhook_secret"]}) == 3
    assert renewed["webhook_secret"] == credentials.webhook_secret("acme", stored().webhook_salt)
    shown = str([await administer(served, "GET", path) for path in ("/tenants", "/changes")])
    assert "hush" not in shown
    assert "whsec" not in shown
    await administer(served, "PUT", "/tenants/acme", {"webhook_url": None})

    monkeypatch.delenv(credentials.KEY_VARIABLE)
    done = await command("tenants", "set", "acme", "--webhook-url", url, "--config", served.config)
    assert (done.status, credentials.WEBHOOK_VARIABLE in done.err) == (2, True)
    assert (stored().webhook_url, stored().webhook_salt) == (None, None)


async def test_a_tenant_adopts_what_was_made_without_a_key(either_store, served):
    async def texts(scope):
        return [row["text"] for row in (await acme.call("GET", f"/v1/memories?scope={scope}"))[1]["data"]]

    nobody, acme = as_administrator(served), holding(served, served.with_key().secret)
    stranger = served.with_key("other")
    file = await upload(nobody)
    for caller, scope, text in ((nobody, "x", "Old."), (nobody, "y", "Alone."), (acme, "x", "New.")):
        await caller.call("POST", "/v1/memories", {"scope": scope, "text": text})
    await upkeep_is_done(served)
    served.behave = lambda body: quick(failure="stall")
    debate = await nobody.background(model=DIRECT, messages=asking(by_id(file.id)))
    status, message = await refusal(served, "POST", "/tenants/acme/adopt")
    assert (status, "under way" in message) == (409, True)
    await nobody.call("POST", f"/v1/debates/{debate}/cancel")
    served.behave = lambda body: quick()

    expected = {"debates": 1, "scopes": 2, "files": 1, "renamed_scopes": {"x": "x-adopted"}}
    for dry_run, status in ((True, 404), (False, 200)):
        moved = await administer(served, "POST", "/tenants/acme/adopt", {"dry_run": dry_run})
        assert moved.items() >= expected.items()
        assert (await acme.call("GET", f"/v1/debates/{debate}"))[0] == status
    assert [await texts(scope) for scope in ("x", "x-adopted", "y")] == [["New."], ["Old."], ["Alone."]]
    assert (await stranger.call("GET", f"/v1/files/{file.id}"))[0] == 404
    assert (await acme.call("POST", f"/v1/debates/{debate}/resume"))[0] == 202
    assert (await acme.settled(debate))["status"] == "completed"
    served.bodies.clear()
    await acme.post(model=DIRECT, messages=asking(by_id(file.id)))
    assert FACT in prompt(served.bodies[0])
    usage = (await as_administrator(served).call("GET", "/v1/usage?group_by=tenant"))[1]["data"]
    assert [row["tenant"] for row in usage] == ["acme"]
    assert (await administer(served, "POST", "/tenants/other/adopt"))["debates"] == 0
    assert (await administer(served, "GET", "/changes"))["data"][0]["action"] == "tenant.adopted"


async def test_debates_are_filtered_and_show_the_callers_rating(either_store, served):
    async def listed(caller, query):
        return [row["id"] for row in (await caller.call("GET", f"/v1/debates?{query}"))[1]["data"]]

    admin, a, colleague, b = as_administrator(served), *map(served.with_key, "aab")
    unowned, done, theirs = [await caller.background(model=DIRECT) for caller in (admin, a, b)]
    for debate in (unowned, done, theirs):
        await admin.settled(debate)
    served.behave = lambda body: quick(failure="stall")
    running = await a.background(model=DIRECT)
    since = served.rows()[0].created_at
    iso = f"{datetime.fromtimestamp(since - 1e-5, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    for caller, query, expected in (
        (admin, "tenant=a", [running, done]),
        (admin, "tenant=", [unowned]),
        (admin, "tenant=a&status=completed", [done]),
        (admin, f"since={since}", [running]),
        (admin, f"since={iso}", [running]),
        (admin, "status=queued", []),
        (b, "status=completed&since=2020-01-01", [theirs]),
        (b, "tenant=a", []),
        (b, "tenant=", []),
    ):
        assert await listed(caller, query) == expected, query
    for name, value in (("status", "done"), ("since", "yesterday"), ("tenant", "%00")):
        status, reply = await admin.call("GET", f"/v1/debates?{name}={value}")
        assert (status, reply["error"]["param"]) == (400, name)

    for caller, feedback in ((a, {"rating": 2}), (a, {"rating": 4}), (admin, {"rating": 1})):
        await caller.call("POST", f"/v1/debates/{done}/feedback", feedback)
    await a.call("POST", f"/v1/debates/{done}/feedback", {"better_than": running})
    assert [(await caller.settled(done))["rating"] for caller in (a, admin, colleague)] == [4, 1, None]
