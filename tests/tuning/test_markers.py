"""The line that `auto` asks its trial answers to end with never reaches the user as a label."""

import pytest

from innerpond.auto.answers import short_answer, without_marker
from tests.tuning.test_following import AUTO, SETTINGS, endpoints, script, write_policy

FORMS = [
    "Answer: 北京",
    "Answer：北京",
    "Answer : 北京",
    "answer: 北京",
    "FINAL ANSWER: 北京",
    "The final answer: 北京",
    "**Answer: 北京**",
    "**Answer:**北京",
    "**Answer**: 北京",
    "**Answer: 北京",
    "> ***Answer:*** 北京",
    "### Answer\n北京",
    "**Final Answer**\n\n北京",
    "Answer: Answer: 北京",
    "Answer: <short answer>北京</short answer>",
    "```\nAnswer: 北京\n```",
    "答案：北京",
    "**答案：北京**",
    "最终答案：北京",
    "简短回答：北京",
    "答：北京",
    "【答案】北京",
    "答え：北京",
    "정답: 北京",
    "Réponse : 北京",
    "Respuesta corta: 北京",
    "**Antwort:** 北京",
    "Ответ: 北京",
]


@pytest.mark.parametrize("line", FORMS)
@pytest.mark.parametrize("before", ["", "It is in the north.\n\n"])
def test_only_the_label_goes(before, line):
    assert without_marker(before + line) == before + "北京"


@pytest.mark.parametrize(
    ("draft", "reply"),
    [
        ("Es Madrid. Respuesta: Madrid", "Es Madrid. Madrid"),
        ("**首都是北京。**答案：北京", "**首都是北京。**北京"),
        ("Answer: 北京\n\n它在北方。\n\nAnswer: 北京", "北京\n\n它在北方。\n\n北京"),
        ("答案：北京\nAnswer: Beijing", "北京\nBeijing"),
        ("北京。\nAnswer:", "北京。"),
        ("**Answer: 4** of them", "4 of them"),
        ("_Answer: snake_case_", "snake_case"),
        ("*Answer: 2*3*", "2*3"),
        ("Answer: -3", "-3"),
        ("Answer: Antwort", "Antwort"),
        ("Answer:\n```yaml\nanswer: 42\n```", "```yaml\nanswer: 42\n```"),
    ],
)
def test_the_answer_stays_whole(draft, reply):
    assert without_marker(draft) == reply


@pytest.mark.parametrize(
    "text",
    [
        "Here is the answer: no.",
        "Hier ist die Antwort: Berlin.",
        "这道题的答案：北京。",
        "这道题的正确答案：北京。",
        "他回答：不去。",
        'Use print("Answer:", x).',
        "```python\n# Answer: below\nanswer: int = 4\n```",
        "**Answer**",
    ],
)
def test_prose_and_code_are_left_alone(text):
    assert without_marker(text) == text


@pytest.mark.parametrize("line", ["Respuesta: Madrid", "**Réponse : Madrid**", "答：Madrid"])
def test_a_translated_label_marks_the_answer_to_compare(line):
    assert short_answer(f"Está en el centro.\n{line}") == "Madrid"


@pytest.fixture(params=["tuned", "untuned"])
async def auto(stack, request):
    write_policy()
    return await stack.serve(endpoints(stack), **(SETTINGS if request.param == "tuned" else {}))


async def test_a_look_up_has_no_label_whether_streamed_or_not(auto):
    for draft, answer in [("Answer: 北京", "北京"), ("**最终答案：北京**", "北京"), ("Respuesta: 4", "4")]:
        script(auto, **dict.fromkeys(["a", "b", "c"], draft))
        reply = await auto.ask(AUTO)
        assert reply.choices[0].message.content == answer
        assert (await auto.stream(model=AUTO)).content == answer
        assert reply.usage.completion_tokens > reply.usage.completion_tokens_details.reasoning_tokens


@pytest.mark.parametrize("empty", ["Answer:", "Answer: <short answer>"])
async def test_a_label_with_nothing_after_it_is_no_answer(auto, empty):
    script(auto, a=empty, b=empty, c=empty, big="北京")
    reply = await auto.ask(AUTO, options={"max_rounds": 0})
    assert reply.choices[0].message.content == "北京"
