import json

import pytest

from innerpond.auto.answers import normal_form, short_answer
from tests.harness import prompt, quick


def script(stack, verdict, **answers):
    def behave(body):
        if "Sort the user's message" in prompt(body):
            return quick(text=verdict if isinstance(verdict, str) else json.dumps(verdict))
        return (
            quick() if "member of a panel" in prompt(body) else quick(text=answers.get(body["model"], "Hm."))
        )

    stack.behave = behave


def models(stack):
    return [body["model"] for body in stack.bodies]


async def test_a_greeting_costs_one_small_call(served):
    script(served, {"kind": "greeting", "reply": "Hello there!"})
    streamed = await served.stream(model="innerpond/auto")
    assert (streamed.content, models(served), streamed.account["mode"]) == (
        "Hello there!",
        ["small"],
        "direct",
    )


@pytest.mark.parametrize(
    ("verdict", "options", "mode", "panel"),
    [
        ({"kind": "decision", "stakes": "high", "panel": "tech-choice"}, {}, "debate", "tech-choice"),
        ({"kind": "decision", "stakes": "high", "panel": "made-up"}, {}, "debate", "pond"),
        ({"kind": "decision", "stakes": "low", "reversible": True, "uncertain": False}, {}, "direct", None),
        ({"kind": "decision", "stakes": "high"}, {"max_rounds": 0}, "direct", None),
        ({"kind": "ideas"}, {}, "brainstorm", "brainstorm"),
        ({"kind": "writing"}, {}, "direct", None),
    ],
)
async def test_the_coordinator_picks_the_mode(served, verdict, options, mode, panel):
    script(served, verdict)
    account = (await served.ask("innerpond/auto", options=options)).innerpond
    assert (account["mode"], account["panel"], bool(account["report"])) == (mode, panel, bool(panel))
    assert served.rows()[0].panel == panel


@pytest.mark.parametrize("verdict", [{"kind": "lookup"}, "{garbage", {"kind": ["lookup"]}])
async def test_two_cheap_answers_that_agree_are_the_answer(served, verdict):
    script(served, verdict, small="Answer: 1,200", medium="It adds up.\nAnswer: **1200**.")
    reply = await served.ask("innerpond/auto")
    assert reply.choices[0].message.content.startswith("It adds up.")
    assert sorted(models(served)) == ["medium", "small", "small"]


@pytest.mark.parametrize(
    ("large", "options", "mode"),
    [("Answer: 2", {}, "direct"), ("Answer: 3", {}, "debate"), ("3", {"max_rounds": 0}, "direct")],
)
async def test_disagreement_escalates(served, large, options, mode):
    script(served, {"kind": "lookup"}, small="Answer: 1", medium="Answer: 2", large=large)
    streamed = await served.stream(model="innerpond/auto", innerpond=options)
    assert streamed.account["mode"] == mode
    assert streamed.content == large.removeprefix("Answer: ") or mode == "debate"
    assert "Answer: 1" in streamed.reasoning


async def test_with_no_medium_tier_the_second_opinion_is_still_cheap(stack):
    endpoints = {name: stack.endpoint("small", model=name) for name in ("a", "b")} | {
        "l": stack.endpoint("large")
    }
    await stack.serve(endpoints)
    script(stack, {"kind": "lookup"}, a="Answer: 1", b="Answer: 1")
    for _ in range(3):
        await stack.ask("innerpond/auto")
        assert sorted(models(stack)[-2:]) == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ('{"reasoning": "...", "answer": "[1, 2]"}', "So the answer is [1,2].", True),
        ("\\boxed{0.50}", "答案：0.5", True),
        ("Paris.", "Answer: 'paris'", True),
        ("Answer: 007", "Answer: 7", False),
        ("Answer: aBC", "Answer: abc", False),
        ("Answer:\n```python\n[1]\n```", "Answer:\n```python\n[9]\n```", False),
        ("The answer is:\n\\[\n42\n\\]", "42", True),
        ("1 1/2", "11/2", False),
        ("Answer: -3", "Answer: 3", False),
    ],
)
def test_sameness(first, second, is_same):
    assert (normal_form(short_answer(first)) == normal_form(short_answer(second))) == is_same


async def test_the_coordinator_sees_a_question_that_follows_a_long_document(served):
    script(served, {"kind": "writing"})
    await served.ask(
        "innerpond/auto", [{"role": "user", "content": "Minutes. " * 2500 + "\n\nShould we sell?"}]
    )
    assert "Should we sell?" in prompt(served.bodies[0])


@pytest.mark.parametrize(
    ("draft", "reply"),
    [
        ("Answer: 北京", "北京"),
        ("It adds up.\n\n**Answer:** 12", "It adds up.\n\n12"),
        ("It adds up.\n**Answer: 12**", "It adds up.\n12"),
        ("It adds up. Final answer: **12**", "It adds up. **12**"),
        ("2 + 2 = 4 Answer: 4", "2 + 2 = 4 4"),
        ("It adds up.\n- Answer: 4", "It adds up.\n4"),
        ("*Answer:* 4", "4"),
        ("__Answer:__ 4", "4"),
        ("`Answer: 4`", "4"),
        ("是四，答案：4", "是四，4"),
        ("首都是北京。答案：北京", "首都是北京。北京"),
    ],
)
async def test_the_marker_is_not_left_in_the_reply(served, draft, reply):
    script(served, {"kind": "lookup"}, small=draft, medium=draft)
    assert (await served.stream(model="innerpond/auto")).content == reply


@pytest.mark.parametrize(
    ("message", "panel"), [("Should we sell?", "pond"), ("Merge?\nx = eval(y)", "code-review")]
)
async def test_only_a_message_with_lines_is_reviewed_as_code(served, message, panel):
    script(served, {"kind": "decision", "stakes": "high", "reversible": False, "panel": "code-review"})
    assert (await served.ask("innerpond/auto", [{"role": "user", "content": message}])).innerpond[
        "panel"
    ] == panel
