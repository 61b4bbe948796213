"""A refused request is put another way, and only what that proves is remembered."""

import json

import pytest
from aiohttp import web

from innerpond.model import Call, Message
from innerpond_router.providers.options import Options
from innerpond_router.state.capabilities import LESSON_S, Capabilities, Retries
from tests.harness import ASK, prompt
from tests.routing.test_server_shapes import READ, A, B, calls, cases, piece
from tests.routing.vendor import DONE, delta, error, front, says, usage

OTHER = {"type": "function", "function": {"name": "other"}}
SCHEMA = {
    "type": "json_schema",
    "json_schema": {"name": "a", "schema": {"type": "object", "required": ["a"]}},
}
RESULT = [
    *ASK,
    {"role": "assistant", "tool_calls": [{"id": "turn1_0", "function": {"name": "read", "arguments": A}}]},
    {"role": "tool", "tool_call_id": "turn1_0", "content": "Text."},
]


def statuses(reply):
    return [call["status"] for call in reply.innerpond["calls"]]


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


async def refusing(stack, is_refused, refusal, reply=says):
    return await front(stack, "openai-compatible", lambda body: refusal() if is_refused(body) else reply())


# What is refused, the refusal, and the request. An id names the public report in which it was seen.
@cases(
    {
        "a 422": (
            lambda body: "stream_options" in body,
            lambda: web.json_response(
                {"message": {"detail": [{"loc": ["body", "stream_options"]}]}}, status=422
            ),
            {},
        ),
        "no reason": (lambda body: "stream_options" in body, lambda: error(400, "Bad request"), {}),
        "both switches": (
            lambda body: body.keys() & {"reasoning_effort", "chat_template_kwargs"},
            lambda: error(400, "Unknown fields: reasoning_effort, chat_template_kwargs"),
            {"max_tokens": 40},
        ),
        "the limit's name": (
            lambda body: "max_completion_tokens" not in body,
            lambda: error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
            {},
        ),
        "json_object": (
            lambda body: body["response_format"]["type"] != "json_schema",
            lambda: error(400, "'response_format.type' must be 'json_schema' or 'text'"),
            {"response_format": {"type": "json_object"}},
        ),
        "json_schema": (
            lambda body: body["response_format"]["type"] == "json_schema" or '"required"' not in prompt(body),
            lambda: error(400, "This response_format type is unavailable now"),
            {"response_format": SCHEMA},
        ),
        "streaming": (lambda body: body["stream"], lambda: error(400, "You may not stream this model."), {}),
        "litellm#4377 no system role": (
            lambda body: "system" in roles(body) or "Be kind." not in prompt(body),
            lambda: error(400, "System role not supported"),
            {"messages": [{"role": "system", "content": "Be kind."}, *ASK]},
        ),
        "opencode#1680 ids": (
            lambda body: not body["messages"][-1]["tool_call_id"].isalnum(),
            lambda: error(400, "Tool call id was turn1_0 but must be a-z, A-Z, 0-9, with a length of 9."),
            {"messages": RESULT, "tools": [READ]},
        ),
        "hermes-agent#20154 a user after a tool": (
            lambda body: "tool user" in roles(body),
            lambda: error(400, "Unexpected role 'user' after role 'tool'"),
            {"messages": [*RESULT, *ASK], "tools": [READ]},
        ),
        "DeepSeek behind a proxy": (
            lambda body: "reasoning_content" not in body["messages"][1],
            lambda: error(
                400, "The `reasoning_content` in the thinking mode must be passed back to the API."
            ),
            {"messages": RESULT, "tools": [READ]},
        ),
    }
)
async def test_one_retry_and_then_none(stack, case):
    is_refused, refusal, fields = case
    await refusing(stack, is_refused, refusal, lambda: says('{"a": 1}'))
    first, second = [await stack.ask("tier/large", **fields) for _ in range(2)]
    assert (statuses(first), statuses(second)) == (["rejected", "ok"], ["ok"])
    assert first.choices[0].message.content == '{"a": 1}'


async def test_a_named_tool_is_offered_alone(stack):
    """lmstudio-bug-tracker#670"""
    refusal = {"error": "Invalid tool_choice type: 'object'. Supported string values: none, auto, required"}
    vendor = await refusing(
        stack,
        lambda body: isinstance(body["tool_choice"], dict),
        lambda: web.json_response(refusal, status=400),
        lambda: calls(piece("read", A)),
    )
    named = {"type": "function", "function": {"name": "read"}}
    await stack.ask("tier/large", tools=[OTHER, READ], tool_choice=named)
    assert (vendor.bodies[-1]["tools"], vendor.bodies[-1]["tool_choice"]) == ([READ], "required")


async def test_one_call_at_a_time_where_that_cannot_be_asked_for(stack):
    """agno#4508"""
    refusal = {"message": "This is not supported by this model.", "param": "parallel_tool_calls"}
    await refusing(
        stack,
        lambda body: "parallel_tool_calls" in body,
        lambda: web.json_response(refusal, status=400),
        lambda: calls(piece("read", A, index=0), piece("read", B, index=1)),
    )
    reply = await stack.ask("tier/large", tools=[READ], parallel_tool_calls=False)
    assert [call.function.arguments for call in reply.choices[0].message.tool_calls] == [A]


async def test_a_required_call_that_is_not_made_is_said(stack):
    await front(stack, "openai-compatible", lambda body: says())
    reply = await stack.ask("tier/large", tools=[READ], tool_choice="required")
    assert "did not call a tool" in reply.innerpond["degraded"][0]


async def test_only_the_field_that_was_named_goes(stack):
    vendor = await refusing(
        stack, lambda body: "stream_options" in body, lambda: error(400, "stream_options?")
    )
    first, second = await stack.ask(), await stack.ask()
    assert (statuses(first).count("rejected"), statuses(second).count("rejected")) == (1, 0)
    assert all("temperature" in body for body in vendor.bodies)


async def test_a_refusal_that_quotes_the_caller_teaches_nothing(stack):
    message = "Unsupported schema: unknown type for 'temperature', 'stream_options' and 'max_tokens'"
    vendor = await refusing(stack, lambda body: "tools" in body, lambda: error(400, message))
    await stack.ask("tier/large", temperature=0.5)
    response = await stack.post(model="tier/large", temperature=0.5, tools=[READ])
    assert (response.status, message in await response.text()) == (400, True)
    await stack.ask("tier/large", temperature=0.5)
    assert vendor.bodies[-1] == vendor.bodies[0]


@pytest.mark.parametrize("message", ["temperature must be at most 1", "Bad request"])
async def test_one_callers_value_does_not_cost_others_the_field(stack, message):
    vendor = await refusing(stack, lambda body: body.get("temperature", 0) > 1, lambda: error(400, message))
    await stack.ask(options={"max_rounds": 1})
    before = {(body.get("temperature"), *body) for body in vendor.bodies}
    hot = {"a": {"mission": "Argue.", "temperature": 2}, "w": {"duty": "report", "mission": "Write."}}
    await stack.ask(options={"panel": {"name": "hot", "rounds": 1, "roles": hot}})
    await stack.post(model="tier/large", temperature=2)
    vendor.bodies.clear()
    await stack.ask(options={"max_rounds": 1})
    assert {(body.get("temperature"), *body) for body in vendor.bodies} == before


async def test_a_setting_that_was_refused_is_said(stack):
    vendor = await refusing(stack, lambda body: "seed" in body, lambda: error(400, 'Unknown name "seed"'))
    reply = await stack.ask("tier/large", seed=7, top_p=0.5)
    assert reply.innerpond["degraded"] == ["`vendor` could not be given `seed` as asked."]
    assert vendor.bodies[-1]["top_p"] == 0.5


async def test_a_request_that_is_always_refused_is_sent_twice(stack):
    vendor = await refusing(stack, lambda body: True, lambda: error(400, "Not that."))
    assert "Not that." in await (await stack.post(model="tier/large")).text()
    assert len(vendor.bodies) == 2


async def test_a_limit_that_is_too_high_is_never_left_out(stack):
    vendor = await refusing(stack, lambda body: True, lambda: error(400, "max_tokens is too large: 9000"))
    await stack.post(model="tier/large", max_tokens=9000)
    assert {body["max_tokens"] for body in vendor.bodies} == {9000}


def test_a_lesson_lapses():
    call = Call("T1", "role", (Message("user", ("Hi.",)),), "small", 10)
    sent, retries, capabilities = Options(), Retries(), Capabilities()
    sent.use("stream_options")
    assert retries.give_up_more(sent, "no stream_options")
    capabilities.learn(call, "acme", retries, now=0)
    assert capabilities.waived(call, "acme", LESSON_S - 1) == {"stream_options"}
    assert capabilities.waived(call, "acme", LESSON_S + 1) == set()


@pytest.mark.parametrize(
    ("asked", "written"),
    [
        ("Explain.", [delta(content="Wrap it as <think>x</think> to hide it.")]),
        ("Begin with <think>.", [delta(content="<think>x</think>Done.")]),
        ("/think", [delta(reasoning_content="x"), delta(content="Done.")]),
    ],
)
async def test_one_callers_thinking_does_not_change_the_next_call(stack, asked, written):
    def reply(body):
        return [*written, delta("stop"), usage(), DONE] if asked in prompt(body) else says()

    vendor = await front(stack, "llamacpp", reply)
    await stack.ask("tier/large")
    await stack.ask("tier/large", messages=[{"role": "user", "content": asked}])
    await stack.ask("tier/large")
    assert vendor.bodies[2] == vendor.bodies[0]


@pytest.mark.parametrize(
    "refusal", [lambda: error(403, "Blocked by a guardrail"), lambda: error(404, "No provider takes tools")]
)
async def test_one_callers_denials_do_not_move_the_others(stack, refusal):
    vendor = await front(stack, "openai", lambda body: refusal() if "tools" in body else says(), backup=True)
    for _ in range(4):
        reply = await stack.ask("tier/large", tools=[READ])
        assert "Not in use" in json.dumps(reply.innerpond["degraded"])
    assert [call["endpoint"] for call in (await stack.ask("tier/large")).innerpond["calls"]] == ["vendor"]
    assert len(vendor.bodies) == 5


async def test_a_limit_that_is_refused_for_its_value_keeps_its_name(stack):
    vendor = await refusing(stack, lambda body: True, lambda: error(400, "Unsupported value for max_tokens."))
    await stack.post(model="tier/large", max_tokens=20_000)
    assert all("max_tokens" in body for body in vendor.bodies)


async def test_refusals_that_come_one_by_one(stack):
    def reply(body):
        for name in ("chat_template_kwargs", "max_tokens", "temperature", "top_p", "reasoning_effort"):
            if name in body:
                return error(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        return says()

    await front(stack, "openai-compatible", reply)
    replies = [await stack.ask("tier/large", temperature=0.7, top_p=0.9, max_tokens=200) for _ in range(2)]
    assert [len(statuses(reply)) for reply in replies] == [6, 1]


async def test_fields_that_a_refusal_lists_as_known_stay(stack):
    message = "unknown field `stream_options`, expected one of `temperature`, `seed`"
    vendor = await refusing(stack, lambda body: "stream_options" in body, lambda: error(400, message))
    await stack.ask("tier/large", temperature=0, seed=1)
    assert vendor.bodies[1].keys() >= {"temperature", "seed"}


@pytest.mark.parametrize("message", ["Bad request", "The system message is too long"])
async def test_a_passing_refusal_stays_with_its_tenant_and_spares_the_effort(stack, message):
    vendor = await front(stack, "openai-compatible", (error(400, message), says(), says()))
    messages = [{"role": "system", "content": "Be kind."}, *ASK]
    for tenant in ("a", "b"):
        await stack.with_key(tenant).post(model="tier/large", messages=messages, reasoning_effort="high")
    refused, retried, other = vendor.bodies
    assert (other, retried["reasoning_effort"], roles(retried)) == (refused, "high", "system user")


async def test_the_callers_words_in_a_refusal_do_not_change_its_kind(stack):
    echo = {"loc": ["body", "stream_options"], "msg": "No.", "input": "It was flagged: prompt is too long"}
    await refusing(
        stack,
        lambda body: "stream_options" in body,
        lambda: web.json_response({"detail": [echo]}, status=400),
    )
    assert statuses(await stack.ask("tier/large")) == ["rejected", "ok"]
