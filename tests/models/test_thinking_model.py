"""Opt-in, as it needs SmolLM3-3B (6 GB) and some minutes: set INNERPOND_TEST_THINKING_MODEL=1."""

import json
import os

import pytest

from tests.fetch_models import THINKING
from tests.harness import ASK
from tests.models.server import serving
from tests.routing.test_vendors import WEATHER

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("INNERPOND_TEST_THINKING_MODEL"), reason="set INNERPOND_TEST_THINKING_MODEL"
    ),
    pytest.mark.timeout(1800),
]
CAPITAL = [{"role": "user", "content": "Capital of Australia?"}]


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    config = {"endpoints": {"local": {"engine": "llamacpp", "model": THINKING, "tier": "small"}}}
    with serving(tmp_path_factory.mktemp("thinking"), config, flags=["--no-ray"]) as server:
        yield server.client.chat.completions.create


def test_a_short_question_is_answered(create):
    reply = create(model="tier/small", messages=CAPITAL, max_tokens=40, temperature=0)
    assert "Canberra" in reply.choices[0].message.content
    [call] = reply.innerpond["calls"]
    assert call["completion_tokens"] <= 40


def test_a_debates_turns_are_not_spent_on_thinking(create):
    reply = create(model="innerpond", messages=ASK)
    message = reply.choices[0].message
    print(message.reasoning_content, message.content, sep="\n")
    calls = reply.innerpond["calls"]
    assert {call["status"] for call in calls} == {"ok"}
    assert len(calls) >= 4
    # A token has more than two letters on average, so the text accounts for all that was generated.
    written = message.reasoning_content + message.content
    assert sum(call["completion_tokens"] for call in calls) < len(written) / 2
    assert "think>" not in written


def test_a_tool_call_comes_back_as_one(create):
    messages = [{"role": "user", "content": "What is the weather in Paris now?"}]
    called = create(model="tier/small", messages=messages, tools=[WEATHER], temperature=0).choices[0]
    [call] = called.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})
    messages += [called.message, {"role": "tool", "tool_call_id": call.id, "content": "Sunny, 21 C."}]
    answered = create(model="tier/small", messages=messages, tools=[WEATHER], temperature=0).choices[0]
    assert "21" in answered.message.content


def test_it_thinks_when_asked_to(create):
    reply = create(model="tier/small", messages=CAPITAL, max_tokens=40, temperature=0, reasoning_effort="low")
    assert "Canberra" in reply.choices[0].message.content
    assert reply.innerpond["calls"][0]["completion_tokens"] > 40
