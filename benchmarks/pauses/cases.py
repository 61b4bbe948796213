"""The worst requests, and the worst replies from a provider, that keep within the stated limits."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

Json = dict[str, Any]
Reply = Callable[[Json], Iterable[bytes]]  # from the call's body, the bytes to send

_BODY_BYTES = 1_040_000
_CHARS_PER_TOKEN = 8
_QUESTION = "Should we move the billing service to Postgres?"
_DIFF = "Review this.\n--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,49000 @@\n" + "+x\n" * 49_000


def streamed(text: str, piece: int) -> Iterator[bytes]:
    """As a chat completion stream, in large writes, so that many pieces are read at once."""

    def line(delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return b"data: " + orjson.dumps({"choices": [choice]}) + b"\n\n"

    for start in range(0, len(text), piece * 1000):
        block = text[start : start + piece * 1000]
        yield b"".join(line({"content": block[at : at + piece]}) for at in range(0, len(block), piece))
    yield line({}, "stop") + b"data: [DONE]\n\n"


def says(text: str) -> Reply:
    return lambda call: streamed(text, 1000)


def repeats(unit: str, opening: str = "Keep it as it is. ", piece: int = 64) -> Reply:
    """As much as the call's token limit could hold. A `#` in the unit counts up."""

    def reply(call: Json) -> Iterator[bytes]:
        size = (call.get("max_tokens") or call["max_completion_tokens"]) * _CHARS_PER_TOKEN
        return streamed(filled(unit, size - 100, opening) + " end.", piece)

    return reply


def filled(unit: str, size: int = _BODY_BYTES, opening: str = "") -> str:
    """At most `size` bytes, once it is written as JSON."""
    count = size // (len(orjson.dumps(unit.replace("#", "123456"))) - 2)
    if "#" not in unit:
        return opening + unit * count
    return opening + "".join(unit.replace("#", str(number)) for number in range(count))


@dataclass(frozen=True)
class Case:
    """One request, and the provider's reply to each call that it leads to."""

    name: str
    body: Callable[[], Json]
    reply: Reply = says("Move it, since one database is simpler to run than two.")  # noqa: RUF009
    path: str = "/v1/chat/completions"
    status: int = 200  # the provider's
    content_type: str = "text/event-stream"


def chat(model: str = "innerpond", question: str = _QUESTION, **fields: Any) -> Json:
    return {"model": model, "messages": [{"role": "user", "content": question}]} | fields


def _asking(model: str, unit: str) -> Json:
    return chat(model, filled(unit, opening="Why? ") + "x")


def _after(unit: str, count: int = 1) -> Json:
    earlier = {"role": "assistant", "content": "a" + filled(unit, _BODY_BYTES // count - 50)}
    return chat(messages=[*[earlier] * count, {"role": "user", "content": _QUESTION}])


def _calls(call: Json, count: int) -> Json:
    messages = [
        {"role": "user", "content": _QUESTION},
        {"role": "assistant", "tool_calls": [call] * count},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ]
    return chat("tier/small", messages=messages)


def _panel(
    kind: str, speakers: int = 2, tokens: int = 32_000, question: str = _QUESTION, **more: Any
) -> Json:
    role = {"mission": "Speak.", "max_tokens": tokens}
    roles = {f"r{number}": role for number in range(speakers)}
    roles["writer"] = role | {"duty": "report"}
    if kind == "debate" and speakers == 2:
        roles |= {duty: role | {"duty": duty} for duty in ("brief", "observe")}
    panel = {"name": "p", "kind": kind, "rounds": 2, "roles": roles} | more
    return chat(question=question, innerpond={"panel": panel})


def _schema(schema: Json) -> Json:
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    return chat("tier/small", response_format=form, max_tokens=130_000)


def _properties(count: int) -> Json:
    return {"type": "object", "properties": {f"p{number}": {"type": "string"} for number in range(count)}}


def _tools() -> Json:
    tool = {"type": "function", "function": {"name": "f", "parameters": _properties(320)}}
    return chat("tier/small", tools=[tool] * 128)


ORDINARY = Case("ordinary", chat)
_UNITS = {
    "spaces": " ",
    "line breaks": "\n",
    "one-letter lines": "a\n",
    "brackets": "[",
    "backticks": "`",
    "tags": "<note",
    "labels": "[T#]",
    "new words": "w# ",
    "accents": "\u0315\u0300",
    "ligatures": "\ufdfa",
    "escapes": "\\[",
}
_FORK = {f"n{depth}": {"anyOf": [{"$ref": f"#/$defs/n{depth + 1}"}] * 2} for depth in range(40)}
_ROWS = orjson.dumps([{"id": number} for number in range(50_000)]).decode()

_REQUESTS = [
    Case("request: 340,000 empty tool calls", partial(_calls, {}, 340_000)),
    Case("request: 10,000 empty tool calls", partial(_calls, {}, 10_000)),
    Case("request: 10,000 tool calls", partial(_calls, {"id": "c", "function": {"name": "f"}}, 10_000)),
    Case("request: 99,000 empty lists", lambda: chat(extra=[[[]] * 9900] * 10)),
    Case("request: 128 large tools", _tools),
    Case("request: 999 messages", partial(_after, "[T#] ", 999)),
    Case("request: unknown stages", lambda: _panel("debate", tasks={f"{n}" * 50: "x" for n in range(100)})),
    Case("request: 15 speakers", partial(_panel, "debate", 15, 300, filled("w# ", 1_000_000), rounds=8)),
    Case("request: a long diff", partial(chat, "innerpond/code-review", _DIFF)),
    Case("request: 14,000 files", lambda: chat("innerpond/code-review", filled("\n\nFile #/a:\nx", 300_000))),
    Case(
        "request: a long file name",
        lambda: chat("innerpond/code-review", _DIFF.replace("a.py", "a" * 300_000)),
    ),
    Case(
        "request: 1,000 items on Responses",
        lambda: {"model": "innerpond", "input": [{"role": "user", "content": "w " * 500}] * 999},
        path="/v1/responses",
    ),
    *(
        Case(f"question: {name}, to {model}", partial(_asking, model, unit))
        for name, unit in _UNITS.items()
        for model in ("innerpond", "innerpond/auto", "innerpond/code-review")
    ),
    *(Case(f"history: {name}", partial(_after, unit)) for name, unit in _UNITS.items()),
]
_SCHEMAS = [
    Case("schema: unique items", partial(_schema, {"uniqueItems": True}), says(_ROWS)),
    Case("schema: 9,000 properties", partial(_schema, _properties(9000)), says("{}")),
    Case(
        "schema: forks", partial(_schema, {"$defs": _FORK | {"n40": False}, "$ref": "#/$defs/n0"}), says("1")
    ),
    Case("schema: backtracking", partial(_schema, {"pattern": "^(a*)*\\1$"}), says(f'"{"a" * 99}!"')),
    Case(
        "schema: spaces",
        lambda: _schema({}) | {"response_format": {"type": "json_object"}},
        repeats(" ", "{"),
    ),
]
_SPEAKERS: dict[str, Callable[[], Json]] = {
    "a report": partial(_panel, "debate"),
    "an answer": lambda: (
        _panel("decide", style="answer") | {"max_tokens": 130_000, "stop": ["a" * 200, "zz"]}
    ),
    "auto": partial(chat, "innerpond/auto", max_tokens=130_000),
}
_FINDING = '{"issue":"x","where":"a.py:#","severity":"high"},'
_TEXTS = [
    *(
        Case(f"model text: {name}, in {place}", body, repeats(unit))
        for (name, unit), (place, body) in itertools.product(_UNITS.items(), _SPEAKERS.items())
    ),
    Case("model text: a letter at a time", partial(_panel, "debate", tokens=4000), repeats("<a ", piece=1)),
    Case("model text: 15 long speakers", partial(_panel, "debate", 15, 4000), repeats("w#. ")),
    Case(
        "model text: report rows",
        _SPEAKERS["a report"],
        repeats('"a#",', '{"recommendation":"Go.","risks":['),
    ),
    Case("model text: report labels", _SPEAKERS["a report"], repeats("[T#]", '{"recommendation":"Go ')),
    Case("model text: report escapes", _SPEAKERS["a report"], repeats("\\", '{"recommendation":"Go ')),
    Case(
        "model text: findings", partial(_panel, "review", question=_DIFF), repeats(_FINDING, '{"findings":[')
    ),
    Case("model text: boxes", _SPEAKERS["auto"], repeats("\\boxed{a{}")),
    Case("model text: markers", _SPEAKERS["auto"], repeats("Answer: ")),
]

_LINE_BYTES = 2_000_000
_OFFERS_A_TOOL = partial(
    chat, "tier/small", tools=[{"type": "function", "function": {"name": "f"}}], max_tokens=130_000
)


def _in_one_chunk(delta: Callable[[], Json]) -> Reply:
    return lambda call: [
        b"data: " + orjson.dumps({"choices": [{"delta": delta(), "finish_reason": "stop"}]}) + b"\n"
    ]


def _without_end(unit: bytes) -> Reply:
    return lambda call: itertools.repeat(unit * (200_000 // len(unit)), 200)


_WIRE = [
    Case(
        "wire: one long text",
        _OFFERS_A_TOOL,
        _in_one_chunk(lambda: {"content": filled("\ufdfa", _LINE_BYTES)}),
    ),
    Case("wire: long thinking", chat, _in_one_chunk(lambda: {"reasoning": filled("你a", 260_000)})),
    Case("wire: 400,000 parts", _OFFERS_A_TOOL, _in_one_chunk(lambda: {"content": ["a"] * 400_000})),
    Case("wire: 49,000 empty lists", chat, _in_one_chunk(lambda: {"other": [[]] * 49_000})),
    Case("wire: 600,000 empty lists", _OFFERS_A_TOOL, _in_one_chunk(lambda: {"other": [[]] * 600_000})),
    Case(
        "wire: 50,000 tool calls",
        _OFFERS_A_TOOL,
        _in_one_chunk(lambda: {"tool_calls": [{"function": {"name": "f"}}] * 50_000}),
    ),
    Case("wire: written tool calls", _OFFERS_A_TOOL, repeats('{"name":"f"}', "<tool_call>")),
    Case("wire: unclosed thinking", _OFFERS_A_TOOL, repeats("</thin", "<think>")),
    Case("wire: empty chunks without end", partial(chat, "tier/small"), _without_end(b"data: {}\n")),
    Case("wire: line breaks without end", partial(chat, "tier/small"), _without_end(b"\n")),
    Case("wire: one line without end", chat, _without_end(b"a")),
    Case("wire: a long error", chat, _without_end(b"<exceeds the "), status=400, content_type="text/html"),
]

CASES = [ORDINARY, *_REQUESTS, *_SCHEMAS, *_TEXTS, *_WIRE]
