import json

import anthropic
import pytest
from aiohttp import web

from tests.debate.test_draft import MARKDOWN, REPORT, without_carried
from tests.harness import ASK
from tests.routing.vendor import Vendor, error, front


def says(text="Yes.", stop_reason="end_turn"):
    counts = {"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": counts | {"output_tokens": 1}}},
        0.02,
        {"type": "ping"},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "thinking", "thinking": "", "signature": ""},
        },
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": "my secret"},
        },
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": text}},
        {"type": "message_delta", "delta": {"stop_reason": None}, "usage": {"output_tokens": 20}},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 30}},
        {"type": "message_stop"},
    ]


async def test_anthropics_own_sdk_accepts_our_stand_in(stack):
    vendor = await Vendor(lambda body: says()).start(stack.exits)
    async with (
        anthropic.AsyncAnthropic(base_url=vendor.url, api_key="k") as client,
        client.messages.stream(model="m", max_tokens=9, messages=ASK) as stream,
    ):
        message = await stream.get_final_message()
    assert (message.content[1].text, message.usage.output_tokens) == ("Yes.", 30)
    assert vendor.requests[0].path == "/v1/messages"


async def test_a_debate_is_cached_and_priced(stack, monkeypatch):
    def reply(body):
        if "temperature" in body or "maxItems" in json.dumps(body) or "max_tokens" not in body:
            return error(400, type="invalid_request_error")
        return says(json.dumps(REPORT) if "output_config" in body else "A point.")

    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant")
    vendor = await front(stack, "anthropic", reply)
    reply = await stack.ask()
    assert without_carried(reply.choices[0].message.content) == MARKDOWN
    assert "my secret" not in reply.model_dump_json()
    assert (vendor.requests[0].path, vendor.requests[0].headers["x-api-key"]) == ("/v1/messages", "sk-ant")
    call = reply.innerpond["calls"][0]
    assert (call["prompt_tokens"], call["cached_tokens"], call["completion_tokens"]) == (1210, 1000, 30)
    assert call["cost_usd"] == pytest.approx((10 + 1000 * 0.1 + 200 * 1.25 + 30 * 10) / 1e6)

    def blocks_after_mark(body):
        return ["cache_control" in block for block in body["messages"][0]["content"]][::-1].index(True)

    # All but the task is cached. Of two parallel openings, only one pays to write the new part.
    assert sorted(map(blocks_after_mark, vendor.bodies[1:3])) == [1, 3]
    assert blocks_after_mark(vendor.bodies[3]) == 1


@pytest.mark.parametrize(
    ("first", "status", "prompt_tokens"),
    [
        (lambda: error(529, type="overloaded_error"), "server_error", 0),
        (lambda: [says()[0], {"type": "error", "error": {"type": "overloaded_error"}}], "server_error", 1210),
        (lambda: says("", "refusal"), "filtered", 1210),
        (lambda: says()[:5], "cut", 1210),
    ],
)
async def test_failures(stack, first, status, prompt_tokens):
    await front(stack, "anthropic", (first(), says()), backup=True)
    calls = (await stack.ask("tier/large")).innerpond["calls"]
    assert [call["status"] for call in calls] == [status, "ok"]
    assert calls[0]["prompt_tokens"] == prompt_tokens


async def test_a_map_is_asked_for_in_words(stack):
    schema = {"type": "object", "additionalProperties": {"type": "integer"}}
    vendor = await front(stack, "anthropic", lambda body: says('{"a": 1}'))
    await stack.ask("tier/large", response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    [body] = vendor.bodies
    assert ("output_config" in body, json.dumps(schema) in body["messages"][0]["content"][0]["text"]) == (
        False,
        True,
    )


async def test_a_reply_that_is_not_streamed(stack):
    message = says()[0]["message"] | {
        "content": [{"type": "text", "text": "Yes."}],
        "stop_reason": "end_turn",
    }
    await front(stack, "anthropic", lambda body: web.json_response(message))
    reply = await stack.ask("tier/large")
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == ("Yes.", 1210)
