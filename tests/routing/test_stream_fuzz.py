"""Whatever a provider sends, an attempt ends in a reply or a `Fault`, with a usage that can be stored.

INNERPOND_TEST_FUZZ_S makes it go on for that many seconds.
"""

import json
import os
import random
import time

import pytest

from innerpond.model import Call, Message, Tools
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.presets import PRESETS
from innerpond_router.providers import anthropic, chat_reply, faults, responses
from innerpond_router.providers.attempt import Attempt, Thinking
from innerpond_router.providers.faults import Fault
from innerpond_router.providers.stream import BodyParser
from tests.routing import test_anthropic
from tests.routing.vendor import delta, usage

TOOLS = Tools(({"name": "f", "parameters": {"properties": {"a": {"type": "integer"}}}},))
COUNTS = {"input_tokens": 5, "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2}}
CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
ERROR = {
    "error": {"message": "x", "code": 429, "param": "p", "metadata": {"raw": "{}"}, "detail": [{"loc": []}]}
}
SEEDS = {
    chat_reply.read: [
        delta(content="Yes", reasoning="hm", reasoning_details=[{}]),
        delta(content=[{"type": "thinking", "thinking": [{"text": "x"}]}, {"text": "y"}]),
        delta(
            tool_calls=[
                {"index": 0, "id": "a", "extra_content": {}, "function": {"name": "f", "arguments": "{"}}
            ]
        ),
        {
            "choices": [{"message": {"content": "Yes", "function_call": {"name": "f"}}}],
            "service_tier": "flex",
        },
        delta("stop"),
        usage(cost=1, is_byok=True, cost_details={"upstream_inference_cost": 1}, total_tokens=1),
        ERROR,
    ],
    anthropic.read: [
        *(event for event in test_anthropic.says() if isinstance(event, dict)),
        {
            "type": "content_block_start",
            "index": 2,
            "content_block": {"type": "tool_use", "id": "a", "name": "f"},
        },
        {"type": "content_block_delta", "index": 2, "delta": {"partial_json": "{}", "signature": "s"}},
        {"type": "message", "content": [{"type": "text", "text": "x", "input": {}}], "usage": COUNTS},
        ERROR | {"type": "error"},
    ],
    responses.read: [
        {"type": "response.output_item.added", "output_index": 0, "item": {"type": "reasoning"}},
        {"type": "response.output_text.delta", "delta": "Yes"},
        {"type": "response.output_item.done", "output_index": 1, "item": CALL},
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": "{"},
        {"type": "response.completed", "response": {"usage": COUNTS, "incomplete_details": {"reason": None}}},
        {"type": "response.failed", "response": ERROR},
    ],
}
TAGS = "<think> </think> <thought> [THINK] <tool_call> </tool_call> <function=f> </function> <parameter=a>"
MARKUP = [*TAGS.split(), "[TOOL_CALLS]", '{"name":"f"', ',"arguments":', *'{}[]"`\\你\0', "1e999", "length"]
ODD = [None, True, -1, 0.5, 2**63, 1e300, "", "9" * 30, "inf", "nan", [], {}, [[]], [None], {"": {}}]


def mutated(rng, value):
    if rng.random() < 0.04:
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {key: mutated(rng, item) for key, item in value.items() if rng.random() > 0.03}
    if isinstance(value, list):
        return [mutated(rng, item) for item in value * rng.choice([1, 1, 2])]
    if isinstance(value, str) and len(value) < 4 and rng.random() < 0.6:
        return "".join(rng.choices(MARKUP, k=rng.randint(1, 6)))
    return value


def some_lines(rng, seeds):
    chunks = seeds[:-1] if rng.random() < 0.5 else rng.choices(seeds, k=rng.randint(1, 8))
    for chunk in chunks:
        text = json.dumps(mutated(rng, chunk), indent=rng.choice([None] * 30 + [1]))
        line = bytearray((rng.choice(["data: "] * 12 + ["", "error:", "\ufeffdata:"]) + text).encode())
        if rng.random() < 0.02:
            line[rng.randrange(len(line))] = rng.randrange(256)
        yield from bytes(line).split(b"\n")
    yield rng.choice([b"data: [DONE]", b""])


def check_case(seed):
    rng = random.Random(seed)
    read, seeds = rng.choice(list(SEEDS.items()))
    preset = rng.choice(list(PRESETS.values()))
    call = Call(
        *("T1", "r", (Message("user", ("Hi",)),), "small", rng.choice([1, 50])),
        tools=rng.choice([None, TOOLS]),
        response_format=rng.choice([None, {"type": "json_object"}]),
    )
    thinking = Thinking(tokens=rng.choice([0, 100]), expects_lone_close=rng.random() < 0.2)
    attempt = Attempt(Endpoint("e", "small", "m", "", preset=preset), call, 100, thinking, billed="yes")
    body = BodyParser(attempt, read)
    try:
        for line in some_lines(rng, seeds):
            body.add(line)
        body.end()
        attempt.end()
    except Fault as fault:
        str(fault).encode()
    else:
        json.dumps([attempt.text, *map(repr, attempt.tool_calls)], ensure_ascii=False).encode()
    used = attempt.best_usage()
    assert 0 <= used.cached_tokens + used.cache_write_tokens <= used.prompt_tokens < 10_000
    assert 0 <= used.reasoning_tokens <= used.completion_tokens < 10_000
    assert attempt.cost_usd is None or (attempt.cost_usd.is_finite() and attempt.cost_usd >= 0)
    headers = {"retry-after": str(rng.choice(ODD))}
    faults.from_status(preset, rng.choice([400, 429, 500]), json.dumps(mutated(rng, ERROR)).encode(), headers)


@pytest.mark.timeout(3600)
async def test_no_reply_breaks_the_reader():
    stop_at = time.monotonic() + float(os.environ.get("INNERPOND_TEST_FUZZ_S", 0))
    seed = 0
    while seed < 5000 or time.monotonic() < stop_at:
        try:
            check_case(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seed += 1
    print(f"{seed} cases")
