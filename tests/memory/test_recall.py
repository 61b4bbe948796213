import json
import time
from datetime import UTC, datetime

import numpy as np
import pytest
from aiohttp import web

from innerpond.memory.ranking import IndexedMemory, MemoryIndex, Query, terms_of
from innerpond.memory.records import Memory
from innerpond.model import estimate_tokens
from innerpond_serving.store import memories, quota, scopes
from tests.debate.cast import POINTS, kind_of
from tests.debate.test_draft import REPORT
from tests.harness import innerpond, prompt, quick
from tests.production.test_access import everything_stored
from tests.routing.vendor import Vendor, error

RULE = "Our invoices must never leave the Frankfurt region."
FIRST = [{"role": "user", "content": f"{RULE} Should we adopt a new queue?"}]
LATER = [{"role": "user", "content": "Should we archive invoices in a cheaper region?"}]


def add_chatter(store, tenant, count=1000):
    """Newer than what matters, and more important."""
    notes = [Memory("observation", f"{POINTS[n % 6 + 8]} Item {n}.", importance=9) for n in range(count)]
    scope_id = store.write_now(scopes.written_to, tenant, "x", None)
    store.write_now(memories.add, scope_id, notes)
    store.write_now(memories.flag, memories.column.scope_id == scope_id, is_scored=True, is_reflected=True)


async def heard(stack, caller, **options):
    del stack.bodies[:]
    reply = await (await caller.post(messages=LATER, innerpond=options)).json()
    return reply, [
        prompt(body)
        for body in stack.bodies
        if LATER[0]["content"] in prompt(body) and "You keep" not in prompt(body)
    ]


async def test_a_constraint_reaches_a_later_debate_in_its_scope_and_no_other(keeper, stack):
    await stack.serve(memory={"lexical_only": True, "recall_tokens": 200})
    acme = stack.with_key()
    await acme.post(messages=FIRST, innerpond={"memory": "x"})
    add_chatter(stack.store, "acme")
    await stack.stop()
    acme = await acme.another_replica()
    keeper.lines["report"] = REPORT | {"recommendation": "Stay [M1], whatever [M77] says."}
    reply, prompts = await heard(stack, acme, memory="x")
    assert all(RULE in text for text in prompts)
    assert (
        estimate_tokens(
            prompts[0][prompts[0].index("Quoted from memory") : prompts[0].index("The question:")]
        )
        <= 200
    )
    answer = reply["choices"][0]["message"]["content"]
    assert "Stay [M1], whatever says." in answer
    assert RULE in answer.partition("## From memory")[2]
    for caller, options in ((acme, {"memory": "y"}), (acme, {}), (acme.with_key("other"), {"memory": "x"})):
        assert not any(RULE in text for text in (await heard(stack, caller, **options))[1])
    [found, *_] = await keeper.get(query="Frankfurt", caller=acme)
    assert found["used_at"] > found["created_at"]
    for method, path in (
        ("DELETE", f"/{found['id']}"),
        ("POST", f"/{found['id']}/refine"),
        ("DELETE", "?scope=x"),
    ):
        assert (await acme.with_key("third").call(method, f"/v1/memories{path}"))[0] == 404


async def test_a_roles_own_memory_is_shown_to_it_alone(keeper, served):
    await keeper.post(text=RULE, role="critic")
    reply, prompts = await heard(served, served, memory="x")
    assert {"You are the critic" in text.rpartition("\n\n")[2] for text in prompts if RULE in text} == {True}
    assert RULE not in reply["choices"][0]["message"]["content"]


async def test_upkeep_scores_on_the_small_tier_at_the_keys_expense_and_is_itemised(keeper, stack):
    await stack.serve(
        {tier: stack.endpoint("medium") | {"tier": tier, "model": tier} for tier in ("small", "large")}
    )
    keeper.lines["scores"] = {
        "scores": [{"importance": 9, "subject": "a", "predicate": "b", "object": "c", "keywords": ["k"]}] * 8
    }
    acme = stack.with_key(concurrent=1, per_minute=1)
    account = (await (await acme.post(messages=FIRST, innerpond={"memory": "x"})).json())["innerpond"]
    await keeper.caught_up()
    found = await keeper.get(caller=acme)
    assert {(m["importance"], *m["triple"], *m["keywords"]) for m in found} == {(9, "a", "b", "c", "k")}
    assert {m["text"].partition(" ")[0] for m in found} == {"We", "Decided", "Still", "A", "I"}
    debate = await acme.settled(account["debate_id"])
    assert debate["cost_usd"] == account["cost_usd"]
    assert {call["tier"] for call in debate["memory_upkeep"]["calls"]} == {"small"}
    total = debate["cost_usd"] + debate["memory_upkeep"]["cost_usd"]
    assert stack.store.read_now(quota.spent, acme.key.id)[0] / 1e9 == pytest.approx(total, abs=1e-8)
    assert len(stack.rows()) == 1


async def embedder(stack, size=8, **settings):
    def reply(body):
        rows = [
            {"embedding": [float("region" in text or "地区" in text), *[0.1] * (size - 1)]}
            for text in body["input"]
        ]
        return web.json_response({"data": rows, "usage": {"prompt_tokens": 10}})

    vendor = await Vendor(reply).start(stack.exits)
    return vendor, {
        "embedder": {"base_url": vendor.url, "model": "e", "price": 1} | settings,
        "reflect_at": 3,
    }


async def test_nothing_local_or_derived_from_it_reaches_an_endpoint_that_is_not(keeper, stack):
    vendor, settings = await embedder(stack)
    await stack.serve(
        {"own": stack.endpoint("small", local=True), "hosted": stack.endpoint("large")}, memory=settings
    )

    def echo(text):
        return "Frankfurt matters most." if "Frankfurt" in text else "Regions matter."

    keeper.lines = {
        "questions": {"questions": ["Which region may hold invoices?"]},
        "insights": lambda text: {"insights": [{"insight": echo(text), "evidence": [1]}]},
        "profile": lambda text: {"profile": f"They care. {echo(text)}"},
        "steps": lambda text: {"steps": [{"task": echo(text), "start": n, "duration": 2} for n in range(5)]},
        "reaction": {"react": True},
    }
    await keeper.post("/plan", goal="Archive invoices in some region.")
    first = await (await stack.post(messages=FIRST, innerpond={"memory": "x", "privacy": "local"})).json()
    await keeper.caught_up()
    await keeper.post("/plan", debate_id=first["innerpond"]["debate_id"])
    await stack.post(messages=LATER, innerpond={"memory": "x"})
    await keeper.post("/reflections")
    await keeper.post("/plan", goal="Choose a region for invoices.")
    await keeper.caught_up()
    secret = [memory for memory in await keeper.get() if "Frankfurt" in memory["text"]]
    assert {memory["kind"] for memory in secret} == {"observation", "reflection", "profile", "plan"}
    assert {memory["privacy"] for memory in secret} == {"local"}
    left = str([*vendor.bodies, *(body for body in stack.bodies if body["model"] == "large")])
    assert ("Frankfurt" in left, "cheaper region" in str(vendor.bodies)) == (False, True)


async def test_an_embedder_is_metered_and_another_ones_vectors_are_never_used(keeper, stack):
    await stack.serve(memory=(await embedder(stack))[1])
    await keeper.post(text="发票不能离开这个地区。")
    await keeper.caught_up()
    reply, prompts = await heard(stack, stack, memory="x", max_rounds=0)
    assert "发票" in prompts[0]
    assert [c["cost_usd"] for c in reply["innerpond"]["calls"] if c["endpoint"] == "embedder"] == [1e-5]
    await keeper.caught_up()
    await stack.stop()
    await stack.serve(memory=(await embedder(stack, model="other"))[1])
    assert "发票不能离开这个地区。" not in await keeper.texts(query="region")
    await keeper.post(text="Any write brings the vectors up to date.")
    await keeper.caught_up()
    assert "发票不能离开这个地区。" in await keeper.texts(query="region")


async def test_a_text_that_the_embedder_refuses_holds_up_no_other(keeper, stack):
    await stack.serve()
    for text in ("发票不能离开这个地区。", "Poison."):
        await keeper.post(text=text)
    await keeper.caught_up()
    await stack.stop()
    vendor, settings = await embedder(stack)
    usual = vendor.reply
    vendor.reply = lambda body: error(400) if "Poison." in body["input"] else usual(body)
    await stack.serve(memory=settings)
    await keeper.post(text="Any write brings the vectors up to date.")
    await keeper.caught_up()
    assert "发票不能离开这个地区。" in await keeper.texts(query="region")
    assert "Poison." in await keeper.texts(query="poison")


async def test_with_the_embedder_down_words_still_work_in_chinese(keeper, stack):
    await stack.serve(memory={"embedder": {"base_url": f"{stack.provider_url}/none", "local": True}})
    for text in ("发票数据必须留在法兰克福。", "团队周五不上线。"):
        await keeper.post(text=text)
    reply = await stack.ask(
        "tier/small", [{"role": "user", "content": "发票可以存到美国吗？"}], {"memory": "x"}
    )
    assert [memory["text"] for memory in reply.innerpond["memories"]] == ["发票数据必须留在法兰克福。"]
    assert "by words alone" in reply.innerpond["degraded"][0]


async def test_expired_memories_are_not_found(keeper, served):
    for text, seconds in (("The freeze ends soon.", -1), ("The freeze ends in May.", 999)):
        await keeper.post(
            text=text, expires_at=datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
        )
    assert await keeper.texts() == await keeper.texts(query="freeze") == ["The freeze ends in May."]
    served.store.write_now(memories.purge_expired)
    assert "ends soon" not in everything_stored(served.store)


def test_among_equally_relevant_memories_the_recent_and_the_important_come_first():
    index, terms, now = MemoryIndex(), terms_of(RULE), 1e9
    facts = {"old": (0, 5), "recent": (now, 5), "important": (0, 10)}
    index.put([IndexedMemory(name, terms, None, at, None, weight) for name, (at, weight) in facts.items()])
    index.put([IndexedMemory("unrelated", terms_of(POINTS[1]), np.ones(2, "f4"), now, None, 10)])
    assert index.search(Query("invoices", now), 9) == ["important", "recent", "old"]


async def test_the_commands(stack):
    lines = {
        "questions": {"questions": [RULE]},
        "insights": {"insights": [{"insight": "Stay.", "evidence": [1]}]},
    }
    stack.behave = lambda body: quick(
        text=json.dumps(lines[kind_of(body)]) if kind_of(body) in lines else None
    )
    flags = ("--scope", "x", "--config", stack.configure())
    note = (await innerpond("memory", "add", RULE, *flags)).out.strip()
    asked = await innerpond("ask", LATER[0]["content"], "--memory", *flags[1:])
    assert RULE in asked.out
    assert "scores" in map(kind_of, stack.bodies)
    assert (await innerpond("memory", "search", "Frankfurt", *flags)).out.startswith(note)
    assert f"\n    {note}" in (await innerpond("memory", "reflect", *flags)).out
    assert (await innerpond("memory", "plan", "Ship it.", "--format", "ics", *flags)).out.count(
        "BEGIN:VEVENT\r\n"
    ) == 5
    assert (await innerpond("memory", "forget", *flags)).out.startswith("Forgot")
    assert (await innerpond("memory", "forget", note, *flags[2:])).status == 2


async def test_a_debates_words_are_forgotten_with_it_though_a_follow_up_replays_them(keeper, served):
    asked = [{"role": "user", "content": f"{RULE}\0"}]
    first = await served.ask("tier/small", asked, {"memory": "x"})
    await served.ask(
        "tier/small", [*asked, {"role": "assistant", "content": "Yes."}, *LATER], {"memory": "x"}
    )
    assert sum("Frankfurt" in text for text in await keeper.texts() if text.startswith("We said")) == 1
    await served.call("DELETE", f"/v1/debates/{first.innerpond['debate_id']}")
    assert not any("Frankfurt" in text for text in await keeper.texts())


@pytest.mark.parametrize("key", ["", "its-own"])
async def test_an_embedder_gets_its_own_key_and_nothing_meant_for_openai(keeper, stack, monkeypatch, key):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: secret")
    monkeypatch.setenv("EMBEDDER_KEY", key)
    vendor, settings = await embedder(stack, api_key_env="EMBEDDER_KEY" if key else None)
    await stack.serve(memory=settings)
    await keeper.post(text=RULE)
    await keeper.caught_up()
    [request] = vendor.requests
    assert request.path == "/embeddings"
    assert request.headers.get("Authorization", "") == (f"Bearer {key}" if key else "")
    assert "secret" not in str(request.headers)


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        (lambda: error(500), "server_error", "HTTP 500"),
        (lambda: error(400), "rejected", "HTTP 400"),
        (lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), "server_error", "HTTP 307"),
        (lambda: web.Response(text="<html>"), "server_error", "malformed"),
        (lambda: web.json_response({"data": [{"embedding": "no"}]}), "server_error", "malformed"),
        (lambda: web.json_response({"data": []}), "server_error", "malformed"),
    ],
)
async def test_a_failed_embedding_is_tried_once_and_has_a_receipt(stack, reply, status, cause):
    vendor, settings = await embedder(stack)
    vendor.reply = lambda body: reply()
    await stack.serve(memory=settings)
    stack.store.write_now(scopes.written_to, "", "x", None)
    account = (await stack.ask("tier/small", LATER, {"memory": "x"})).innerpond
    [call] = [call for call in account["calls"] if call["endpoint"] == "embedder"]
    was_refused = status == "rejected"
    assert (call["status"], call["estimated"], call["cost_usd"] == 0) == (
        status,
        not was_refused,
        was_refused,
    )
    assert cause in account["degraded"][0]
    assert [body["input"] for body in vendor.bodies].count([LATER[0]["content"]]) == 1
