"""Fleets, drains, status and rate limits, on real servers that share a store."""

import asyncio
import json
import random
import time
from contextlib import AsyncExitStack

import pytest
import sqlalchemy as sa
from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks import virtual
from innerpond.validation import ConfigError
from innerpond_router.simulator.provider import SimulatedProvider
from innerpond_serving.config import Config, load_config, resolved
from innerpond_serving.request import digest
from innerpond_serving.store import endpoints, leases, tables
from innerpond_serving.store.database import Store
from tests.harness import ASK, QUESTION, QUICK, free_port, innerpond, quick, until
from tests.operations.conftest import as_administrator
from tests.production.world import FaultyStore, service_on

ROUTE = "/v1/admin/endpoints"


async def serve(stack, endpoints=None, **settings):
    return as_administrator(await stack.serve(endpoints, **settings))


async def status_of(server):
    _, found = await server.call("GET", ROUTE)
    return {each["name"]: each for entry in found["data"] for each in (entry, *entry["copies"])}


async def set_enabled(server, name, is_enabled):
    return await server.call("PATCH", f"{ROUTE}/{name}", {"enabled": is_enabled})


async def ask_tier(server, tier, **options):
    body = {"model": f"tier/{tier}", "messages": ASK, "innerpond": options}
    return await server.call("POST", "/v1/chat/completions", body)


def drained_on(server):
    return [state.endpoint.label for state in server.service.router.states if state.record.is_drained]


async def test_a_drain_reaches_every_replica_lasts_and_is_recorded(stack):
    first = await serve(stack)
    second = await first.another_replica()
    status, changed = await set_enabled(first, "large", False)
    assert (status, changed["enabled"], changed["state"]) == (200, False, "drained")
    await until(lambda: drained_on(second))
    started_later = await first.another_replica()
    for server in (first, second, started_later):
        assert (await ask_tier(server, "large"))[0] == 200
    assert {body["model"] for body in stack.bodies} == {"medium"}

    assert (await set_enabled(second, "large", True))[1]["state"] == "ok"
    await until(lambda: not drained_on(first))
    await ask_tier(first, "large")
    assert stack.bodies[-1]["model"] == "large"
    query = sa.select(tables.changes.c.action, tables.changes.c.subject).order_by(tables.changes.c.id)
    recorded = first.store.read_now(lambda connection: [tuple(row) for row in connection.execute(query)])
    assert recorded == [("endpoint.drained", "large"), ("endpoint.restored", "large")]


async def test_with_nothing_left_a_request_is_refused_before_anything_is_spent(stack):
    server = await serve(stack, {"own": stack.endpoint("small", local=True), "far": stack.endpoint("large")})
    await set_enabled(server, "own", False)
    status, private = await ask_tier(server, "small", privacy="local")
    assert (status, private["error"]["code"]) == (503, "no_endpoint")
    await set_enabled(server, "far", False)
    status, usual = await ask_tier(server, "small")
    assert status == 503
    assert "drained" in usual["error"]["message"]
    assert stack.bodies == server.rows() == []
    assert (await server.call("GET", "/readyz"))[0] == 200  # or nobody could reach it to restore one


async def test_wrong_changes_are_refused_and_a_disabled_endpoint_needs_no_key(stack):
    off = stack.endpoint("large", enabled=False, api_key_env="UNSET_API_KEY")
    server = await serve(stack, {"on": stack.endpoint("small"), "off": off})
    assert (await ask_tier(server, "large"))[0] == 200
    assert stack.bodies[-1]["model"] == "small"
    assert (await status_of(server))["off"]["state"] == "disabled"
    for name, value, status, words in [
        ("onn", False, 404, "Did you mean `on`?"),
        ("on:1", False, 404, "no endpoint"),
        ("on", "no", 400, "`enabled`"),
        ("off", True, 400, "in the configuration"),
    ]:
        got, refusal = await set_enabled(server, name, value)
        assert got == status
        assert words in refusal["error"]["message"]
    assert (await server.with_key().call("GET", ROUTE))[0] == 403


async def test_a_fleets_copies_are_shown_drained_and_restored_one_by_one(stack):
    dead = f"http://127.0.0.1:{free_port()}/v1"
    server = await serve(stack, {"fleet": stack.endpoint("small", base_url=[dead, stack.provider_url])})
    assert (await ask_tier(server, "small"))[0] == 200
    found = await status_of(server)
    assert found["fleet:1"]["last_error"]["message"].startswith("cannot connect")
    assert found["fleet:2"]["last_error"] is None
    assert found["fleet:2"]["latency"]["first_token_s"] is not None

    await set_enabled(server, "fleet", False)
    await set_enabled(server, "fleet:2", True)
    assert drained_on(server) == ["fleet:1"]
    assert (await status_of(server))["fleet"]["state"] == "partial"
    await set_enabled(server, "fleet", True)
    assert drained_on(server) == []


async def test_status_adds_up_the_replicas(stack):
    stack.behave = lambda body: quick(ttft_s=60)
    first = await serve(stack, {"one": stack.endpoint("small", max_concurrency=1)})
    second = await first.another_replica()
    asking = [asyncio.create_task(ask_tier(server, "small")) for server in (first, second, second)]
    async with asyncio.timeout(20):
        while ((found := (await status_of(first))["one"])["in_flight"], found["queued"]) != (2, 1):
            await asyncio.sleep(0.05)
    for task in asking:
        task.cancel()
    await second.stop()
    assert (await first.call("GET", ROUTE))[1]["replicas"] == 1


async def test_an_errors_own_words_are_not_kept_and_its_headers_are_heeded(stack):
    calls = []

    async def refuse(request):
        calls.append(request)
        headers = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "2m0s"}
        return web.json_response({"error": {"message": f"Choked on {QUESTION}"}}, status=500, headers=headers)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", refuse)
    async with TestServer(app) as provider:
        sick = stack.endpoint("small", base_url=str(provider.make_url("/v1")))
        server = await serve(stack, {"sick": sick, "well": stack.endpoint("medium")})
        for _ in range(3):
            assert (await ask_tier(server, "small"))[0] == 200
    assert len(calls) == 1
    found = (await status_of(server))["sick"]
    assert (found["state"], found["last_error"]["message"]) == ("rate_limited", "HTTP 500: server error")


async def test_the_commands_work_through_the_store_and_with_a_url(stack):
    server = await serve(stack)
    assert (await innerpond("endpoints", "drain", "large", "--config", server.config)).status == 0
    await until(lambda: drained_on(server))
    table, stored = await asyncio.gather(
        innerpond("status", "--url", server.url), innerpond("status", "--json", "--config", server.config)
    )
    assert table.out.splitlines()[3].split()[:3] == ["large", "large", "drained"]
    assert json.loads(stored.out) == (await server.call("GET", ROUTE))[1]
    assert (await innerpond("endpoints", "restore", "large", "--url", server.url)).status == 0
    assert drained_on(server) == []


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            "base_url:\n      - http://a/v1\n      - a/v1",
            "line 9: `endpoints.one.base_url.1`: expected a URL",
        ),
        ("base_url: []", "line 7: `endpoints.one.base_url`: expected a URL, or a list"),
        ("base_url: [http://a/v1, http://a/v1/]", "line 7: .* only once"),
        ("base_url: http://a/v1\n    rpm: 0", "line 8: `endpoints.one.rpm`"),
        (
            "base_url: http://a/v1\n    enabled: false",
            r"line \d: `endpoints`: every one has `enabled: false`",
        ),
    ],
)
def test_a_wrong_setting_is_named_with_its_line(tmp_path, lines, words):
    path = tmp_path / "innerpond.yaml"
    start = "endpoints:\n  one:\n    provider: vllm\n    model: m\n    tier: small\n    local: true\n"
    path.write_text(f"{start}    {lines}\n")
    with pytest.raises(ConfigError, match=words):
        load_config(path)


def test_rate_limits_leave_the_digests_of_cached_answers_as_they_were():
    entry = {"provider": "vllm", "model": "m", "tier": "small", "base_url": "http://a/v1"}
    plain = Config(endpoints={"one": entry})
    limited = Config(endpoints={"one": entry | {"rpm": 5, "tpm": 5}, "off": entry | {"enabled": False}})
    assert digest(limited.enabled_endpoints) == digest(plain.endpoints)
    assert "base_url='http://a/v1', api_key_env" in repr(plain.endpoints)


def test_replicas_share_a_limit_by_demand_and_take_over_from_one_that_loses_the_store(tmp_path, monkeypatch):
    entry = {"provider": "vllm", "model": "m", "tier": "small", "base_url": "http://a/v1", "rpm": 600}
    settings = {"endpoints": {"one": entry}, "memory": {"lexical_only": True}}
    config = resolved(Config(**settings), tmp_path)
    sent = []

    async def keep_busy(service, name):
        budget = service.router.states[0].rate
        while True:
            ticket = budget.join("", 100, time.time())
            await budget.wait_turn(ticket, 0)
            await budget.space_out(ticket)
            sent.append((time.time(), name))

    async def rates_after(settling_s):
        await asyncio.sleep(settling_s)
        before = len(sent)
        await asyncio.sleep(5)
        names = [name for _, name in sent[before:]]
        return [names.count("first") / 5, names.count("second") / 5]

    async def main(real):
        monkeypatch.setattr(time, "time", asyncio.get_running_loop().time)
        rng = random.Random(0)
        async with AsyncExitStack() as exits:

            async def start(store):
                provider = SimulatedProvider(lambda body: QUICK)
                return await exits.enter_async_context(service_on(config, store, provider, rng))

            def flood(service, name):
                for _ in range(10):
                    exits.callback(asyncio.create_task(keep_busy(service, name)).cancel)

            first = await start(FaultyStore(real, rng))
            flood(first, "first")
            second = await start(FaultyStore(real, rng))
            assert await rates_after(2) == pytest.approx([9, 0], abs=0.3)
            flood(second, "second")
            assert await rates_after(2) == pytest.approx([4.6, 4.6], abs=0.3)
            first.store.is_dead = True
            assert await rates_after(endpoints.STAKE_S + 1) == pytest.approx([0, 9.2], abs=0.3)
            first.store.is_dead = False
            assert await rates_after(2) == pytest.approx([4.6, 4.6], abs=0.3)

    with Store.open(config.store) as store:
        virtual.run(main(store))
    times = [at for at, _ in sent]
    assert max(sum(start <= at < start + 5 for at in times) for start in times) <= 50


def test_both_stores_keep_drains_reports_and_shares(either_store):
    with Store.open(load_config().store) as store:
        for replica in ("busy", "idle"):
            store.write_now(leases.renew, replica, 60)
        for _ in range(2):
            busy = store.write_now(endpoints.take_shares, "busy", {"one": 5})
            idle = store.write_now(endpoints.take_shares, "idle", {"one": 0})
        assert (busy["one"][0], idle["one"][0]) == pytest.approx((0.98, 0.02))
        assert store.write_now(endpoints.take_shares, "without a lease", {"one": 5}) == {}

        store.write_now(endpoints.publish, "busy", {"one": {}})
        assert store.read_now(endpoints.reports) == [{"one": {}}]
        store.write_now(endpoints.set_enabled, "one", ("one", ""), ["a", "b"], is_enabled=False)
        store.write_now(endpoints.set_enabled, "one:1", ("one", "a"), ["a", "b"], is_enabled=True)
        assert store.read_now(endpoints.drained) == {("one", "b")}
