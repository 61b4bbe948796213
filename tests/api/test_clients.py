"""What real clients send, and what they need back."""

import asyncio
import json

import openai
import pytest

from innerpond_serving.api import replies
from tests.harness import ASK, QUESTION, is_report, prompt, quick, until

TITLE_REQUEST = "### Task:\nGenerate a title.\n### Chat History:\n<chat_history>\nUSER: hi\n</chat_history>"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["innerpond", "tier/medium"])
async def test_usage_equals_the_providers_ledger(served, model, stream):
    if stream:
        chunks = [
            c async for c in await served.ask(model, stream=True, stream_options={"include_usage": True})
        ]
        usage, account = chunks[-1].usage, chunks[-2].innerpond
        assert chunks[-1].choices == []
    else:
        reply = await served.ask(model)
        usage, account = reply.usage, reply.innerpond
    ledger = await (await served.http.get(served.provider_url.replace("/v1", "/ledger"))).json()
    assert (usage.prompt_tokens, usage.completion_tokens) == (
        ledger["prompt_tokens"],
        ledger["completion_tokens"],
    )
    answer_tokens = ledger["calls"][-1]["completion_tokens"]
    assert usage.completion_tokens_details.reasoning_tokens == usage.completion_tokens - answer_tokens
    assert len(account["calls"]) == ledger["requests"]
    assert account["cost_usd"] == pytest.approx(sum(call["cost_usd"] for call in account["calls"]))
    assert account["cost_usd"] > 0


async def test_the_sdks_stream_helper_rebuilds_the_reply(served):
    async with served.client.chat.completions.stream(model="innerpond", messages=ASK) as stream:
        message = (await stream.get_final_completion()).choices[0].message
    assert message.role == "assistant"
    assert message.content.startswith("## Recommendation")


async def test_a_stream_has_only_plain_chunks_and_one_role(served):
    response = await served.post(stream=True)
    streamed = await served.stream()
    assert response.headers["X-Accel-Buffering"] == "no"
    assert len(response.headers["x-innerpond-debate-id"]) == 32
    assert all(line.startswith(("data: ", ":")) for line in streamed.lines)
    assert streamed.lines[-1] == "data: [DONE]"
    assert ["role" in delta for delta in streamed.deltas] == [True] + [False] * (len(streamed.deltas) - 1)
    assert all(None not in delta.values() for delta in streamed.deltas)
    assert all("usage" not in chunk and chunk["choices"] for chunk in streamed.chunks)
    assert streamed.chunks[-1]["choices"][0]["finish_reason"] == "stop"
    assert "innerpond" in streamed.chunks[-1]


async def test_parallel_speakers_never_garble_each_other(served):
    served.behave = lambda body: quick(tokens_per_s=50 if "the advocate" in prompt(body) else 100)
    streamed = await served.stream()
    speeches = [block.strip().partition("\n\n")[2] for block in streamed.reasoning.split("### ")[1:]]
    assert speeches == [turn["text"] for turn in streamed.account["turns"][:-1]]
    assert sum("content" in delta for delta in streamed.deltas) > 3


async def test_a_restarted_turn_is_marked(served):
    served.behave = lambda body: quick(failure="cut" if len(served.bodies) == 1 else None)
    streamed = await served.stream()
    assert streamed.reasoning.count("starts again") == 1
    assert [(call["status"], call["estimated"]) for call in streamed.account["calls"][:2]] == [
        ("cut", True),
        ("ok", False),
    ]


async def test_parts_developer_nulls_and_replayed_reasoning(served):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Be terse."}]},
        {
            "role": "assistant",
            "content": "<think>old secret</think>Hello!",
            "reasoning_content": "old secret",
        },
        {"role": "assistant", "content": None, "reasoning": "old secret"},
        {"role": "user", "content": "One thing."},
        {
            "role": "user",
            "name": None,
            "content": [{"type": "text", "text": "A"}, {"type": "text", "text": "B"}],
        },
    ]
    nulls = dict.fromkeys(["n", "stop", "stream", "max_tokens", "stream_options", "tools", "innerpond"])
    assert (await served.post(model="tier/small", messages=messages, **nulls)).status == 200
    assert [(m["role"], m["content"]) for m in served.bodies[0]["messages"]] == [
        ("system", "Be terse."),
        ("user", "Hello."),
        ("assistant", "Hello!"),
        ("user", "One thing.\n\nA\nB"),
    ]
    assert "n" not in served.bodies[0]


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
async def test_a_token_limit_governs_only_the_answer(served, field):
    reply = await served.ask(**{field: 5})
    assert [body["max_tokens"] == 5 for body in served.bodies] == [False] * (len(served.bodies) - 1) + [True]
    assert (len(reply.choices[0].message.content.split()), reply.choices[0].finish_reason) == (5, "length")
    assert reply.innerpond["report"]["disagreements"]


async def test_stop_governs_only_the_answer(served):
    streamed = await served.stream(stop="## For and")
    assert "## The question" in streamed.content
    assert "For and" not in streamed.content
    assert not any("stop" in body for body in served.bodies)
    assert streamed.account["report"]["next_steps"]


async def test_response_format_shapes_the_answer(served):
    schema = {"type": "object", "properties": {"move": {"type": "boolean"}}}
    reply = await served.ask(
        response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    )
    assert json.loads(reply.choices[0].message.content) == {"move": False}
    assert "## Remaining disagreements" in reply.choices[0].message.reasoning_content


@pytest.mark.parametrize("sequel", ["One two three four.", "ree four."])
async def test_a_cut_answer_is_continued_and_never_started_again(served, sequel):
    replies = iter([quick(text="One two thxxxxx xx x", failure="cut"), quick(text=sequel)])
    served.behave = lambda body: next(replies)
    streamed = await served.stream(model="tier/large")
    written = served.bodies[1]["messages"][-2]["content"]
    assert written and "One two th".startswith(written)
    assert streamed.content == (sequel if sequel.startswith(written) else written + sequel)


async def test_a_silent_stream_is_kept_alive(served, monkeypatch):
    monkeypatch.setattr(replies, "KEEP_ALIVE_S", 0.02)
    served.behave = lambda body: quick(ttft_s=0.3)
    lines = (await served.stream(model="tier/small")).lines
    assert lines[:2] == [": keep-alive"] * 2


async def test_a_failure_in_mid_stream_is_an_error_line_and_never_a_stop(served):
    served.behave = lambda body: quick(failure="500" if is_report(body) else None)
    streamed = await served.stream()
    assert "`large`" in streamed.chunks[-1]["error"]["message"]
    assert streamed.lines[-1] == "data: [DONE]"
    assert not any(choice["finish_reason"] for chunk in streamed.chunks[:-1] for choice in chunk["choices"])
    with pytest.raises(openai.APIError):
        [chunk async for chunk in await served.ask(stream=True)]


@pytest.mark.parametrize(
    ("content", "headers", "mode"),
    [
        (TITLE_REQUEST, {}, "direct"),
        (QUESTION, {"x-innerpond-task": "title_generation"}, "direct"),
        (QUESTION, {"x-innerpond-task": ""}, "debate"),
        ("### Task:\nDecide whether we should move.", {}, "debate"),
    ],
)
async def test_open_webui_housekeeping_is_one_small_call(served, content, headers, mode):
    response = await served.post(headers, messages=[{"role": "user", "content": content}])
    assert (await response.json())["innerpond"]["mode"] == mode
    assert ([body["model"] for body in served.bodies] == ["small"]) == (mode == "direct")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_its_upstream_calls(served, stream):
    served.behave = lambda body: quick(failure="freeze" if "opening" in prompt(body) else None)
    request = asyncio.create_task(served.post(stream=stream))
    await until(lambda: len(served.bodies) == 3)
    request.cancel()
    await until(lambda: served.provider.totals["cancelled"] == 2, seconds=5)
    await until(lambda: served.rows()[0].status == "cancelled")
    receipts = [event.receipt for event in served.log(served.rows()[0].id) if event.type == "call.finished"]
    assert [(receipt.status, receipt.estimated) for receipt in receipts[1:]] == [("cancelled", True)] * 2
    assert len(served.bodies) == 3


async def test_models_and_probes(served):
    names = [model.id async for model in served.client.models.list()]
    assert {"innerpond", "innerpond/pond", "tier/small", "tier/medium", "tier/large"} <= set(names)
    assert (await served.client.models.retrieve("innerpond/pond")).id == "innerpond/pond"
    with pytest.raises(openai.NotFoundError):
        await served.client.models.retrieve("gpt-4")
    assert [(await served.http.get(f"{served.url}/{path}")).status for path in ("healthz", "readyz")] == [
        200,
        200,
    ]
