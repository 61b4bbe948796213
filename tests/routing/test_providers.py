"""Each provider's ways, against a local server that behaves that way."""

import json
import os
import time
from email.utils import formatdate
from itertools import chain, repeat
from unittest.mock import patch

import pytest
from aiohttp import web

from innerpond_router.endpoints.presets import Preset
from innerpond_router.providers import faults, rate_headers
from tests.debate.test_draft import MARKDOWN, REPORT, without_carried
from tests.harness import is_report, prompt
from tests.routing.vendor import DONE, delta, error, front, says, usage


async def ask(stack, **fields):
    reply = await stack.ask("tier/large", **fields)
    return reply.choices[0].message.content, reply.innerpond["calls"]


def statuses(calls):
    return [call["status"] for call in calls]


async def test_openai(stack, monkeypatch):
    def reply(body):
        if refused := body.keys() & {"temperature", "stop", "max_tokens", "n"}:
            return error(400, f"Unsupported parameter: {refused}")
        cache = {"cached_tokens": 1024, "cache_write_tokens": 512}
        thinking = {"reasoning_tokens": 90}
        return says(
            "Yes. END no",
            prompt=2000,
            completion=100,
            prompt_tokens_details=cache,
            completion_tokens_details=thinking,
        )

    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    vendor = await front(stack, "openai", reply)
    text, [call] = await ask(stack, temperature=0.5, stop=" END", max_tokens=50)
    assert text == "Yes."
    assert vendor.requests[0].headers["Authorization"] == "Bearer sk-test"
    assert vendor.bodies[0]["max_completion_tokens"] == 50 + 2048
    assert call["reasoning_tokens"] == 90
    assert call["cost_usd"] == pytest.approx((464 + 1024 * 0.1 + 512 * 1.25 + 100 * 10) / 1e6)


async def test_room_for_thinking_is_dropped_for_a_model_that_does_not_think(stack):
    vendor = await front(stack, "openai", lambda body: says())
    await ask(stack, max_tokens=50)
    await ask(stack, max_tokens=50)
    assert vendor.bodies[1]["max_completion_tokens"] == 50


async def test_a_listed_price_is_used_when_none_is_given(stack):
    await front(
        stack, "openai", lambda body: says(prompt=1000, completion=100), model="gpt-4o-2024-08-06", price=None
    )
    assert (await ask(stack))[1][0]["cost_usd"] == 0.0035


async def test_azure(stack, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "az-test")
    odd = [
        {"choices": [], "prompt_filter_results": []},
        {"choices": [{"index": 0, "content_filter_results": {}}]},
    ]
    filtered = [*odd, delta(content="Bad"), delta("content_filter"), usage(), DONE]
    vendor = await front(
        stack, "azure", ([*odd, *says()], filtered, error(400, code="content_filter")), backup=True
    )
    assert (await ask(stack))[0] == "Yes."
    assert (vendor.requests[0].path, vendor.requests[0].headers["api-key"]) == (
        "/openai/v1/chat/completions",
        "az-test",
    )
    for is_estimated in (False, True):
        first, _ = (await ask(stack))[1]
        assert (first["status"], first["estimated"], first["cost_usd"] > 0) == (
            "filtered",
            is_estimated,
            True,
        )


async def test_deepseek(stack):
    def reply(body):
        if body.get("response_format", {"type": "json_object"}) != {"type": "json_object"}:
            return error(400, "This response_format type is unavailable now")
        text = json.dumps(REPORT) if "JSON" in prompt(body) else "A point."
        return [": keep-alive", delta(reasoning_content="my secret"), *says(text, prompt_cache_hit_tokens=64)]

    vendor = await front(stack, "deepseek", reply)
    reply = await stack.ask()
    assert without_carried(reply.choices[0].message.content) == MARKDOWN
    assert reply.usage.prompt_tokens_details.cached_tokens == 64 * len(vendor.bodies)
    assert "my secret" not in reply.model_dump_json() + json.dumps(vendor.bodies)


async def test_deepseeks_keep_alives_are_not_progress(stack):
    await front(
        stack, "deepseek", lambda body: chain.from_iterable(repeat([": keep-alive", 0.05], 600)), backup=True
    )
    calls = (await ask(stack, options={"deadline_s": 4}))[1]
    assert [(call["endpoint"], call["status"]) for call in calls] == [("vendor", "outrun"), ("backup", "ok")]


async def test_gemini(stack):
    running = [delta(content="Yes") | {"usage": usage(completion=1)["usage"]}]
    last = delta("stop", content=".") | {"usage": usage(completion=2, total_tokens=150)["usage"]}
    refusal = web.json_response([{"error": {"code": 400, "message": "API key not valid."}}], status=400)
    vendor = await front(stack, "gemini", ([*running, last, DONE], refusal), backup=True)
    [call] = (await ask(stack))[1]
    assert (call["completion_tokens"], call["reasoning_tokens"]) == (50, 48)
    assert vendor.bodies[0].keys() == {"model", "messages", "stream", "stream_options", "max_tokens"}
    assert statuses((await ask(stack))[1]) == ["bad_key", "ok"]


async def test_openrouter(stack):
    replies = (
        [": OPENROUTER PROCESSING", {"error": {"code": 502, "message": "Provider disconnected"}}],
        error(402, "Too many credits in flight", {"Retry-After": "0.2"}),
        [": OPENROUTER PROCESSING", *says(cost=0.00042)],
        [delta(content="Ye")],
        says("s."),
    )
    await front(stack, "openrouter", replies)
    calls = (await ask(stack))[1]
    assert [(call["status"], call["cost_usd"]) for call in calls] == [
        ("server_error", 0),
        ("rate_limited", 0),
        ("ok", 0.00042),
    ]
    text, (cut, _) = await ask(stack, max_tokens=200)
    assert (text, cut["estimated"], cut["completion_tokens"]) == (
        "Yes.",
        True,
        200,
    )  # billing may have gone on


async def test_dashscope(stack):
    vendor = await front(
        stack, "dashscope", (error(429, code="insufficient_quota", headers={"retry-after-ms": "300"}), says())
    )
    assert statuses((await ask(stack, max_tokens=50))[1]) == ["rate_limited", "ok"]
    assert vendor.times[1] - vendor.times[0] >= 0.3
    assert [vendor.bodies[0][key] for key in ("stream", "max_tokens", "thinking_budget")] == [True, 50, 2048]


async def test_vllm(stack):
    def reply(body):
        if len(vendor.bodies) == 1:
            return [delta(content="Half"), {"error": {"message": "Engine died", "code": 500}}, DONE]
        text = json.dumps(REPORT) if is_report(body) else "A point."
        return [delta(reasoning="my secret"), *says(text, prompt_tokens_details={"cached_tokens": 16})]

    vendor = await front(stack, "vllm", reply, price=None)
    reply = await stack.ask()
    assert statuses(reply.innerpond["calls"][:2]) == ["server_error", "ok"]
    assert vendor.bodies[-1]["response_format"]["type"] == "json_schema"
    assert not vendor.bodies[-1].keys() & {"guided_json", "priority"}
    assert (reply.innerpond["calls"][-1]["cached_tokens"], reply.innerpond["cost_usd"]) == (16, 0)
    assert "my secret" not in reply.model_dump_json()


async def test_llamacpp(stack):
    replies = (
        error(503, "Loading model"),
        [
            delta(reasoning_content="hm"),
            delta("stop", content="Yes."),
            usage() | {"timings": {"cache_n": 70}},
            DONE,
        ],
        error(400, "too big", type="exceed_context_size_error"),
    )
    vendor = await front(stack, "llamacpp", replies, backup=True)
    text, calls = await ask(stack)
    assert (text, calls[-1]["cached_tokens"]) == ("Yes.", 70)
    assert "max_tokens" in vendor.bodies[0]
    assert statuses((await ask(stack))[1]) == ["context_overflow", "ok"]


async def test_ollama(stack):
    vendor = await front(
        stack,
        "ollama",
        lambda body: [0.05, delta(reasoning="hm"), *says()],
        backup=True,
        tier="medium",
        price=None,
    )
    await stack.ask(options={"max_rounds": 1})
    assert all(
        later - earlier >= 0.05 for earlier, later in zip(vendor.times, vendor.times[1:], strict=False)
    )
    assert all("max_tokens" in body for body in vendor.bodies)
    before = len(vendor.bodies)
    await stack.ask("tier/medium", messages=[{"role": "user", "content": "word " * 4000}])
    assert len(vendor.bodies) == before > 0


@pytest.mark.parametrize(
    ("provider", "status", "fields", "kind"),
    [
        ("openai", 401, {"message": "Incorrect API key: sk-secret"}, "bad_key"),
        ("openai", 429, {"code": "insufficient_quota"}, "no_credit"),
        ("deepseek", 402, {"message": "Insufficient Balance for sk-secret"}, "no_credit"),
        ("anthropic", 400, {"message": "Your credit balance is too low"}, "no_credit"),
        ("anthropic", 402, {"type": "billing_error"}, "no_credit"),
        ("anthropic", 429, {"message": "You have reached your API usage limits"}, "no_credit"),
    ],
)
async def test_a_bad_key_or_empty_account_is_named_and_not_retried(
    stack, monkeypatch, caplog, provider, status, fields, kind
):
    monkeypatch.setenv("MY_API_KEY", "sk-secret")
    vendor = await front(
        stack, provider, lambda body: error(status, **fields), backup=True, api_key_env="MY_API_KEY"
    )
    accounts = [(await stack.ask()).innerpond for _ in range(2)]
    assert len(vendor.bodies) == 1
    assert kind in statuses(accounts[0]["calls"])
    assert all("`vendor`" in " ".join(account["degraded"]) for account in accounts)
    assert "`vendor`" in caplog.text
    assert "sk-secret" not in json.dumps(accounts) + caplog.text


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (lambda: error(429, code="rate_limit_exceeded", headers={"Retry-After": "600"}), "rate_limited"),
        (lambda: error(400, code="context_length_exceeded"), "context_overflow"),
        (lambda: error(400, "This model's maximum context length is 8"), "context_overflow"),
        (lambda: error(400, "prompt is too long: 9 > 8"), "context_overflow"),
        (lambda: web.Response(status=502, text="<html>Bad gateway"), "server_error"),
        (lambda: web.Response(status=307, headers={"Location": "/elsewhere"}), "server_error"),
        (lambda: ["data: {not json"], "server_error"),
        (lambda: [delta(content=7)], "server_error"),
        (lambda: [delta("insufficient_system_resource"), DONE], "cut"),
        (lambda: [delta("stop", reasoning_content="only this"), usage(), DONE], "empty"),
        (lambda: [delta("length", content="<think>never closed"), usage(), DONE], "empty"),
    ],
)
async def test_a_failed_call_moves_on(stack, reply, kind):
    vendor = await front(stack, "openai-compatible", lambda body: reply(), backup=True)
    calls = (await ask(stack))[1]
    assert (calls[0]["status"], calls[-1]["endpoint"], calls[-1]["status"]) == (kind, "backup", "ok")
    assert {request.path for request in vendor.requests} == {"/chat/completions"}


async def test_a_model_that_thinks_through_its_cap_is_given_room(stack):
    def reply(body):
        starved = [delta("length", reasoning_content="hm"), usage(completion=50), DONE]
        return starved if body["max_tokens"] < 500 else says("<think>hm</think>Yes.")

    await front(stack, "openai-compatible", reply)
    assert [
        (text, statuses(calls)) for text, calls in [await ask(stack, max_tokens=50) for _ in range(2)]
    ] == [
        ("Yes.", ["empty", "ok"]),
        ("Yes.", ["ok"]),
    ]


async def test_thinking_with_only_a_closing_tag_stays_out_of_the_transcript(stack):
    def reply(body):
        text = json.dumps(REPORT) if is_report(body) else "A point."
        return [delta(content="my secret " * 20), 0.01, delta(content="</thi"), *says(f"nk>{text}")]

    vendor = await front(stack, "vllm", reply)
    first, second = await stack.stream(), await stack.stream()
    assert without_carried(first.content) == MARKDOWN
    assert "my secret" not in json.dumps([first.account, vendor.bodies, second.chunks])


async def test_a_refused_field_is_learned(stack):
    def reply(body):
        return error(400, "Unsupported value: 'temperature'") if "temperature" in body else says()

    await front(stack, "openai-compatible", reply)
    assert [statuses((await ask(stack, temperature=1))[1]) for _ in range(2)] == [["rejected", "ok"], ["ok"]]


async def test_a_server_that_refuses_schemas_still_writes_a_report(stack):
    await front(
        stack, "openai-compatible", lambda body: error(400) if "response_format" in body else says("Move.")
    )
    assert (await stack.ask()).choices[0].message.content.startswith("Move.")


async def test_a_server_that_ignores_stream(stack):
    whole = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}
    await front(stack, "openai-compatible", lambda body: web.json_response(whole))
    text, [call] = await ask(stack)
    assert (text, call["estimated"]) == ("Yes.", True)


def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 90, usegmt=True)}
    assert 60 < faults.from_status(Preset(), 429, b"", headers).retry_after_s <= 90
    assert faults.from_status(Preset(), 429, b"", {"retry-after": "soon"}).retry_after_s is None


def test_a_retry_after_date_that_is_out_of_range_is_ignored():
    headers = {"retry-after": f"Thu, 31 Dec {'9' * 20} 00:00:00 GMT"}
    fault = faults.from_status(Preset(), 429, b"", headers)
    assert (fault.kind, fault.retry_after_s) == ("rate_limited", None)


def test_a_date_with_no_zone_is_in_utc_wherever_the_server_is():
    in_90_s = time.time() + 90
    reset = {
        "anthropic-ratelimit-requests-remaining": "0",
        "anthropic-ratelimit-requests-reset": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(in_90_s)),
        "date": time.asctime(time.gmtime()),
    }
    retry = {"retry-after": time.asctime(time.gmtime(in_90_s))}
    try:
        with patch.dict(os.environ, TZ="EST5"):
            time.tzset()
            fault = faults.from_status(Preset(), 429, b"", retry)
            readings = rate_headers.read(reset)
    finally:
        time.tzset()
    assert 60 < fault.retry_after_s <= 90
    assert [60 < reading.reset_s <= 91 for reading in readings] == [True]


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: error(400, "Invalid schema: 'credit balance' is missing"),
        lambda: web.Response(status=403, text="<html>"),
    ],
)
async def test_one_request_cannot_lock_an_endpoint_for_everyone(stack, refusal):
    await front(stack, "openai", lambda body: refusal() if "response_format" in body else says())
    assert (await stack.post(model="tier/large", response_format={"type": "json_object"})).status == 400
    assert (await ask(stack))[0] == "Yes."


async def test_room_for_thinking_does_not_lengthen_the_answer(stack):
    await front(stack, "openai", lambda body: [*[delta(content="word ")] * 99, *says()])
    choice = (await stack.ask("tier/large", max_tokens=10)).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("word " * 10, "length")


async def test_usage_of_zero_is_not_believed(stack):
    await front(stack, "openai-compatible", lambda body: says(prompt=0, completion=0))
    [call] = (await ask(stack))[1]
    assert (call["estimated"], call["cost_usd"] > 0) == (True, True)


async def test_a_stop_sequence_may_match_at_once(stack):
    await front(stack, "openai-compatible", lambda body: says(""))
    text, calls = await ask(stack, stop="\n")
    assert (text, statuses(calls)) == ("", ["ok"])


async def test_a_finished_reply_does_not_wait_for_the_connection_to_close(stack):
    await front(stack, "openai-compatible", lambda body: [*says()[:-1], 60.0])
    assert statuses((await ask(stack, options={"deadline_s": 8}))[1]) == ["ok"]


@pytest.mark.parametrize(
    ("sequel", "answer"),
    [
        ("you should move.", "The answer is that you should move."),
        ("The answer is that we must go.", "The answer is that you should… we must go."),
    ],
)
async def test_a_continuation_that_backs_up(stack, sequel, answer):
    await front(stack, "openai-compatible", ([delta(content="The answer is that you should")], says(sequel)))
    assert (await ask(stack))[0] == answer
