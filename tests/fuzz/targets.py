"""What must hold of each parser, for any input. Each target builds its input from a string of bytes."""

import copy
import json
from contextlib import suppress

import orjson

from innerpond.auto import answers
from innerpond.changes.parsing import read_change, without_exclusions
from innerpond.changes.parts import split
from innerpond.changes.pasting import as_unchanged
from innerpond.report.draft import ReportDraft
from innerpond.review.locating import located
from innerpond.review.replies import read_claims
from innerpond.text import json_validation, structured
from innerpond_serving.api import responses
from innerpond_serving.api.body import decode
from innerpond_serving.api.chat_request import parse, parse_chat
from innerpond_serving.api.limits import CONVERSATION
from innerpond_serving.api.response_fields import unapplied
from innerpond_serving.errors import RequestError
from innerpond_serving.request import RunRequest

[CODE] = split(read_change("File a.py:\none\ntwo\nthree").files, 1000)

DIFF_PIECES = [
    *("\n", "\n\n", "\r\n", "\r", "\t", " ", "+", "-", "\\", '"', "|", ",", "0", "1", "٣", "²", "9" * 5000),
    *("@@ -1,2 +1,2 @@\n", "@@ -1 +0,0 @@\n", "@@@ -1,2 -1,2 +1,3 @@@\n", "@@ -", " +", " @@", "=== ", "7|"),
    *(
        "--- a/x.py\n",
        "+++ b/x.py\n",
        "+++ /dev/null\n",
        "--- ",
        "+++ ",
        '+++ "b/',
        "\\303",
        "\\N{",
        "\\ud800",
    ),
    *(
        "diff --git a/x b/x\n",
        "index ",
        "\n\nFile a.py:\n",
        "File ",
        ":\n",
        "\x1b[31m",
        "\x1b[",
        "é",
        "\u2028",
    ),
    *("diff --git a/.env b/.env\n", "diff --cc x\n", "rename from .env\n", "GIT binary patch\n"),
    *("commit abcdef1\n", "From abcdef1 \n", "-- \n", "\n\nFile a.lock:\n", "left out as binary\n"),
    *("diff -ru a b\n", "Only in a: x\n", "-----BEGIN PRIVATE KEY-----\n"),
]
JSON_PIECES = [
    *(
        "{",
        "}",
        "[",
        "]",
        '"',
        ":",
        ",",
        "\\",
        "\\u",
        "d83d",
        "\\ud83d",
        "\\ude00",
        "\n",
        " ",
        "```json\n",
        "```",
    ),
    *(
        "null",
        "true",
        "NaN",
        "Infinity",
        "-",
        "1e999",
        "9" * 5000,
        "[" * 300,
        "[T1]",
        "[T",
        "好",
        "²",
        "{}",
        "[]",
    ),
    *('{"recommendation":', '"question":', '"arguments":', '"pro":', '"con":', '"consensus":', '"Do it."'),
    *('{"answer":', "Answer: ", "\\boxed{", "$$", '{"findings":[', '{"issue":"x",', '"where":"a.py:', '2",'),
    '"severity":"high"}',
]

FUNCTION = {"name": "f", "parameters": {"type": "object"}}
PANEL = {
    "name": "p",
    "tasks": {"opening": "Open."},
    "playbooks": [{"theme": "t", "checklist": ["c"]}],
    "roles": {"a": {"mission": "Argue.", "hears": ["b"]}, "b": {"mission": "Report.", "duty": "report"}},
}
SHARED = {"model": "tier/small", "top_p": 0.5, "innerpond": {"max_cost_usd": 1, "panel": PANEL}}
CHAT = SHARED | {
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object"}}},
    "stop": ["x"],
}
RESPONSE = SHARED | {
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Why?"}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "1"},
        {"type": "item_reference", "id": "rs_1"},
    ],
    "tools": [{"type": "function", **FUNCTION}],
    "text": {"format": {"type": "json_schema", "name": "a", "schema": {"type": "object"}}},
    "reasoning": {"effort": "low"},
}
KEYS = [
    *(
        "type",
        "role",
        "content",
        "text",
        "id",
        "name",
        "function",
        "tool_calls",
        "schema",
        "verbosity",
        "",
        "[key]",
    ),
    *(
        "n",
        "seed",
        "logit_bias",
        "max_tokens",
        "max_output_tokens",
        "temperature",
        "stream_options",
        "tool_choice",
    ),
    *("store", "include", "metadata", "prompt_cache_options", "previous_response_id", "reasoning_effort"),
    *(
        "deadline_s",
        "max_rounds",
        "memory",
        "kind",
        "duty",
        "speakers",
        "adopt",
        "devils_advocate",
        "moderation",
    ),
]
VALUES = [
    *(
        None,
        True,
        False,
        0,
        -1,
        1,
        0.5,
        1e308,
        1 << 63,
        1 << 64,
        "",
        " ",
        "\0",
        "好",
        "NaN",
        "1e999999",
        [],
        {},
    ),
    *("user", "assistant", "system", "tool", "function", "text", "reasoning", "message", "required", "none"),
    *("innerpond", "json_object", "item_reference", "msg_", "fc_1_0", "report", "adopt", "<think>x</think>"),
]


def spelled(data, pieces):
    """A low byte stands for itself, and a high one for a piece."""
    return "".join(chr(byte) if byte < 128 else pieces[byte % len(pieces)] for byte in data)


def diff(data):
    text = spelled(data, DIFF_PIECES)
    change = read_change(without_exclusions(text))
    assert change.files
    for part in split(change.to_review, 200):
        part.listing.encode()  # or it could be neither sent nor stored
        assert sum(row.startswith("=== ") for row in part.listing.splitlines()) == len(part.files)
        assert all(line.number >= 0 for file in part.files for line in file.lines)

    [whole] = read_change(as_unchanged("a.py", text)).files
    assert (whole.path, whole.fault) == ("a.py", "")


def model_json(data):
    reply = spelled(data, JSON_PIECES)
    for unfinished_strings in (False, True):
        found = structured.read(reply, unfinished_strings)
        assert isinstance(found, dict)
        json.dumps(found, ensure_ascii=False).encode()
    answers.normal_form(answers.short_answer(reply)).encode()
    answers.without_marker(reply)
    assert json_validation.unfenced(reply) in reply

    for claim in read_claims(reply).findings:
        finding = located(claim, CODE)
        assert finding.issue
        assert not finding.located or (finding.file == "a.py" and 1 <= finding.line <= 3)

    draft = ReportDraft("en")
    step = len(reply) // 8 + 1
    sent = [draft.feed(reply[at : at + step]) for at in range(0, len(reply), step)]
    sent += [draft.end_reply(interrupted=False), draft.close()]
    assert "".join(sent) == draft.sent


def json_value(choices, depth=0):
    byte = next(choices, 0)
    if depth > 5 or byte < 160:
        return copy.deepcopy(VALUES[byte % len(VALUES)])
    if byte < 200:
        return [json_value(choices, depth + 1) for _ in range(byte % 4)]
    return {KEYS[next(choices, 0) % len(KEYS)]: json_value(choices, depth + 1) for _ in range(byte % 4)}


def mutated(body, data):
    """The body with some values, at any depth, replaced or added."""
    body = copy.deepcopy(body)
    choices = iter(data)
    for _ in range(next(choices, 0) % 4):
        parent = body
        while True:
            byte = next(choices, 0)
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            key = keys[byte % len(keys)]
            if byte > 220 and isinstance(parent, dict):
                key = KEYS[next(choices, 0) % len(KEYS)]
                break
            if byte < 40 or not (isinstance(parent[key], dict | list) and parent[key]):
                break
            parent = parent[key]
        parent[key] = json_value(choices)
    return json.dumps(body).encode()


class NothingEarlier:
    """Answers as a store with no debates does."""

    async def reply(self, name):
        raise RequestError(404, "debate_not_found", "There is none.")

    exchange = reply


def request_body(data):
    """A body is either read or refused. Any other exception would be a 500."""
    with suppress(RequestError):
        parse_chat(decode(data, CONVERSATION))
    with suppress(RequestError):
        chat = parse_chat(decode(mutated(CHAT, data), CONVERSATION))
        assert chat.request.question.strip()
        assert RunRequest(chat.request, chat.model, chat.options).fingerprint
    with suppress(RequestError):
        given = decode(mutated(RESPONSE, data), CONVERSATION)
        body = parse(responses.ResponsesBody, given)
        unapplied(given, responses.ResponsesBody.model_fields, stores_text=True)
        try:
            responses._conversation(body, NothingEarlier()).send(None)
        except StopIteration as finished:
            assert responses._as_chat(body, finished.value).request.question.strip()
        orjson.dumps(responses._echoed(body))


TARGETS = {"diff": diff, "model_json": model_json, "request_body": request_body}
