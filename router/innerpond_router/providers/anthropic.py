"""Anthropic's Messages API, with its prompt caching."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from innerpond.model import Message, Usage
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, FaultKind, from_error

PATH = "/messages"
HEADERS = {"anthropic-version": "2023-06-01"}

_UNSUPPORTED = {"maxItems", "minLength", "maxLength", "minimum", "maximum", "multipleOf"}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_FAULTS: dict[str, FaultKind] = {"refusal": "filtered", "schema_enforcement_failed": "cut"}


def body(attempt: Attempt) -> dict[str, Any]:
    call = attempt.call
    turns = [message for message in call.messages if message.role != "system"]
    # A cache entry is found only at the end of a block, so each turn of the debate is its own.
    blocks: list[dict[str, Any]] = [{"type": "text", "text": part} for part in turns[-1].parts]
    if attempt.cache_parts:
        blocks[attempt.cache_parts - 1]["cache_control"] = {"type": "ephemeral"}
    earlier = list(map(_message, turns[:-1]))
    if turns[-1].role == "tool":
        blocks = _message(turns[-1])["content"]
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "max_tokens": call.max_tokens + attempt.thinking_tokens,
        "stream": True,
        "messages": [*earlier, {"role": "user", "content": blocks}],
    }
    if call.messages[0].role == "system":
        fields["system"] = call.messages[0].text
    if call.temperature is not None and "temperature" not in attempt.omits:
        fields["temperature"] = min(call.temperature, 1)
    if tools := call.tools:
        fields["tools"] = [
            {
                "name": f["name"],
                "description": f.get("description", ""),
                "input_schema": f.get("parameters") or {"type": "object"},
            }
            for f in tools.functions
        ]
        choice: dict[str, Any] = (
            {"type": "tool", "name": tools.name} if tools.name else {"type": _CHOICES[tools.choice]}
        )
        is_single = not tools.in_parallel and tools.choice != "none"
        fields["tool_choice"] = choice | {"disable_parallel_tool_use": True} if is_single else choice
    if form := (call.response_format or {}).get("json_schema"):
        fields["output_config"] = {"format": {"type": "json_schema", "schema": _supported(form["schema"])}}
    elif call.response_format:
        blocks.append({"type": "text", "text": "\nReply with one JSON object and nothing else."})
    return fields


def _message(message: Message) -> dict[str, Any]:
    """Results of parallel calls become consecutive user messages, which the API joins."""
    if message.role == "tool":
        return {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}
            ],
        }
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    blocks: list[dict[str, Any]] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    for call in message.tool_calls:
        arguments = {}
        with suppress(ValueError, TypeError):
            arguments = dict(orjson.loads(call.arguments))
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    return {"role": "assistant", "content": blocks}


def read(event: dict[str, Any], attempt: Attempt) -> None:
    match event.get("type"):
        case "content_block_delta":
            if text := event["delta"].get("text"):
                attempt.add_text(str(text))
            elif thought := event["delta"].get("thinking"):
                attempt.add_thinking(str(thought))
            elif piece := event["delta"].get("partial_json"):
                attempt.add_tool_call(event["index"], "", "", str(piece))
        case "content_block_start" if (block := event["content_block"]).get("type") == "tool_use":
            attempt.add_tool_call(event["index"], str(block["id"]), str(block["name"]), "")
        case "message_start":
            attempt.usage = _usage(event["message"]["usage"], Usage())
        case "message_delta":
            attempt.usage = _usage(event.get("usage") or {}, attempt.usage or Usage())
            if reason := event["delta"].get("stop_reason"):
                if reason in _FAULTS:
                    attempt.fault = Fault(_FAULTS[reason], f"it stopped with `{reason}`")
                attempt.finish = (
                    "length" if reason in ("max_tokens", "model_context_window_exceeded") else "stop"
                )
        case "error":
            raise from_error(attempt.endpoint.preset, event)


def _usage(counts: Mapping[str, Any], before: Usage) -> Usage:
    """Counts are cumulative, and `input_tokens` leaves out cache reads and writes."""

    def latest(name: str, earlier: int) -> int:
        return max(0, int(counts.get(name) or earlier))

    fresh = latest("input_tokens", before.prompt_tokens - before.cached_tokens - before.cache_write_tokens)
    cached = latest("cache_read_input_tokens", before.cached_tokens)
    written = latest("cache_creation_input_tokens", before.cache_write_tokens)
    thinking = int((counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0)
    output = latest("output_tokens", before.completion_tokens)
    return Usage(fresh + cached + written, output, cached, written, thinking)


def _supported(schema: Any) -> Any:
    """Drops the numeric bounds that Anthropic answers with a 400."""
    if isinstance(schema, list):
        return [_supported(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: _supported(value)
        for key, value in schema.items()
        if not (isinstance(value, int | float) and (key in _UNSUPPORTED or (key == "minItems" and value > 1)))
    }
    return kept | {"additionalProperties": False} if schema.get("type") == "object" else kept
