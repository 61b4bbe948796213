"""The price, deadline and privacy that a request names, over real sockets."""

import asyncio
import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.harness import QUESTION, free_port, innerpond, is_report, quick


@pytest.mark.parametrize("model", ["innerpond", "tier/large"])
async def test_a_cap_too_low_is_told_the_least_that_would_do(stack, model):
    await stack.serve({"l": stack.endpoint("large")})
    refused = await stack.post(model=model, innerpond={"max_cost_usd": 0.0001})
    assert (refused.status, stack.bodies) == (400, [])
    least = float(re.search(r"is (\d\.\d+)", (await refused.json())["error"]["message"])[1])
    assert (await stack.post(model=model, innerpond={"max_cost_usd": least - 0.000002})).status == 400
    reply = await stack.ask(model, options={"max_cost_usd": least})
    assert reply.choices[0].message.content
    assert reply.innerpond["cost_usd"] <= least
    assert model != "innerpond" or reply.innerpond["stop_reason"] == "budget"


async def test_a_cap_of_zero_runs_on_the_free_model(served):
    account = (await served.ask(options={"max_cost_usd": 0})).innerpond
    assert {call["endpoint"] for call in account["calls"]} == {"small"}
    assert (len(account["turns"]), account["cost_usd"]) == (13, 0)
    assert "below large" in " ".join(account["degraded"])


async def test_the_server_bounds_every_request(stack):
    await stack.serve(
        defaults={"max_cost_usd": 0.5}, limits={"max_cost_usd": 2, "deadline_s": 99, "max_rounds": 2}
    )
    plain = (await stack.ask()).innerpond
    greedy = (await stack.ask(options={"max_cost_usd": 50, "deadline_s": 1e9, "max_rounds": 99})).innerpond
    assert [(a["max_cost_usd"], a["deadline_s"], a["rounds"]) for a in (plain, greedy)] == [
        (0.5, 99, 2),
        (2, 99, 2),
    ]
    assert greedy["degraded"] == ["This server allows at most 2 rounds."]


@pytest.mark.parametrize(
    "options",
    [
        {"max_cost_usd": -1},
        {"max_cost_usd": "NaN"},
        {"max_cost_usd": True},
        {"deadline_s": 0},
        {"prefer": "fast"},
        {"privacy": "local"},
    ],
)
async def test_terms_that_cannot_hold_are_refused(served, options):
    response = await served.post(innerpond=options)
    assert (response.status, served.bodies) == (400, [])
    assert next(iter(options)) in (await response.json())["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
async def test_when_every_provider_hangs_the_deadline_gives_an_honest_error(served, stream):
    served.behave = lambda body: quick(failure="stall")
    async with asyncio.timeout(10):
        response = await served.post(stream=stream, innerpond={"deadline_s": 1})
    assert (response.status, (await response.json())["error"]["code"]) == (504, "deadline")


async def test_a_report_that_hangs_half_way_is_returned_as_degraded(stack):
    await stack.serve({"l": stack.endpoint("large")})
    stack.behave = lambda body: quick(failure="freeze" if is_report(body) else None)
    reply = await stack.ask(options={"deadline_s": 2})
    assert reply.choices[0].finish_reason == "length"
    assert "The report was cut short by the deadline." in reply.innerpond["degraded"]


@pytest.mark.parametrize("is_up", [True, False])
async def test_a_private_debate_never_leaves_the_local_endpoints(stack, is_up):
    url = stack.provider_url if is_up else f"http://127.0.0.1:{free_port()}"
    await stack.serve(
        {"ours": stack.endpoint("small", local=True, base_url=url), "theirs": stack.endpoint("large")}
    )
    for model in ("innerpond", "tier/large"):
        response = await stack.post(model=model, innerpond={"privacy": "local"})
        assert response.status == (200 if is_up else 502)
        assert not is_up or (await response.json())["innerpond"]["degraded"] == []
    assert {body["model"] for body in stack.bodies} <= {"small"}


async def test_ask_names_its_terms(served):
    done = await innerpond(
        "ask", QUESTION, "--url", served.url, "--max-cost", 0.01, "--deadline", 30, "--json"
    )
    account = json.loads(done.out)["innerpond"]
    assert (account["max_cost_usd"], account["deadline_s"]) == (0.01, 30)
    assert account["degraded"]


async def test_a_locked_store_does_not_outlast_the_deadline(served, tmp_path):
    with closing(sqlite3.connect(tmp_path / "home" / "debates.db")) as rival:
        rival.execute("BEGIN IMMEDIATE")
        async with asyncio.timeout(8):  # the store itself would wait for 10 s
            response = await served.post(innerpond={"deadline_s": 0.2})
    assert (response.status, served.bodies) == (503, [])
