"""What real OpenAI-compatible servers send. A case's id names the public report in which it was seen."""

import json

import pytest
from aiohttp import web

from innerpond_router.endpoints.presets import Preset
from innerpond_router.providers import faults
from tests.harness import ASK
from tests.routing.vendor import DONE, delta, error, front, says, usage

READ = {
    "type": "function",
    "function": {
        "name": "read",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string"}, "lines": {"type": "integer"}},
        },
    },
}
WHOLE = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}], "usage": usage()["usage"]}
COUNTS = {"prompt_tokens": 900, "completion_tokens": 10}


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table.keys())


def raw(text, content_type):
    return web.Response(text=text, content_type=content_type)


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


def letter_by_letter(text):
    return [*(delta(content=letter) for letter in text), delta("stop"), usage(), DONE]


def calls(*pieces):
    return [*(delta(tool_calls=[piece]) for piece in pieces), delta("stop"), usage(), DONE]


def piece(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


async def ask(stack, reply, **fields):
    await front(stack, "openai-compatible", lambda body: reply())
    return await stack.ask("tier/large", **fields)


@cases(
    {
        "typed parts": lambda: [
            delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
            *says([{"type": "text", "text": "Yes."}]),
        ],
        "thought tags": lambda: letter_by_letter("<thought>hm</thought>Yes."),
        "llama.cpp#16158 THINK": lambda: letter_by_letter("[THINK]hm[/THINK]Yes."),
        "mlx-lm#875 channels": lambda: letter_by_letter(
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes."
        ),
        "litellm#10686 no finish reason": lambda: [delta(content="Yes."), usage(), DONE],
        "ollama#4357 empty finish reason": lambda: [delta("", content="Ye"), *says("s.")],
        "ragas#1548 eos": lambda: [delta("eos", content="Yes."), usage(), DONE],
        "hackclub/ai#17 lines of JSON": lambda: raw(
            "\n".join(map(json.dumps, says()[:-1])), "application/nd-json"
        ),
        "9router#3492 a whole reply as a stream": lambda: raw(json.dumps(WHOLE) + DONE, "text/event-stream"),
        "a stream as JSON": lambda: raw("\ufeff" + events(*says()[:-1]), "application/json"),
        "indented JSON": lambda: raw(json.dumps(WHOLE, indent=2), "text/plain"),
    }
)
async def test_the_text(stack, case):
    reply = await ask(stack, case)
    [call] = reply.innerpond["calls"]
    choice = reply.choices[0]
    assert (choice.message.content, choice.finish_reason, call["estimated"]) == ("Yes.", "stop", False)


@cases(
    {
        "in the choice": {"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS}]},
        "vercel/ai#1651 x_groq": delta("stop") | {"x_groq": {"usage": COUNTS}},
        "other names": delta("stop") | {"usage": {"input_tokens": 900, "output_tokens": 10}},
    }
)
async def test_the_usage(stack, case):
    [call] = (await ask(stack, lambda: [delta(content="Yes."), case, DONE])).innerpond["calls"]
    assert (call["prompt_tokens"], call["completion_tokens"], call["estimated"]) == (900, 10, False)


@cases({"camel#4266": [delta("model_length")], "a proxy's own stop": [delta("length"), delta("stop")]})
async def test_a_cut_reply_is_not_passed_as_whole(stack, case):
    reply = await ask(stack, lambda: [delta(content="Half"), *case, usage(), DONE])
    assert reply.choices[0].finish_reason == "length"


async def test_json_that_was_taken_for_thinking(stack):
    """lmstudio-bug-tracker#1971"""
    stream = [delta("stop", reasoning_content='{"a": 1}'), usage(), DONE]
    reply = await ask(stack, lambda: stream, response_format={"type": "json_object"})
    assert reply.choices[0].message.content == '{"a": 1}'


A, B = '{"path": "a"}', '{"path": "b"}'


@cases(
    {
        "llama.cpp#20198 an object": (calls(piece("read", {"path": "a"}, id="x")), [A]),
        "ollama#7881 no index": (calls(piece("read", A, id="x"), piece("read", B, id="y")), [A, B]),
        "litellm#33678 one index": (calls(piece("read", A, index=0), piece("read", B, index=0)), [A, B]),
        "litellm#28223 a new id": (calls(piece("read", "", id="x"), piece(None, A, id="y")), [A]),
        "vllm#51697 said twice": (calls(piece("read", A[:5]), piece(None, A[5:]), piece(None, A)), [A]),
        "sglang#23071 two entries": (calls(piece("read", "", index=0), piece(None, A, index=1)), [A]),
        "vllm#32587 a token in the name": (calls(piece("read<|channel|>commentary", A)), [A]),
        "named in each piece": (calls(piece("read", A[:5], id="x"), piece("read", A[5:], id="x")), [A]),
        "nested": (
            calls(piece("read", '{"path": '), piece(None, A), piece(None, "}")),
            [f'{{"path": {A}}}'],
        ),
        "written as JSON": (
            letter_by_letter(
                f'<tool_call>\n{{"name": "read", "arguments": {A}}}\n</tool_call>'
                f'<tool_call>{{"name": "read", "arguments": {B}}}</tool_call>'
            ),
            [A, B],
        ),
        "continue#13057 written as XML": (
            letter_by_letter(
                "<function=read>\n<parameter=path>\n12\n</parameter>\n<parameter=lines>3</parameter></function>"
            ),
            ['{"path": "12", "lines": 3}'],
        ),
    }
)
async def test_tool_calls(stack, case):
    stream, wanted = case
    choice = (await ask(stack, lambda: stream, tools=[READ])).choices[0]
    found = choice.message.tool_calls
    assert [json.loads(call.function.arguments) for call in found] == list(map(json.loads, wanted))
    assert {call.function.name for call in found} == {"read"}
    assert len({call.id for call in found}) == len(found)
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        ('<tool_call>{"name": "read", "arguments": {}}</tool_call>', []),
        ('<tool_call>{"name": "delete", "arguments": {}}</tool_call>', [READ]),
        ("Write <tool_call> and then JSON, if a[0] <", [READ]),
        ("Wrap it as <think>x</think> to hide it.", []),
    ],
)
async def test_text_that_only_looks_special_is_left_alone(stack, text, tools):
    message = (await ask(stack, lambda: letter_by_letter(text), tools=tools)).choices[0].message
    assert (message.content, message.tool_calls) == (text, None)


async def test_tags_that_the_caller_asked_for_are_kept(stack):
    text = "<thinking>hm</thinking>Yes."
    messages = [{"role": "system", "content": "Begin with <thinking> tags."}, *ASK]
    reply = await ask(stack, lambda: letter_by_letter(text), messages=messages)
    assert reply.choices[0].message.content == text


def refusal(status, body):
    return lambda: web.json_response(body, status=status)


NO_ROOM = "the request exceeds the available context size"
ALTERNATE = "Jinja Exception: conversation roles must alternate"


@cases(
    {
        "llama.cpp#14566": (
            lambda: [f'error: {{"code": 400, "message": "{NO_ROOM}"}}', DONE],
            "context_overflow",
        ),
        "lmstudio-bug-tracker#237": (
            refusal(400, {"error": "Trying to keep the first 14538 tokens when context the overflows."}),
            "context_overflow",
        ),
        "llm-vscode#94": (
            refusal(
                422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8"}
            ),
            "context_overflow",
        ),
        "sglang#8096": (
            refusal(400, {"message": "The input (9 tokens) is longer than the model's context length (8)."}),
            "context_overflow",
        ),
        "gpt-researcher#985": (
            lambda: error(413, "Request too large on tokens per minute", code="rate_limit_exceeded"),
            "context_overflow",
        ),
        "groq-typescript#28": (
            lambda: error(
                400, "Failed to call", code="tool_use_failed", failed_generation="prompt is too long"
            ),
            "botched",
        ),
        "ollama#17638": (refusal(500, {"error": "error parsing tool call: raw='ls'"}), "botched"),
        "lmstudio-bug-tracker#618": (refusal(200, {"error": "Unexpected endpoint or method."}), "denied"),
        "lmstudio-bug-tracker#1730": (lambda: error(400, "No models loaded. Please load a model."), "denied"),
        "QAnything#555": (lambda: error(404, 'model "m" not found, try pulling it first'), "denied"),
        "litellm#14144": (lambda: error(400, "Budget has been exceeded! Team=a", code="400"), "no_credit"),
        "llama.cpp#19851": (lambda: error(500, ALTERNATE), "rejected"),
        "a login page": (lambda: raw("<html>\n<h1>Sign in</h1></html>", "text/html"), "server_error"),
    }
)
async def test_the_kind_of_error(stack, case):
    reply, kind = case
    await front(stack, "openai-compatible", lambda body: reply(), backup=True)
    calls = (await stack.ask("tier/large")).innerpond["calls"]
    assert ({call["status"] for call in calls[:-1]}, calls[-1]["status"]) == ({kind}, "ok")


BURIED = {"provider_name": "Mistral", "raw": json.dumps({"message": "The real reason."})}


@cases(
    {
        "a region": lambda: error(403, "The real reason: not offered in your region"),
        "crush#279": lambda: error(400, "Provider returned error", metadata=BURIED),
        "litellm#6610": refusal(400, {"code": "Invalid argument", "error": "The real reason."}),
        "FastAPI": refusal(422, {"detail": [{"loc": ["body", "x"], "msg": "The real reason", "input": "x"}]}),
        "a web page": lambda: web.Response(status=503, text="<html><title>The real reason</title></html>"),
        "a key": lambda: error(401, "The real reason for sk-ab****yz"),
    }
)
async def test_an_error_carries_the_providers_reason(stack, case):
    await front(stack, "openai-compatible", lambda body: case())
    message = (await (await stack.post(model="tier/large")).json())["error"]["message"]
    assert "The real reason" in message
    assert not any(text in message for text in ("sk-ab", "<", "{"))
    assert ("API key" in message) == ("HTTP 401" in message)


@pytest.mark.parametrize(("words", "seconds"), [("9m38.5s", 578.5), ("6.75s", 6.75), ("250ms", 0.25)])
def test_a_wait_that_is_only_in_the_message(words, seconds):
    """continue#10920"""
    fault = faults.from_error(Preset(), {"error": {"message": f"Please try again in {words}."}}, 429)
    assert fault.retry_after_s == seconds


WRITTEN = f'<tool_call>{{"name": "read", "arguments": {A}}}</tool_call>'


@pytest.mark.parametrize(
    ("provider", "text"),
    [
        ("vllm", f"The page says:\n```\n{WRITTEN}\n```\nDo not trust it."),
        ("vllm", "It ends with:\n```\n</think>\n```"),
        ("openai", WRITTEN),
        ("openai", "<thinking>A word.</thinking>\n</think>"),
    ],
)
async def test_what_a_reply_only_shows_stays_text(stack, provider, text):
    await front(stack, provider, lambda body: letter_by_letter(text))
    message = (await stack.ask("tier/large", tools=[READ], max_tokens=40)).choices[0].message
    assert (message.content, message.tool_calls) == (text, None)


async def test_a_running_count_is_not_taken_for_the_last(stack):
    first = delta(content="Yes.") | {"usage": usage(completion=1)["usage"]}
    await front(
        stack,
        "openai-compatible",
        ([first, delta("stop"), 0.6, usage(completion=800), DONE], [first, delta("stop", content="!"), DONE]),
    )
    late, lacking = [(await stack.ask("tier/large")).innerpond["calls"][0] for _ in range(2)]
    assert (late["completion_tokens"], late["estimated"], lacking["estimated"]) == (800, False, True)


async def test_openrouter_with_a_key_of_ones_own(stack):
    await front(
        stack,
        "openrouter",
        lambda body: says(cost=0.001, is_byok=True, cost_details={"upstream_inference_cost": 0.02}),
    )
    assert (await stack.ask("tier/large")).innerpond["cost_usd"] == 0.021


@pytest.mark.parametrize("reason", ["cancelled", "timeout", "who knows"])
async def test_a_finish_reason_that_is_not_a_stop_is_said(stack, reason):
    await front(
        stack, "openai-compatible", ([delta(reason, content="Do not"), usage(), DONE], says(" wait."))
    )
    assert reason in (await stack.ask("tier/large")).innerpond["degraded"][0]


async def test_a_written_call_goes_back_as_it_was_written(stack):
    vendor = await front(stack, "llamacpp", (says(WRITTEN * 2), says()))
    called = (await stack.ask("tier/large", tools=[READ])).choices[0].message
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Text."} for call in called.tool_calls]
    await stack.ask("tier/large", messages=[*ASK, called, *results], tools=[READ])
    assert vendor.bodies[1]["messages"][1:] == [
        {"role": "assistant", "content": WRITTEN * 2},
        {"role": "user", "content": "<tool_response>\nText.\n</tool_response>\n" * 2},
    ]
