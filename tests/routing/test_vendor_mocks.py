"""The vendors' own SDKs accept the mocks, and the mocks cache and bill by the documented rules."""

import asyncio
import json
from contextlib import AsyncExitStack

import anthropic
import openai
import pytest

from innerpond_router.endpoints.presets import PRESETS
from tests.harness import ASK
from tests.routing.vendors import MOCKS

LONG = "pond " * 2000
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CONTROL = {"cache_control": {"type": "ephemeral"}}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


@pytest.fixture
async def start():
    async with AsyncExitStack() as exits:

        async def start(preset, **settings):
            mock = await MOCKS[preset](**settings).start(exits)
            if preset == "anthropic":
                client = anthropic.AsyncAnthropic(base_url=mock.url, api_key="k", max_retries=0)
            else:
                client = openai.AsyncOpenAI(base_url=mock.base_url, api_key="k", max_retries=0)
            return mock, await exits.enter_async_context(client)

        yield start


def user(*texts, marks=(), mark=BREAKPOINT, kind="text"):
    parts = [{"type": kind, "text": text} | (mark if at in marks else {}) for at, text in enumerate(texts)]
    return [{"role": "user", "content": parts}]


def test_every_preset_has_a_mock():
    assert MOCKS.keys() == PRESETS.keys()


@pytest.mark.parametrize("preset", sorted(MOCKS.keys() - {"anthropic"}))
async def test_the_sdk_reads_a_chat_stream_and_a_tool_exchange(start, preset):
    mock, client = await start(preset)
    create, model = client.chat.completions.create, mock.models[0]
    stream = await create(model=model, messages=ASK, stream=True, stream_options={"include_usage": True})
    chunks = [chunk async for chunk in stream]
    assert "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices if c.delta).endswith(".")
    assert chunks[-1].usage.total_tokens == mock.ledger[0].input_tokens + mock.ledger[0].output_tokens

    fields = {
        "model": model,
        "tools": [{"type": "function", "function": {"name": "sky", "parameters": CITY}}],
    }
    fields |= {"reasoning_effort": "none"} if preset in ("openai", "azure") else {}
    called = (await create(messages=ASK, **fields)).choices[0].message.to_dict()
    (call,) = called["tool_calls"]
    assert "city" in json.loads(call["function"]["arguments"])
    result = {"role": "tool", "tool_call_id": call["id"], "content": "rain"}
    assert "rain" in (await create(messages=[*ASK, called, result], **fields)).choices[0].message.content

    if preset in ("deepseek", "gemini"):
        bare = {
            "role": "assistant",
            "tool_calls": [{name: call[name] for name in ("id", "type", "function")}],
        }
        with pytest.raises(openai.BadRequestError):
            await create(messages=[*ASK, bare, result], **fields)
        assert "reasoning_content" in mock.refusals[0] or "thought_signature" in mock.refusals[0]


async def test_the_sdk_reads_a_tool_exchange_on_responses(start):
    _, client = await start("openai")
    fields = {"model": "gpt-6.2-sol", "tools": [{"type": "function", "name": "sky", "parameters": CITY}]}
    async with client.responses.stream(input=ASK, **fields) as stream:
        thought, call = (await stream.get_final_response()).output
    assert thought.type == "reasoning"
    called = {"type": "function_call", "call_id": call.call_id, "name": "sky", "arguments": call.arguments}
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "rain"}
    async with client.responses.stream(input=[*ASK, called, result], **fields) as stream:
        assert "rain" in (await stream.get_final_response()).output_text
    with pytest.raises(openai.NotFoundError, match="only supported in v1/responses"):
        await client.chat.completions.create(model="gpt-5.5-pro", messages=ASK)


async def test_the_sdk_reads_a_tool_exchange_on_messages(start):
    _, client = await start("anthropic", insists_on_thinking=True)
    fields = {
        "model": "claude-sonnet-5-5",
        "max_tokens": 900,
        "tools": [{"name": "sky", "input_schema": CITY}],
    }

    async def say(*messages, **more):
        async with client.messages.stream(messages=[*ASK, *messages], **fields, **more) as stream:
            return [block.to_dict(exclude_none=True) for block in (await stream.get_final_message()).content]

    thought, call = await say()
    assert thought["thinking"] == "" and "city" in call["input"]
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "rain"}],
    }
    assert "rain" in (await say({"role": "assistant", "content": [thought, call]}, result))[-1]["text"]
    with pytest.raises(anthropic.BadRequestError, match="Expected `thinking`"):
        await say({"role": "assistant", "content": [call]}, result)
    with pytest.raises(anthropic.BadRequestError, match="different conversation"):
        await say({"role": "assistant", "content": [thought, call]}, result, system="Be brief.")


async def test_thinking_starves_a_reply_until_it_is_turned_off(start):
    mock, client = await start("anthropic")
    fields = {"model": "claude-sonnet-5-5", "max_tokens": 200, "messages": ASK}
    assert (await client.messages.create(**fields)).stop_reason == "max_tokens"
    with pytest.raises(anthropic.BadRequestError, match="between_tools"):
        await client.messages.create(thinking={"type": "disabled"}, **fields)
    await client.messages.create(thinking={"type": "between_tools"}, **fields)
    assert [(bill.empty, bill.thinking_tokens) for bill in mock.ledger] == [(True, 200), (False, 0)]


async def test_an_unpinned_tier_follows_the_project(start):
    mock, client = await start("openai", project_tier="priority")
    for pin, used in (({}, "priority"), ({"service_tier": "default"}, "default")):
        assert (await client.responses.create(model="gpt-6-luna", input=ASK, **pin)).service_tier == used
    assert mock.ledger[0].dollars == pytest.approx(2 * mock.ledger[1].dollars)


@pytest.mark.parametrize("kind", ["text", "input_text"], ids=["chat", "responses"])
async def test_openai_reads_only_at_the_breakpoints_of_the_new_request(start, kind):
    mock, client = await start("openai")

    async def send(*texts, marks=(), **fields):
        messages = user(*texts, marks=marks, kind=kind)
        if kind == "text":
            await client.chat.completions.create(model="gpt-6-luna", messages=messages, **fields)
        else:
            await client.responses.create(model="gpt-6-luna", input=messages, **fields)
        return mock.ledger[-1].cached_tokens // 1000, mock.ledger[-1].written_tokens // 1000

    assert await send(LONG, "a") == await send(LONG, "b") == (0, 2)
    assert await send(LONG, "c", **EXPLICIT) == (0, 0)
    assert await send(LONG, "d", marks=[0], **EXPLICIT) == (0, 2)
    assert await send(LONG, LONG, "e", marks=[0, 1], **EXPLICIT) == (2, 2)
    assert await send(LONG, "f", marks=[1], **EXPLICIT) == (0, 2)
    assert await send(LONG, "g", marks=[0], prompt_cache_key="other", **EXPLICIT) == (0, 2)
    await send("short", marks=[0])
    assert mock.ledger[-1].written_tokens == 0


async def test_the_best_cost_is_that_of_perfect_breakpoints(start):
    mock, client = await start("openai", ttft_s=0.3)

    def send(question, marks):
        messages = user(LONG, question, marks=marks)
        return client.chat.completions.create(model="gpt-6-luna", messages=messages, **EXPLICIT)

    await asyncio.gather(send("a", [0]), send("b", []))
    await send("c", [0])
    assert mock.input_dollars == pytest.approx(mock.best_input_dollars(), rel=0.002)
    await send("d", [])
    assert mock.input_dollars > 1.3 * mock.best_input_dollars()


@pytest.mark.parametrize("preset", ["anthropic", "openrouter"])
async def test_claude_looks_back_twenty_blocks_for_a_write_whose_reply_has_begun(start, preset):
    mock, client = await start(preset, ttft_s=0.3)
    create = client.messages.create if preset == "anthropic" else client.chat.completions.create

    def send(*texts, marks=()):
        return create(model=mock.models[1], max_tokens=900, messages=user(*texts, marks=marks, mark=CONTROL))

    await asyncio.gather(send(LONG, "a", marks=[0]), send(LONG, "b", marks=[0]))
    mock.ttft_s = 0
    await send(LONG, "c")
    await send(LONG, *"d" * 19, marks=[19])
    await send(LONG, *"e" * 20, marks=[20])
    assert [bill.cached_tokens > 0 for bill in mock.ledger] == [False, False, False, True, False]
    with pytest.raises((anthropic.BadRequestError, openai.BadRequestError)):
        await send(*"abcde", marks=range(5))
    assert len(mock.refusals) == 1
