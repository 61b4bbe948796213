import json

import pytest

from innerpond.text import json_validation
from tests.harness import quick

ROW = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
ROWS = [{"id": number} for number in range(2000)]


def form(schema):
    return {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": schema}}


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"items": ROW}, ROWS, [*ROWS, {"id": "last"}]),
        ({"uniqueItems": True}, ROWS, [*ROWS, ROWS[0]]),
        ({"pattern": "^(?!b)[a-z]+$"}, "abc", "bcd"),
        ({"not": {"type": "string"}}, 1, "1"),
        ({"if": {"minimum": 5}, "then": {"multipleOf": 2}}, 6, 7),
        ({"oneOf": [{"minimum": 1}, {"minimum": 2}]}, 1, 2),
        ({"patternProperties": {"^a": {}}, "additionalProperties": False}, {"ab": 1}, {"b": 1}),
    ],
    ids=["items", "uniqueItems", "pattern", "not", "if", "oneOf", "patternProperties"],
)
async def test_every_keyword_is_checked(schema, right, wrong):
    assert await json_validation.fault_in(json.dumps(right), form(schema)) == ""
    assert (await json_validation.fault_in(json.dumps(wrong), form(schema))).startswith("at $")


async def test_800_rows_with_the_first_one_wrong_are_never_delivered(served):
    served.behave = lambda body: quick(text=json.dumps([{"id": "x"}, *ROWS[:799]]))
    response = await served.post(model="tier/small", response_format=form({"items": ROW}), max_tokens=9000)
    assert response.status == 502
    assert "$[0].id" in (await response.json())["error"]["message"]


async def test_a_cut_answer_says_so_and_a_stop_sequence_cannot_break_a_whole_one(served):
    served.behave = lambda body: quick(text=json.dumps(ROWS[:20]))
    fields = {"model": "tier/small", "response_format": form({"items": ROW})}
    assert (await served.ask(**fields, max_tokens=20)).choices[0].finish_reason == "length"
    assert (await served.post(**fields, stop=",")).status == 502
    assert (await served.post(**fields, stop=",", max_tokens=20)).status == 502


async def test_an_answer_with_32_000_spaces_is_delivered_whole(served):
    answer = '{"a":' + " " * 32_000 + "1}"
    served.behave = lambda body: quick(text=f"```json\n{answer}\n```")
    reply = await served.ask("tier/small", response_format={"type": "json_object"}, max_tokens=16_000)
    assert reply.choices[0].message.content == answer
