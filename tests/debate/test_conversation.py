"""What needs no debate, and what a follow-up builds on."""

import json

import pytest

from tests.debate.cast import kind_of
from tests.harness import QUESTION, prompt, quick

EARLIER = [
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": "Move in spring [T4], not before [T2, T3]."},
]


@pytest.fixture
async def decide(stack):
    return await stack.serve(defaults={"panel": None})


async def ask(stack, message, history=(), model="innerpond"):
    return (await stack.ask(model, [*history, {"role": "user", "content": message}])).innerpond


@pytest.mark.parametrize("model", ["innerpond", "innerpond/pond", "innerpond/council"])
@pytest.mark.parametrize(
    ("message", "history"),
    [
        ("hi", []),
        ("Hello there! How are you?", []),
        ("你好！", []),
        ("Thank you so much", EARLIER),
        ("thanks, shorter please", EARLIER),
        ("Could you translate that into Spanish?", EARLIER),
        ("谢谢，请再简短一点", EARLIER),
    ],
)
async def test_a_greeting_or_a_rewording_costs_one_call(decide, model, message, history):
    account = await ask(decide, message, history, model)
    assert (account["mode"], len(decide.bodies)) == ("direct", 1)
    assert all(earlier["content"] in prompt(decide.bodies[0]) for earlier in history)


@pytest.mark.parametrize(
    ("message", "history", "kind"), [("Habari", [], "greeting"), ("Mach es kürzer", EARLIER, "rework")]
)
async def test_in_other_words_it_costs_two(decide, message, history, kind):
    decide.behave = lambda body: quick(
        text=json.dumps({"kind": kind}) if kind_of(body) == "sorting" else None
    )
    account = await ask(decide, message, history)
    assert (account["mode"], [call["tier"] for call in account["calls"]]) == ("direct", ["small", "large"])


@pytest.mark.parametrize(
    ("message", "history", "verdict"),
    [
        ("Hi, should we hire?", [], "greeting"),
        ("Shorter please", [], "rework"),
        ("Thanks. And with half the team?", EARLIER, "question"),
        ("Is a shorter migration safer?", EARLIER, "unsure"),
        ("Should we translate the app into Spanish?", [], "rework"),
    ],
)
async def test_when_in_doubt_it_is_debated(decide, message, history, verdict):
    decide.behave = lambda body: quick(
        text=json.dumps({"kind": verdict}) if kind_of(body) == "sorting" else None
    )
    assert (await ask(decide, message, history))["mode"] == "debate"


@pytest.mark.parametrize("model", ["innerpond", "innerpond/pond"])
async def test_a_follow_up_builds_on_the_earlier_answer_without_its_turn_ids(decide, model):
    await ask(
        decide,
        "And if we had only half the team, and the audit came a month sooner than planned?",
        EARLIER,
        model,
    )
    debated = [prompt(body) for body in decide.bodies if kind_of(body) != "sorting"]
    assert len(debated) > 8
    assert all("Move in spring, not before." in text for text in debated)


async def test_a_translation_has_room_for_the_whole_answer(decide):
    history = [EARLIER[0], {"role": "assistant", "content": "Move in spring. " * 400}]
    await ask(decide, "Translate it into Spanish", history)
    assert decide.bodies[0]["max_tokens"] >= 3200


async def test_a_greeting_to_auto_costs_two_calls_even_if_its_sorting_fails(decide):
    decide.behave = lambda body: quick(text="{" if "response_format" in body else "Hello!")
    assert len((await ask(decide, "Hi", model="innerpond/auto"))["calls"]) == 2
