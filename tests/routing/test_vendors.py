"""Whole debates and tool exchanges, on mocks that enforce each vendor's rules and keep its bill."""

import asyncio
import copy
import json
import random
from contextlib import aclosing
from decimal import Decimal

import pytest
from aiohttp import web

from benchmarks import virtual
from innerpond.model import Terms
from innerpond.request import Request
from innerpond_router.endpoints.presets import PRESETS
from innerpond_router.providers.http import HttpTransport
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.text import words
from innerpond_serving.config import load_config
from innerpond_serving.wiring import endpoints_of
from tests.harness import ASK, QUESTION
from tests.routing.vendors import MOCKS
from tests.routing.world import DECIDE

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
CLOCK = {
    "type": "function",
    "function": {"name": "clock", "parameters": {"type": "object", "properties": {}}},
}
NAMED = {"type": "function", "function": {"name": "weather"}}
# These cannot be known from the configuration, so their first calls may be refused.
LEARNED = ("azure", "openai-compatible")
LONG_QUESTION = f"{''.join(words(random.Random(0), 3500))}\n\n{QUESTION}"  # any longer is searched


async def serve(stack, provider, model=None, endpoint=None, **settings):
    mock = await MOCKS[provider](**settings).start(stack.exits)
    changes = {"context_window": 100_000} | (endpoint or {})
    await stack.serve(
        {tier: mock.endpoint(model, tier, **changes) for tier in ("medium", "large")},
        defaults={"panel": "decide", "compact": False},
    )
    return mock


def statuses(reply):
    return [call["status"] for call in reply.innerpond["calls"]]


def test_every_preset_has_a_mock():
    assert MOCKS.keys() == PRESETS.keys()


@pytest.mark.parametrize("provider", PRESETS)
async def test_a_debate_keeps_the_vendors_rules_and_matches_its_bill(stack, provider):
    mock = await serve(stack, provider)
    reply = await stack.ask(messages=[{"role": "user", "content": LONG_QUESTION}])
    assert reply.innerpond["degraded"] == []
    assert provider in LEARNED or mock.refusals == []
    assert set(statuses(reply)) - {"rejected"} == {"ok"}
    assert not any(bill.cut or bill.empty for bill in mock.ledger)
    assert reply.innerpond["cost_usd"] == pytest.approx(mock.dollars)

    brief, *_, record = mock.ledger
    assert {brief.ask.effort, record.ask.effort} <= {"none", "minimal", "low"}
    assert sum(bill.ask.effort not in ("none", "minimal", "low") for bill in mock.ledger) <= 1  # the answer


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("openai", "gpt-4.1"),
        ("openai", "gpt-5-mini"),
        ("openai", "gpt-5.5"),
        ("openai", "o3"),
        ("anthropic", "claude-haiku-4-5-20251001"),
        ("anthropic", "claude-opus-5-5"),
    ],
)
async def test_other_known_models_are_never_refused(stack, provider, model):
    mock = await serve(stack, provider, model)
    reply = await stack.ask(messages=[{"role": "user", "content": LONG_QUESTION}])
    await stack.ask("tier/large", reasoning_effort="high", temperature=0.5, tools=[WEATHER])
    assert (mock.refusals, set(statuses(reply))) == ([], {"ok"})


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
async def test_cold_debates_on_models_that_think_unseen(stack, provider):
    """The thinking is longer than any reply's limit, and outlasts any pause that counts as a stall."""
    mock = await MOCKS[provider](thinking_tokens=2500, thinking_s=6.0, reply_s=0.1).start(stack.exits)
    config = load_config(stack.configure({tier: mock.endpoint(tier=tier) for tier in ("medium", "large")}))

    async def cold_debate(number):
        await asyncio.sleep(number * 0.1)
        async with aclosing(HttpTransport()) as transport:
            session = Session(Router(endpoints_of(config, {}), transport), Terms(Decimal(1), 300))
            return await virtual.debate(session, Request(QUESTION), DECIDE)

    transcripts = await asyncio.gather(*map(cold_debate, range(20)))
    receipts = [receipt for transcript in transcripts for receipt in transcript.receipts]
    assert sum(bill.thinking_tokens == 2500 for bill in mock.ledger) == 20
    assert not any(bill.empty or bill.cut or not bill.finished for bill in mock.ledger)
    assert {receipt.status for receipt in receipts} == {"ok"}
    assert not any(receipt.choice == "hedge" for receipt in receipts)
    assert all(transcript.end.answer and not transcript.degraded for transcript in transcripts)


@pytest.mark.parametrize("question", [QUESTION, LONG_QUESTION], ids=["short", "long"])
@pytest.mark.parametrize("panel", ["decide", "pond", "council"])
@pytest.mark.parametrize("model", [None, "gpt-6-luna"], ids=["two models", "one model"])
async def test_input_costs_little_more_than_the_best_possible(stack, model, panel, question):
    mock = await serve(stack, "openai", model, reply_tokens=140)
    await stack.ask(f"innerpond/{panel}", messages=[{"role": "user", "content": question}])
    assert mock.input_dollars / mock.best_input_dollars() <= 1.15


@pytest.mark.parametrize(
    ("provider", "model"),
    [("anthropic", None), ("openrouter", "anthropic/claude-sonnet-5.5"), ("azure", None)],
)
async def test_most_of_a_long_question_is_read_from_the_cache(stack, provider, model):
    mock = await serve(stack, provider, model)
    await stack.ask(messages=[{"role": "user", "content": LONG_QUESTION}])
    cached = sum(bill.cached_tokens for bill in mock.ledger)
    assert cached > 0.6 * sum(bill.input_tokens for bill in mock.ledger)


@pytest.mark.parametrize(("provider", "dear"), [("openai", "priority"), ("anthropic", "us")])
async def test_the_accounts_own_price_tier_does_not_apply(stack, provider, dear):
    mock = await serve(stack, provider, project_tier=dear)
    await stack.ask()
    await stack.ask("tier/large", tools=[WEATHER])
    assert {bill.multiplier for bill in mock.ledger} == {1}


@pytest.mark.parametrize(
    ("provider", "dear", "endpoint"),
    [
        ("openai", "priority", {"extra_body": {"service_tier": "priority"}}),
        ("openai", "priority", {"omit": ["service_tier"]}),
        ("anthropic", "us", {"extra_body": {"inference_geo": "us"}}),
    ],
)
async def test_a_dearer_tier_is_reserved_and_billed(stack, provider, dear, endpoint):
    mock = await serve(stack, provider, endpoint=endpoint, project_tier=dear, reply_tokens=2000)
    reply = await stack.ask("tier/large", options={"max_cost_usd": 0.011}, reasoning_effort="none")
    assert mock.ledger[0].multiplier > 1
    assert reply.innerpond["cost_usd"] == pytest.approx(mock.dollars)
    assert mock.dollars <= 0.011


async def test_a_tier_that_is_billed_despite_the_pin_is_receipted_and_then_reserved(stack):
    mock = await serve(stack, "openai", "gpt-6-luna", project_tier="priority", reply_tokens=2000)
    read = mock.read
    mock.read = lambda path, body, headers: read(path, body | {"service_tier": None}, headers)  # a proxy
    terms = {"options": {"max_cost_usd": 0.008}, "reasoning_effort": "none"}
    first, second = [(await stack.ask("tier/large", **terms)).innerpond for _ in range(2)]
    assert first["cost_usd"] == pytest.approx(mock.ledger[0].dollars)
    assert "past the cap" in " ".join(first["degraded"])
    assert second["cost_usd"] == pytest.approx(mock.ledger[1].dollars)
    assert second["cost_usd"] <= 0.008


async def test_a_refused_pin_is_never_dropped(stack):
    mock = await serve(stack, "azure", "team-quick")
    refusal = {"error": {"message": "Unrecognized request argument supplied: service_tier"}}
    mock.faults += [web.json_response(refusal, status=400) for _ in range(20)]
    response = await stack.post(model="tier/large")
    assert "service_tier" in await response.text()
    assert {body["service_tier"] for body in mock.bodies} == {"default"}


async def exchange(first, second, **fields):
    """A tool is called on one replica, and its result is sent to another, or to the same."""
    tools = [WEATHER, CLOCK]
    called = await first.ask("tier/large", tools=tools, **fields)
    [call] = called.choices[0].message.tool_calls
    assert (called.choices[0].finish_reason, call.function.name) == ("tool_calls", "weather")
    assert "city" in json.loads(call.function.arguments)
    messages = [
        *ASK,
        {"role": "assistant", "content": None, "tool_calls": [call.model_dump()]},
        {"role": "tool", "tool_call_id": call.id, "content": "Sunny."},
    ]
    answered = await second.ask("tier/large", messages=messages, tools=tools)
    assert (answered.choices[0].finish_reason, bool(answered.choices[0].message.content)) == ("stop", True)
    assert called.innerpond["degraded"] == answered.innerpond["degraded"] == []
    return called, answered


@pytest.mark.parametrize("provider", PRESETS)
async def test_a_tool_exchange(stack, provider):
    mock = await MOCKS[provider]().start(stack.exits)
    for model in mock.models:
        await stack.serve({"only": mock.endpoint(model)})
        other = await stack.another_replica()
        for choice in ("auto", "required", NAMED):
            await exchange(stack, stack, tool_choice=choice)
        await exchange(stack, other, parallel_tool_calls=False)
    assert provider in LEARNED or mock.refusals == []


@pytest.mark.parametrize(
    ("provider", "settings", "find"),
    [
        ("anthropic", {"insists_on_thinking": True}, lambda sent: sent["content"][0]["signature"]),
        ("deepseek", {}, lambda sent: sent["reasoning_content"]),
        ("gemini", {}, lambda sent: sent["tool_calls"][0]["extra_content"]["google"]["thought_signature"]),
    ],
)
async def test_what_came_with_a_tool_call_goes_back_but_only_for_its_tenant(stack, provider, settings, find):
    mock = await serve(stack, provider, **settings)
    called, answered = await exchange(stack, stack)
    passed_back = find(mock.bodies[-1]["messages"][-2])
    assert passed_back not in ("", "skip_thought_signature_validator")
    assert passed_back not in called.model_dump_json() + answered.model_dump_json()

    stranger = copy.copy(stack)
    stranger.client = stack.client.with_options(api_key=stack.with_key("stranger").secret)
    [call] = called.choices[0].message.tool_calls
    messages = [
        *ASK,
        {"role": "assistant", "tool_calls": [call.model_dump()]},
        {"role": "tool", "tool_call_id": call.id, "content": "Sunny."},
    ]
    sent_before = len(mock.bodies)
    await stranger.ask("tier/large", messages=messages, tools=[WEATHER, CLOCK])
    assert passed_back not in json.dumps(mock.bodies[sent_before:], ensure_ascii=False)


@pytest.mark.parametrize(
    ("provider", "model", "refusals"), [("openai", "gpt-5.5-pro", 0), ("azure", "big", 1)]
)
async def test_a_model_that_exists_only_on_responses(stack, provider, model, refusals):
    settings = {"deployments": {"big": "gpt-5.5-pro"}} if provider == "azure" else {}
    mock = await MOCKS[provider](**settings).start(stack.exits)
    await stack.serve({"only": mock.endpoint(model)}, defaults={"panel": "decide"})
    replies = [await stack.ask("tier/large"), await stack.ask("tier/large")]
    assert len(mock.refusals) == refusals
    replies.append(await stack.ask())
    assert replies[-1].innerpond["report"]["options"]
    assert sum(reply.innerpond["cost_usd"] for reply in replies) == pytest.approx(mock.dollars)
    assert all(bill.ask.body["store"] is False for bill in mock.ledger)


async def test_geminis_wait_is_in_the_body(stack):
    mock = await MOCKS["gemini"]().start(stack.exits)
    await stack.serve({"only": mock.endpoint()})
    mock.throttle(1.6)
    assert statuses(await stack.ask("tier/large")) == ["rate_limited", "ok"]
    assert mock.times[1] - mock.times[0] >= 1.6


async def test_a_vllm_with_no_tool_parser_says_so(stack):
    await serve(stack, "vllm", parses_tools=False)
    response = await stack.post(model="tier/large", tools=[WEATHER])
    assert "--enable-auto-tool-choice" in await response.text()


@pytest.mark.parametrize("provider", [name for name in PRESETS if name != "openai-compatible"])
async def test_effort_in_each_vendors_terms(stack, provider):
    mock = await MOCKS[provider]().start(stack.exits)
    await stack.serve({"only": mock.endpoint(tier="medium")})
    for effort in ("none", "high"):
        await stack.ask("tier/medium", reasoning_effort=effort)
    off, high = mock.ledger
    assert (off.thinking_tokens <= 30, high.thinking_tokens, high.cut) == (True, 600, False)
    assert mock.refusals == []


async def test_a_tight_cap_gives_up_thinking_before_length(stack):
    mock = await serve(stack, "anthropic")
    reply = await stack.ask("tier/large", options={"max_cost_usd": 0.014})
    [bill] = mock.ledger
    assert (bill.ask.limit, bill.thinking_tokens) == (1024, 0)
    assert "not to think" in reply.innerpond["degraded"][0]


@pytest.mark.parametrize("provider", PRESETS)
async def test_an_answer_is_continued(stack, provider):
    mock = await serve(stack, provider, text=lambda ask: "We should move, because it is cheaper.")
    messages = [*ASK, {"role": "assistant", "content": "We should move, because"}]
    for model in ("tier/large", "innerpond", "innerpond/auto"):
        reply = await stack.ask(model, messages=messages)
        assert reply.choices[0].message.content == " it is cheaper."
    assert len(mock.ledger) == 3
