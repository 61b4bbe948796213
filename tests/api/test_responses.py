import json

import openai
import pytest
from aiohttp import web
from openai.types.responses import Response
from pydantic import BaseModel

from innerpond.text import json_validation
from tests.harness import ASK, QUESTION, is_report, prompt, quick
from tests.routing.vendor import DONE, Vendor, delta, front, says, usage

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
CHAT_TOOLS, FLAT_TOOLS = [{"type": "function", "function": WEATHER}], [{"type": "function", **WEATHER}]


class Verdict(BaseModel):
    go: bool
    reasons: list[str]


async def test_a_response_is_the_same_streamed_or_whole(served):
    served.behave = lambda body: quick(tokens_per_s=400)
    async with served.client.responses.stream(
        model="innerpond", input=QUESTION, instructions="Be brief."
    ) as stream:
        events = [event async for event in stream]
        final = await stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == final.output_text
    assert final.output_text.startswith("## Recommendation")
    assert "critic" in final.output[0].summary[0].text
    assert final.usage.total_tokens == sum(
        served.provider.totals[f"{k}_tokens"] for k in ("prompt", "completion")
    )
    whole = await served.client.responses.with_raw_response.create(model="innerpond", input=QUESTION)
    assert [item.type for item in Response.model_validate(json.loads(whole.text)).output] == [
        "reasoning",
        "message",
    ]


async def test_a_follow_up_has_the_conversation_and_keeps_its_privacy(stack):
    await stack.serve({"own": stack.endpoint("small", local=True), "hosted": stack.endpoint("large")})
    create = stack.client.responses.create
    first = await create(
        model="tier/large",
        input="First?",
        instructions="Old rule.",
        extra_body={"innerpond": {"privacy": "local"}},
    )
    second = await create(model="tier/large", input="Second?", previous_response_id=first.id)
    await create(model="tier/large", input="Third?", previous_response_id=second.id)
    said = [message["content"] for message in stack.bodies[-1]["messages"]]
    assert said == ["First?", first.output_text, "Second?", second.output_text, "Third?"]
    assert {body["model"] for body in stack.bodies} == {"small"}
    await create(model="tier/small", input=[*ASK, *(item.to_dict() for item in first.output), *ASK])
    assert first.output_text in prompt(stack.bodies[-1])


async def test_a_failure_in_mid_stream_is_raised(served):
    served.behave = lambda body: quick(failure="filtered" if is_report(body) else None)
    with pytest.raises(openai.APIError, match="No model could answer"):
        async for _ in await served.client.responses.create(model="innerpond", input=QUESTION, stream=True):
            pass


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"input": []}, 400, "`input`"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, 400, "not images"),
        ({"input": [{"type": "computer_call"}]}, 400, "computer_call"),
        ({"previous_response_id": "resp_0"}, 404, "no debate"),
        ({"conversation": "conv_1"}, 400, "`previous_response_id`"),
        ({"prompt": {"id": "pmpt_1"}}, 400, "`instructions`"),
        ({"moderation": {"model": "m"}}, 400, "`moderation`"),
        ({"prompt_cache_options": {"prewarm": True}}, 400, "`prewarm`"),
        ({"input": [{"type": "item_reference", "id": "ws_1"}, *ASK]}, 400, "ws_1"),
        (
            {"text": {"format": {"type": "json_schema", "name": "a", "schema": {"type": "word"}}}},
            400,
            "`text.format`",
        ),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, 400, "tool_choice"),
        ({"model": "tier/small", "tools": [{"type": "web_search"}]}, 400, "`function`"),
        (
            {"model": "tier/small", "tools": FLAT_TOOLS, "tool_choice": {"type": "function", "name": "x"}},
            400,
            "tool_choice",
        ),
    ],
)
async def test_refusals(served, fields, status, cause):
    found, reply = await served.call(
        "POST", "/v1/responses", {"model": "innerpond", "input": QUESTION} | fields
    )
    assert (found, cause in reply["error"]["message"], served.bodies) == (status, True, [])


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"store": False}, "`store: false`"),
        ({"truncation": "auto"}, "`truncation`"),
        ({"include": ["message.output_text.logprobs"]}, "Log probabilities"),
        ({"text": {"verbosity": "low"}, "service_tier": "flex"}, "`service_tier`, `text.verbosity`"),
        ({"not_yet_invented": 1}, "`not_yet_invented`"),
    ],
)
async def test_a_field_that_is_not_applied_is_named(served, fields, said):
    _, reply = await served.call("POST", "/v1/responses", {"model": "tier/small", "input": QUESTION} | fields)
    [note] = reply["innerpond"]["degraded"]
    assert (reply["status"], said in note) == ("completed", True)


async def test_the_defaults_that_clients_send_pass_without_remark(served):
    reply = await served.client.responses.create(
        model="tier/small",
        input=[{"type": "item_reference", "id": "rs_1"}, *ASK],
        conversation=None,
        prompt=None,
        include=["reasoning.encrypted_content"],
        store=True,
        truncation="disabled",
        top_logprobs=0,
        service_tier="auto",
        text={"verbosity": "medium"},
        prompt_cache_key="thread",
        user="ann",
        extra_body={"client_metadata": {"window": "1"}},
    )
    assert (reply.status, reply.innerpond["degraded"]) == ("completed", [])


async def test_parse_works_on_both_routes_though_the_model_first_gets_it_wrong(served):
    wrong = iter(['{"go": "maybe"}', None, "Certainly!", '```json\n{"go": true, "reasons": []}\n```'])
    served.behave = lambda body: quick(
        text=next(wrong) if "Verdict" in str(body.get("response_format")) else None
    )
    chat = await served.client.chat.completions.parse(
        model="innerpond", messages=ASK, response_format=Verdict
    )
    assert chat.choices[0].message.parsed.reasons
    assert chat.innerpond["report"]["disagreements"]
    response = await served.client.responses.parse(model="innerpond", input=QUESTION, text_format=Verdict)
    assert response.output_parsed == Verdict(go=True, reasons=[])
    served.behave = lambda body: quick(text="No.")
    with pytest.raises(openai.InternalServerError, match="not valid JSON"):
        await served.client.chat.completions.parse(model="tier/small", messages=ASK, response_format=Verdict)


async def test_a_schema_can_neither_fetch_a_url_nor_hold_the_server(served, monkeypatch):
    monkeypatch.setattr(json_validation, "_LIMITS_S", (0.05, 0.1))
    vendor = await Vendor(lambda _: web.json_response({})).start(served.exits)
    served.behave = lambda body: quick(text=json.dumps("a" * 60 + "!"))
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    fork = {
        "$defs": {f"n{n}": {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)} | {"n40": False}
    }
    for schema, status in (
        ({"$ref": vendor.url}, 400),
        ({"oneOf": [{"pattern": "^\\p{L}+!$"}, {"pattern": "^1$"}], "items": [{}]}, 200),
        ({"required": ["a"], "$ref": "#/required"}, 400),
        ({"allOf": [dialect | {"pattern": "^(a+)+$"}]}, 502),
        (fork | {"$ref": "#/$defs/n0"}, 502),
    ):
        form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
        assert (await served.post(model="tier/small", response_format=form)).status == status, schema
    assert vendor.requests == []


def calls_a_tool(provider):
    if provider == "anthropic":
        return [
            {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
            {
                "type": "content_block_start",
                "index": 1,
                "content_block": {"type": "tool_use", "id": "c1", "name": "weather"},
            },
            *(
                {"type": "content_block_delta", "index": 1, "delta": {"partial_json": p}}
                for p in ('{"city"', ': "Oslo"}')
            ),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        ]
    pieces = [
        {"id": "c1", "function": {"name": "weather", "arguments": '{"city"'}},
        {"function": {"arguments": ': "Oslo"}'}},
    ]
    return [
        *(delta(tool_calls=[piece | {"index": 0}]) for piece in pieces),
        delta("tool_calls"),
        usage(),
        DONE,
    ]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_tier_passes_tool_calls_through(stack, provider):
    vendor = await front(stack, provider, lambda _: calls_a_tool(provider))
    ask = {"model": "tier/large", "tools": CHAT_TOOLS, "tool_choice": "required"}
    async with stack.client.chat.completions.stream(messages=ASK, **ask) as stream:
        [choice] = (await stream.get_final_completion()).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.id, json.loads(call.function.arguments)) == (
        "tool_calls",
        "c1",
        {"city": "Oslo"},
    )
    result = {"role": "tool", "tool_call_id": "c1", "content": "Snow."}
    await stack.client.chat.completions.create(messages=[*ASK, choice.message, result], **ask)
    sent = vendor.bodies[-1]
    if provider == "anthropic":
        assert (sent["tools"][0]["input_schema"], sent["tool_choice"]) == (
            WEATHER["parameters"],
            {"type": "any"},
        )
        assert sent["messages"][1]["content"] == [
            {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
        ]
        assert sent["messages"][2]["content"] == [
            {"type": "tool_result", "tool_use_id": "c1", "content": "Snow."}
        ]
    else:
        assert (sent["tools"], sent["tool_choice"], sent["messages"][2]) == (CHAT_TOOLS, "required", result)


async def test_a_response_calls_a_tool_and_takes_its_result(stack):
    vendor = await front(stack, "openai", (calls_a_tool("openai"), says("Cold.")))
    async with stack.client.responses.stream(
        model="tier/large", input="Weather?", tools=FLAT_TOOLS
    ) as stream:
        first = await stream.get_final_response()
    output = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Snow."}
    second = await stack.client.responses.create(
        model="tier/large", input=[output], previous_response_id=first.id, tools=FLAT_TOOLS
    )
    assert (second.output_text, [m["role"] for m in vendor.bodies[-1]["messages"]]) == (
        "Cold.",
        ["user", "assistant", "tool"],
    )


async def test_a_debate_goes_ahead_without_tools_that_it_cannot_use_and_says_so(served):
    reply = await served.ask(tools=[{"type": "web_search"}])
    assert reply.innerpond["degraded"] == ["The tools on offer were not used."]
    assert not any("tools" in body for body in served.bodies)
