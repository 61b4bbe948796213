import asyncio
import json

import openai
import pytest

from tests.harness import ASK, free_port, quick, until


def user(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"messages": []}, 400, "`messages`"),
        ({"messages": None}, 400, "`messages`"),
        ({"messages": "hi"}, 400, "`messages`"),
        ({"messages": [{"role": "system", "content": "hi"}]}, 400, "user message"),
        ({"messages": [{"role": "robot", "content": "hi"}]}, 400, "messages.0.role"),
        (user("  "), 400, "some text"),
        (user(7), 400, "messages.0.content"),
        (user([{"type": "image_url", "image_url": {"url": "x"}}]), 400, "not images"),
        (user([{"type": "input_audio"}]), 400, "input_audio"),
        ({"model": "innerpond/pnod"}, 404, "`innerpond/pond`"),
        ({"model": 3}, 400, "`model`"),
        ({"n": 2}, 400, "n must be 1"),
        ({"n": True}, 400, "`n`"),
        ({"max_tokens": 0}, 400, "`max_tokens`"),
        ({"temperature": "hot"}, 400, "`temperature`"),
        ({"tool_choice": "required"}, 400, "tools"),
        ({"response_format": {"type": "json_schema"}}, 400, "schema"),
        ({"innerpond": {"max_round": 2}}, 400, "Did you mean `max_rounds`"),
        ({"innerpond": {"max_rounds": -1}}, 400, "innerpond.max_rounds"),
        ({"innerpond": {"max_rounds": True}}, 400, "innerpond.max_rounds"),
        ({"innerpond": "fast"}, 400, "`innerpond`"),
        ({"innerpond": {"panel": "/etc/passwd"}}, 400, "innerpond.panel"),
        (user("word " * 40_000), 400, "32768"),
        (user("x" * (1 << 20)), 413, "1048576 bytes"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_bad_request_is_refused_before_any_call(served, fields, status, cause, stream):
    response = await served.post(**fields, stream=stream)
    assert response.status == status
    assert cause in (await response.json())["error"]["message"]
    assert served.bodies == []


async def test_bad_bodies(served):
    async def endless():
        for _ in range(40):
            yield b" " * 65_536

    deep = json.dumps({"model": "innerpond", "messages": ASK})[:-1] + ', "x": ' + "[" * 99 + "]" * 99 + "}"
    for body, status in [
        ("{", 400),
        ("", 400),
        ("[]", 400),
        (b"\xff", 400),
        ('"\\ud800"', 400),
        (deep, 400),
        (endless(), 413),
    ]:
        async with served.http.post(f"{served.url}/v1/chat/completions", data=body) as response:
            assert response.status == status
            assert (await response.json())["error"]["type"] == "invalid_request_error"
    assert served.bodies == []


async def test_a_question_too_long_for_the_small_model_is_still_debated(stack):
    await stack.serve({"s": stack.endpoint("small", context_window=512), "l": stack.endpoint("large")})
    reply = await stack.ask(**user("Is this wise? " * 500))
    assert {call["endpoint"] for call in reply.innerpond["calls"]} == {"l"}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_dead_provider_is_named_in_a_5xx_that_the_sdk_does_not_retry(stack, stream):
    await stack.serve({"gone": stack.endpoint("large", base_url=f"http://127.0.0.1:{free_port()}/v1")})
    with pytest.raises(openai.InternalServerError, match=r"`gone`.*Connection refused") as raised:
        await stack.ask(stream=stream)
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert len(stack.rows()) == 1


async def test_overload_gets_a_429_and_passes(stack):
    await stack.serve(serve={"max_debates": 1})
    stack.behave = lambda body: quick(failure="stall" if len(stack.bodies) == 1 else None)
    first = asyncio.create_task(stack.post())
    await until(lambda: stack.bodies)
    refused = await stack.post()
    assert (refused.status, "Retry-After" in refused.headers) == (429, True)
    first.cancel()
    await until(lambda: stack.provider.totals["cancelled"])
    assert (await stack.post()).status == 200


async def test_a_key_guards_all_but_the_probes(stack, monkeypatch):
    monkeypatch.setenv("INNERPOND_API_KEY", "sesame")
    await stack.serve()
    assert (await stack.post({"Authorization": "Bearer wrong"})).status == 401
    paths = ("v1/models", "metrics", "healthz")
    assert [(await stack.http.get(f"{stack.url}/{path}")).status for path in paths] == [401, 401, 200]
    assert stack.bodies == []
    assert (await stack.post({"Authorization": "Bearer sesame"})).status == 200


async def test_another_sites_page_cannot_use_an_open_server(served):
    assert (
        await served.post({"Origin": "https://example.com", "Sec-Fetch-Site": "cross-site"})
    ).status == 403
