"""The ledger of usage equals the receipts, and its reports reach the right people."""

import asyncio
import csv
import io
import json
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from innerpond.transcript import Transcript
from innerpond_serving.api.usage_request import parse_usage_query
from innerpond_serving.cli.main import app
from innerpond_serving.config import load_config
from innerpond_serving.store import debates, exact_usd, tables, usage, usage_report
from innerpond_serving.store.database import Store
from innerpond_serving.store.usage_report import GROUPS, UsageQuery, report
from innerpond_serving.telemetry import metrics
from tests.harness import ASK, QUESTION, quick, until
from tests.operations.conftest import as_administrator

NOVEMBER = datetime(2026, 11, 1, tzinfo=UTC).timestamp()
DAY = 86_400
CALL = usage.CallUsage(
    at=NOVEMBER,
    tenant="acme",
    key_id="k1",
    model="large",
    panel="pond",
    user="",
    prompt_tokens=100,
    completion_tokens=10,
    cost_usd=Decimal("0.25"),
)
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\x1b=1", "'=1", "＝1"]


@pytest.fixture
def store(either_store, stack, monkeypatch):
    monkeypatch.setenv("INNERPOND_CONFIG", str(stack.configure()))
    with Store.open(load_config().store) as store:
        yield store


async def usage_of(caller, query=""):
    async with caller.http.get(f"{caller.url}/v1/usage?{query}", headers=caller.headers) as reply:
        assert reply.status == 200, await reply.text()
        return json.loads(await reply.text(), parse_float=Decimal)["data"]


def figures(receipts):
    return {
        "calls": len(receipts),
        "prompt_tokens": sum(receipt.usage.prompt_tokens for receipt in receipts),
        "completion_tokens": sum(receipt.usage.completion_tokens for receipt in receipts),
        "cost_usd": sum(Fraction(receipt.cost_usd) for receipt in receipts),
    }


def every_receipt(stack):
    rows = stack.store.read_now(lambda connection: connection.execute(tables.debates.select()).all())
    return [(row, receipt) for row in rows for receipt in Transcript(stack.log(row.id)).receipts]


def command(*arguments):
    return CliRunner().invoke(app, ["usage", *arguments], catch_exceptions=False)


async def test_it_equals_the_receipts_and_outlives_their_debates(either_store, stack):
    odd_price = {"input": "0.1234567890123456789012", "output": "0.30000000000000004"}
    endpoints = {tier: stack.endpoint(tier, price=odd_price) for tier in ("small", "medium", "large")}
    admin = as_administrator(await stack.serve(endpoints, cache={"ttl_s": 60}))
    acme, zeta = stack.with_key("acme"), stack.with_key("zeta")
    for caller, model in ((acme, "innerpond"), (zeta, "tier/large"), (admin, "tier/small")):
        assert (await caller.post(model=model)).status == 200
    calls = len(stack.bodies)
    assert (await zeta.post(model="tier/large")).status == 200  # from the cache

    receipts = defaultdict(list)
    for row, receipt in every_receipt(stack):
        receipts[row.tenant, receipt.model].append(receipt)
    expected = [{"tenant": t, "model": m, **figures(receipts[t, m])} for t, m in sorted(receipts)]
    assert sum(line["calls"] for line in expected) == calls == len(stack.bodies)
    assert await usage_of(admin, "group_by=tenant,model") == expected

    assert (await admin.call("DELETE", f"/v1/debates/{stack.rows()[-1].id}"))[0] == 200
    stack.store.write_now(debates.expire, float("inf"))
    assert stack.rows() == []
    assert await usage_of(admin, "group_by=tenant&group_by=model") == expected
    panels = await usage_of(acme, "group_by=key,panel")
    assert [(line["key"], line["panel"]) for line in panels] == [(acme.key.id, "pond")]
    for table in (tables.usage_calls, tables.usage_totals):
        rows = stack.store.read_now(lambda connection, table=table: connection.execute(table.select()).all())
        assert "billing" in QUESTION and "billing" not in str(rows)


async def test_work_on_memory_counts(served):
    acme = served.with_key("acme")
    await acme.post(innerpond={"memory": "team", "max_rounds": 1})
    await until(lambda: any(row.upkeep_for and row.status != "running" for row, _ in every_receipt(served)))
    await until(lambda: not served.service.replica.active)
    upkeep = [receipt for row, receipt in every_receipt(served) if row.upkeep_for]
    assert {"panel": "memory", **figures(upkeep)} in await usage_of(acme, "group_by=panel")


async def test_a_panel_is_named_by_the_configuration_even_where_no_text_is_stored(stack):
    admin = as_administrator(await stack.serve(retention={"text": False}))
    argues = {"mission": "Argue."}
    roles = {"a": argues, "b": argues, "w": {"duty": "report", "mission": "Write."}}
    await admin.post(innerpond={"panel": {"name": "secret-merger", "rounds": 1, "roles": roles}})
    await admin.post(innerpond={"max_rounds": 1})
    await admin.post(model="tier/small")
    assert [line["panel"] for line in await usage_of(admin, "group_by=panel")] == ["direct", "inline", "pond"]


async def test_every_api_keeps_the_user_and_so_does_a_resumed_debate(either_store, stack):
    acme = (await stack.serve()).with_key("acme")
    long = "😀" * 3000
    for user in ("ann", 42, {"id": 1}, "nul\0", long + "a", long + "b"):
        assert (await acme.post(model="tier/small", user=user)).status == 200
    asking = {"model": "tier/small", "input": QUESTION, "user": "bob"}
    assert (await acme.call("POST", "/v1/responses", asking))[0] == 200

    stack.behave = lambda body: quick(ttft_s=60)
    debate_id = await acme.background(model="tier/small", user="cyd")
    await until(lambda: len(stack.bodies) == 8)
    await acme.call("POST", f"/v1/debates/{debate_id}/cancel")
    stack.behave = lambda body: quick()
    assert (await acme.call("POST", f"/v1/debates/{debate_id}/resume"))[0] == 202
    await acme.settled(debate_id)

    calls = {line["user"]: line["calls"] for line in await usage_of(acme, "group_by=user")}
    cut = [user for user in calls if user.startswith("😀")]
    assert [len(user) for user in cut] == [256, 256]
    assert calls == {"": 1, "42": 1, "ann": 1, "bob": 1, "cyd": 2, "nul\ufffd": 1} | dict.fromkeys(cut, 1)


async def test_a_repeat_may_name_another_user(served):
    acme = served.with_key("acme")
    for user in ("ann", "bob"):
        body = {"model": "tier/small", "messages": ASK, "user": user}
        assert (await acme.call("POST", "/v1/chat/completions", body, {"Idempotency-Key": "1"}))[0] == 200
    assert [(line["user"], line["calls"]) for line in await usage_of(acme, "group_by=user")] == [("ann", 1)]


async def test_a_tenant_sees_only_its_own(either_store, stack):
    await stack.serve()
    others = [replace(CALL, tenant=tenant, user="hidden", key_id="hidden") for tenant in ("zeta", "")]
    stack.store.write_now(usage.add, [CALL, *others])
    acme = stack.with_key("acme")
    for groups in ("", *GROUPS, ",".join(GROUPS)):
        for bounds in ("", f"since={NOVEMBER - 1}&until={NOVEMBER + 1}"):
            (line,) = await usage_of(acme, f"group_by={groups}&{bounds}&tenant=zeta")
            assert line["calls"] == 1 and "hidden" not in line.values()
    assert (await usage_of(as_administrator(stack)))[0]["calls"] == 3
    assert await usage_of(stack.with_key("new")) == [figures([])]
    assert (await stack.call("GET", "/v1/usage"))[0] == 401


def test_any_bounds_and_groups_give_the_exact_sums(store):
    rng = random.Random(0)

    def some_time():
        return NOVEMBER + rng.randrange(-35, 65) * DAY + rng.choice([0, 0, -0.25, 0.25, rng.randrange(DAY)])

    entries = [
        replace(
            CALL,
            at=some_time(),
            cost_usd=Decimal(rng.randrange(10**28)).scaleb(-rng.choice([18, 30, 60])),
            **{name: rng.choice("ab") for name in ("tenant", "key_id", "model", "panel", "user")},
        )
        for _ in range(400)
    ]
    store.write_now(usage.add, entries[:200])
    store.write_now(usage.add, entries[200:])
    for _ in range(100):
        since, end = sorted([some_time(), some_time()])
        groups = rng.sample(GROUPS, rng.randint(1, 4))
        expected = defaultdict(list)
        for entry in entries:
            day = datetime.fromtimestamp(entry.at, UTC).date().isoformat()
            values = (entry.tenant, entry.key_id, entry.model, entry.panel, entry.user, day, day[:7])
            if since <= entry.at < end:
                expected[tuple(values[GROUPS.index(group)] for group in groups)].append(entry.cost_usd)
        local_time = datetime.fromtimestamp(end + 2 * 3600, UTC).replace(tzinfo=None)
        question = parse_usage_query(str(since), f"{local_time.isoformat()}+02:00", groups, None)
        assert [tuple(line.values()) for line in store.read_now(report, question)] == [
            (*key, len(costs), 100 * len(costs), 10 * len(costs), sum(map(Fraction, costs)))
            for key, costs in sorted(expected.items())
        ]


@given(st.decimals(min_value=0, max_value=10**12, places=70))
def test_money_loses_no_digit(usd):
    assert sum(Fraction(exact_usd.value(*part)) for part in exact_usd.split(usd)) == usd


def test_writers_and_a_hand_over_neither_deadlock_nor_lose_a_call(store):
    entries = [replace(CALL, tenant=tenant, user=str(n)) for tenant in ("", "acme") for n in range(10)]

    def work(number):
        if number % 8 == 7:
            return store.write_now(usage.hand_over, "acme")
        store.write_now(usage.add, random.Random(number).sample(entries, len(entries)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    store.write_now(usage.hand_over, "acme")
    for groups in (["tenant"], ["tenant,user"], ["tenant,user,day"]):
        for end in ("", str(NOVEMBER + 1)):
            lines = store.read_now(report, parse_usage_query("", end, groups, None))
            assert {line["tenant"] for line in lines} == {"acme"}
            assert sum(line["calls"] for line in lines) == 35 * len(entries)


async def test_bad_questions_are_refused_with_their_cause(served, monkeypatch):
    admin = as_administrator(served)
    served.store.write_now(usage.add, [CALL, replace(CALL, user="ann")])
    monkeypatch.setattr(usage_report, "MOST_ROWS", 1)
    causes = {
        "since=yesterday": "is not a date",
        "since=2026-02-30": "is not a date",
        "since=20261101": "is not a date",
        "since=2026-11-01%2B02:00": "is not a date",
        "until=2026-11-01T00:00:00+02:00": "%2B",
        "until=1793491200000": "milliseconds",
        "since=2026-11-02&until=2026-11-01": "before",
        "group_by=tenat": "tenant",
        "format=xml": "csv",
        "group_by=user": "fewer groups",
    }
    for query, cause in causes.items():
        status, body = await admin.call("GET", f"/v1/usage?{query}")
        assert (status, cause in body["error"]["message"]) == (400, True), body
    assert (await usage_of(admin, "since=0001-01-01&until=9999-12-31"))[0]["calls"] == 2


async def test_a_users_text_stays_text_in_a_spreadsheet(served):
    plain = ['a,"b"\nc', "x;=1", "Zoë"]
    tiny = replace(CALL, cost_usd=Decimal("1e-21"))
    served.store.write_now(usage.add, [replace(tiny, user=user) for user in FORMULAS + plain])
    _, text = await as_administrator(served).call("GET", "/v1/usage?group_by=user&format=csv")
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert header == ["user", "calls", "prompt_tokens", "completion_tokens", "cost_usd"]
    assert {row[0] for row in rows} == {*plain, *(f"'{user}" for user in FORMULAS)}
    assert {tuple(row[1:]) for row in rows} == {("1", "100", "10", "0.000000000000000000001")}
    assert '"x;=1"' in text


async def test_the_command_gives_one_report_from_the_store_and_from_a_server(served, monkeypatch):
    monkeypatch.setenv("INNERPOND_CONFIG", str(served.config))
    this_month = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    last_month = this_month - timedelta(seconds=1)
    odd = replace(CALL, user="[red]\x1b[2J\n", cost_usd=Decimal("1234.00000000000000000001"))
    entries = [replace(odd, at=last_month.timestamp()), replace(CALL, at=this_month.timestamp())]
    served.store.write_now(usage.add, entries)

    printed = {}
    for form in ("table", "csv", "json"):
        asking = ("--group-by", "tenant,user", "--format", form)
        printed[form] = command(*asking, "--month", "last").stdout
        remote = await asyncio.to_thread(
            command, *asking, "--month", f"{last_month:%Y-%m}", "--url", served.url
        )
        assert remote.stdout == printed[form] and "\x1b" not in remote.stdout
    assert [line.split() for line in printed["table"].splitlines()[1:]] == [
        ["acme", repr(odd.user), "1", "100", "10", "1,234.000000"],
        ["total", "1", "100", "10", "1,234.000000"],
    ]
    assert json.loads(printed["json"], parse_float=Decimal)["data"][0]["cost_usd"] == odd.cost_usd
    assert str(odd.cost_usd) in printed["csv"]
    assert "0.250000" in command("--month", "this").stdout
    assert "like 2026-11" in command("--month", "November").stderr
    assert "not both" in command("--month", "last", "--since", "0").stderr


async def test_the_metrics_name_only_so_many_tenants(served, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_TENANTS", 2)
    for caller in (as_administrator(served), *map(served.with_key, ("acme", "late", "later"))):
        await caller.post(model="tier/large")
    families = served.app.state.gateway.metrics.tenant_cost.collect()
    spent = {s.labels["tenant"]: s.value for s in families[0].samples if s.name.endswith("_total")}
    lines = served.store.read_now(report, UsageQuery(("tenant",)))
    nobody, acme, late, later = (float(line["cost_usd"]) for line in lines)
    assert spent == pytest.approx({"(none)": nobody, "acme": acme, "other": late + later}) and acme > 0
