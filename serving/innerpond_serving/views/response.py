"""A debate as an OpenAI response. The debate is its reasoning."""

from dataclasses import dataclass
from typing import Any

from innerpond.events import DebateCompleted, DebateFailed, DebateStarted, DebateWaiting
from innerpond.transcript import Transcript
from innerpond_serving.errors import failure
from innerpond_serving.views import narration
from innerpond_serving.views.account import account, usage

Json = dict[str, Any]
ID_PREFIX = "resp_"
_STATUSES = {"running": "in_progress", "waiting": "incomplete"}  # the others have the same names


@dataclass(frozen=True)
class ItemKind:
    """The names that the Responses API uses for one kind of output item that holds text."""

    type: str
    id_prefix: str
    parts_field: str
    part_event: str
    text_event: str


REASONING = ItemKind(
    type="reasoning",
    id_prefix="rs",
    parts_field="summary",
    part_event="reasoning_summary_part",
    text_event="reasoning_summary_text",
)
MESSAGE = ItemKind(
    type="message",
    id_prefix="msg",
    parts_field="content",
    part_event="content_part",
    text_event="output_text",
)


def head(start: DebateStarted, created: int) -> Json:
    """The response before anything has happened."""
    return {
        "id": f"{ID_PREFIX}{start.debate_id}",
        "object": "response",
        "created_at": created,
        **(start.echoed or _inferred(start)),
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }


def response(transcript: Transcript, created: int) -> Json:
    """The response as it stands. It follows from stored events alone, so every replica gives the same."""
    start = transcript.start
    assert start is not None
    body: Json = head(start, created) | {
        "status": _STATUSES.get(transcript.status, transcript.status),
        "output": _output(start.debate_id, transcript),
        "usage": _usage(transcript) if transcript.end else None,
        "innerpond": account(transcript),
    }
    match transcript.end:
        case DebateCompleted(finish_reason="length"):
            body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        case DebateFailed(message, code):
            # OpenAI's codes are a closed list, so ours goes in `type`.
            listed = "invalid_prompt" if failure(code, message).status == 400 else "server_error"
            body["error"] = {"code": listed, "message": message, "type": code}
        case DebateWaiting(question):
            body["innerpond"] = account(transcript) | {"escalation": question}
    return body


def text_item(debate_id: str, kind: ItemKind, text: str) -> Json:
    item: Json = {"id": f"{kind.id_prefix}_{debate_id}", "type": kind.type, "status": "completed"}
    if kind is MESSAGE:
        item["role"] = "assistant"
    item[kind.parts_field] = [text_part(kind, text)]
    return item


def text_part(kind: ItemKind, text: str) -> Json:
    if kind is REASONING:
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _output(debate_id: str, transcript: Transcript) -> list[Json]:
    end = transcript.end
    items = []
    reasoning = narration.reasoning(transcript)
    if reasoning:
        items.append(text_item(debate_id, REASONING, reasoning))
    if not isinstance(end, DebateCompleted):
        return [item | {"status": "incomplete" if end else "in_progress"} for item in items]
    if end.answer:
        items.append(text_item(debate_id, MESSAGE, end.answer))
    for number, call in enumerate(end.tool_calls):
        item = {"id": f"fc_{debate_id}_{number}", "type": "function_call", "status": "completed"}
        items.append(item | {"call_id": call.id, "name": call.name, "arguments": call.arguments})
    return items


def _inferred(start: DebateStarted) -> Json:
    """The echoed fields of a debate that has none stored: one from another route or an earlier release."""
    request = start.request
    form = request.response_format or {"type": "text"}
    fields: Json = {
        "model": start.model,
        "instructions": request.system or None,
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        "text": {"format": {**form.get("json_schema", {}), "type": form["type"]}},
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "metadata": {},
    }
    tools = request.tools
    if tools:
        fields["tools"] = [{"type": "function", **function} for function in tools.functions]
        fields["tool_choice"] = {"type": "function", "name": tools.name} if tools.name else tools.choice
        fields["parallel_tool_calls"] = tools.in_parallel
    return fields


def _usage(transcript: Transcript) -> Json:
    """A chat completion's usage, under the names that a response uses."""
    counts = usage(transcript)
    cache_writes = {"cache_write_tokens": transcript.usage.cache_write_tokens}
    return {
        "input_tokens": counts["prompt_tokens"],
        "input_tokens_details": counts["prompt_tokens_details"] | cache_writes,
        "output_tokens": counts["completion_tokens"],
        "output_tokens_details": counts["completion_tokens_details"],
        "total_tokens": counts["total_tokens"],
    }
