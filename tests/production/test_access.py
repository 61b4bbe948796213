import asyncio
import re

import pytest
import sqlalchemy as sa

from innerpond_serving.api.access import ADMIN_PREFIX
from innerpond_serving.api.openapi import describe
from innerpond_serving.store import keys, quota
from innerpond_serving.store.tables import NANO, metadata
from tests.harness import ASK, PRICES, free_port, innerpond, quick, until

OPEN = {"/healthz", "/readyz"}


def routes(app):
    paths = describe(app)["paths"] | {"/openapi.json": ["get"], "/nowhere": ["get"]}
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def everything_stored(store):
    with store.engine.connect() as connection:
        return str([connection.execute(sa.select(table)).all() for table in metadata.sorted_tables])


async def test_every_route_needs_a_live_key_and_hides_other_tenants(served):
    owner, stranger, revoked = served.with_key("a"), served.with_key("b"), served.with_key("a")
    debate = (await owner.settled(await owner.background()))["id"]
    served.store.write_now(keys.revoke, revoked.key.id)
    calls, walked, administrative = len(served.bodies), 0, 0
    for method, route in routes(served.app):
        path = re.sub(r"{\w+}", debate, route)
        for caller in (served, revoked):
            assert (await caller.call(method, path, {}))[0] == (200 if route in OPEN else 401), route
        if route.startswith(ADMIN_PREFIX):
            for name in (owner.key.id, owner.key.tenant):  # not even its own
                assert (await owner.call(method, re.sub(r"{\w+}", name, route), {}))[0] == 403, route
            administrative += 1
        if "{debate_id}" in route:
            body = {"rating": 5} if route.endswith("feedback") else {}
            assert (await stranger.call(method, path, body))[0] == 404, route
            walked += 1
    assert walked == 7
    assert ("POST", "/mcp") in routes(served.app)
    assert administrative >= 10
    assert len(served.bodies) == calls
    assert [(await served.call("GET", path))[0] for path in ("/", "/web/app.js", "/web/x")] == [200, 200, 401]
    previous = {"model": "innerpond", "input": "And?", "previous_response_id": f"resp_{debate}"}
    assert (await stranger.call("POST", "/v1/responses", previous))[0] == 404
    assert (await stranger.call("GET", "/v1/debates"))[1]["data"] == []
    assert (await stranger.call("GET", f"/v1/debates?after={debate}"))[0] == 404
    theirs = await stranger.background()
    assert (await stranger.call("POST", f"/v1/debates/{theirs}/feedback", {"better_than": debate}))[0] == 404
    assert [row["id"] for row in (await served.with_key("a").call("GET", "/v1/debates"))[1]["data"]] == [
        debate
    ]
    assert owner.secret not in everything_stored(served.store)


async def test_a_server_that_is_open_to_all_cannot_be_administered(served):
    assert (await served.call("GET", "/v1/debates"))[0] == 200
    for method, route in routes(served.app):
        if route.startswith(ADMIN_PREFIX):
            assert (await served.call(method, re.sub(r"{\w+}", "a", route), {}))[0] == 401, route


async def test_metrics_take_their_own_token_or_port(stack, monkeypatch):
    monkeypatch.setenv("INNERPOND_METRICS_TOKEN", "scrape")
    await stack.serve(serve={"metrics_port": (port := free_port())})
    token, tenant = {"Authorization": "Bearer scrape"}, stack.with_key()
    assert (await stack.call("GET", "/metrics", headers=token))[0] == 200
    assert (await stack.call("GET", "/v1/debates", headers=token))[0] == 401
    assert (await tenant.call("GET", "/metrics"))[0] == 401
    assert (
        "innerpond_debates_running" in await (await stack.http.get(f"http://127.0.0.1:{port}/metrics")).text()
    )


async def test_keys_from_the_command_line(served):
    flags = ("--config", served.config)
    secret = (await innerpond("keys", "create", "--tenant", "acme", "--daily-usd", 2, *flags)).out.strip()
    header = {"Authorization": f"Bearer {secret}"}
    cost = (await (await served.post(header)).json())["innerpond"]["cost_usd"]
    listed = (await innerpond("keys", "list", *flags)).out
    assert f"${cost:.4f} of $2 today" in listed
    assert secret not in listed
    await innerpond("keys", "revoke", listed.split()[0], *flags)
    assert [(await served.post(given)).status for given in (header, None)] == [401, 401]


async def test_200_requests_on_two_replicas_spend_most_of_a_limit_and_no_more(stack):
    limit = 0.25
    await stack.serve({"large": stack.endpoint("large")})
    first = stack.with_key(daily=int(limit * NANO))
    holders = [first, await first.another_replica()]
    replies = await asyncio.gather(*(holders[n % 2].post() for n in range(200)))
    totals, (usd_in, usd_out) = stack.provider.totals, PRICES["large"]
    ledger = (totals["prompt_tokens"] * usd_in + totals["completion_tokens"] * usd_out) / 1e6
    assert 0.8 * limit <= ledger <= limit
    assert {reply.status for reply in replies} == {200, 429}
    for row in stack.rows():  # deleting debates gives no money back
        assert (await first.call("DELETE", f"/v1/debates/{row.id}"))[0] == 200
    assert stack.store.read_now(quota.spent, first.key.id)[0] / NANO == pytest.approx(ledger)
    refused = await first.post()
    assert ((await refused.json())["error"]["code"], refused.headers["x-should-retry"]) == (
        "insufficient_quota",
        "false",
    )


async def test_limits_on_rate_and_concurrency_hold_across_replicas(served):
    paced = served.with_key(per_minute=3)
    holders = [paced, await paced.another_replica()]
    replies = await asyncio.gather(*(holders[n % 2].post(model="tier/small") for n in range(6)))
    assert sorted(reply.status for reply in replies) == [200] * 3 + [429] * 3
    assert all(15 <= int(reply.headers["Retry-After"]) <= 20 for reply in replies if reply.status == 429)

    served.behave = lambda body: quick(failure="stall")
    single = served.with_key(concurrent=1)
    debate = await single.background()
    assert (await (await single.another_replica()).post()).status == 429
    await single.call("POST", f"/v1/debates/{debate}/cancel")
    await single.background()


async def test_a_key_can_force_privacy_and_each_tenant_has_its_own_salt(stack):
    await stack.serve(
        {"s": stack.endpoint("small", provider="vllm", local=True), "l": stack.endpoint("large")}
    )
    for tenant in "aab":
        await stack.with_key(tenant, is_local=True).post(model="tier/large", innerpond={"privacy": "any"})
    first, second, third = (body["cache_salt"] for body in stack.bodies)
    assert first == second != third
    assert {body["model"] for body in stack.bodies} == {"small"}


async def test_pages_of_other_sites(stack):
    await stack.serve(serve={"cors_origins": ["https://app.example"]})
    for origin, allowed in (("https://app.example", True), ("https://other.example", False)):
        reply = await stack.post({"Origin": origin, "Sec-Fetch-Site": "cross-site"}, model="tier/small")
        assert (reply.status == 200, "Access-Control-Allow-Origin" in reply.headers) == (allowed, allowed)
    assert (await stack.call("GET", "/v1/debates", headers={"Host": "rebound.example"}))[0] == 403


async def test_with_no_text_stored_only_receipts_are(stack):
    await stack.serve(retention={"text": False})
    stack.behave = lambda body: quick() if "response_format" in body else quick(text="Hush hush, a secret.")
    once = {"Idempotency-Key": "secret"}
    reply = await (await stack.post(once, messages=[{"role": "user", "content": "My secret?"}])).json()
    path = f"/v1/debates/{reply['innerpond']['debate_id']}"
    stored = (await stack.call("GET", path))[1]
    assert (stored["calls"], stored["answer"]) == (reply["innerpond"]["calls"], None)
    body = {"model": "innerpond", "messages": ASK}
    for request in (
        ("POST", "/v1/debates", body),
        ("POST", "/v1/chat/completions", body, once),
        ("POST", "/v1/memories", {"scope": "x", "text": "secret"}),
        ("POST", "/v1/chat/completions", body | {"innerpond": {"memory": "x"}}),
        ("POST", f"{path}/resume"),
        ("GET", f"{path}/events"),
        ("POST", f"{path}/feedback", {"rating": 1, "comment": "secret"}),
    ):
        assert (await stack.call(*request))[1]["error"]["code"] == "text_not_stored"
    assert "secret" not in everything_stored(stack.store)


async def test_old_debates_are_deleted(stack):
    await stack.serve(retention={"days": 1})
    old, new = [(await stack.ask()).innerpond["debate_id"] for _ in range(2)]
    with stack.store.engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE debates SET created_at = created_at - 90000 WHERE id = '{old}'")
    await stack.another_replica()
    await until(lambda: [row.id for row in stack.rows()] == [new])
    assert old not in everything_stored(stack.store)


async def test_listing_pages_and_searches(served):
    for question in ("50% of a", "b", "50 c", "d", "e"):
        await served.post(model="tier/small", messages=[{"role": "user", "content": question}])

    async def titles(query):
        page = (await served.call("GET", f"/v1/debates?{query}"))[1]
        return [row["title"] for row in page["data"]], page["has_more"]

    assert await titles("limit=2") == (["e", "d"], True)
    assert await titles(f"limit=3&after={served.rows()[1].id}") == (["50 c", "b", "50% of a"], False)
    assert await titles("query=OF+0%25") == (["50% of a"], False)
    assert (await served.call("GET", "/v1/debates?limit=0"))[0] == 400
