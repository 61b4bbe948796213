"""Anthropic's Messages API, with its prompt caching."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from innerpond.model import Message, Tools, Usage
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, FaultKind, from_error

PATH = "/messages"
HEADERS = {"anthropic-version": "2023-06-01"}

_UNSUPPORTED_BOUNDS = {"maxItems", "minLength", "maxLength", "minimum", "maximum", "multipleOf"}
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_FAULT_OF_STOP_REASON: dict[str, FaultKind] = {"refusal": "filtered", "schema_enforcement_failed": "cut"}


def body(attempt: Attempt) -> dict[str, Any]:
    call = attempt.call
    *earlier, last = [message for message in call.messages if message.role != "system"]
    messages = [_message(message) for message in earlier]
    last_blocks = _last_blocks(last, attempt.cache_parts)
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "max_tokens": call.max_tokens + attempt.thinking_tokens,
        "stream": True,
        "messages": [*messages, {"role": "user", "content": last_blocks}],
    }
    if call.messages[0].role == "system":
        fields["system"] = call.messages[0].text
    if call.temperature is not None and "temperature" not in attempt.omits:
        fields["temperature"] = min(call.temperature, 1)
    if call.tools:
        fields["tools"] = [_tool(function) for function in call.tools.functions]
        fields["tool_choice"] = _tool_choice(call.tools)
    if call.response_format:
        json_schema = call.response_format.get("json_schema")
        if json_schema:
            schema = _supported(json_schema["schema"])
            fields["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        else:
            last_blocks.append(_text_block("\nReply with one JSON object and nothing else."))
    return fields


def _last_blocks(message: Message, cache_parts: int) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [_tool_result_block(message)]
    # A cache entry is found only at the end of a block, so each turn of the debate is its own.
    blocks = [_text_block(part) for part in message.parts]
    if cache_parts:
        blocks[cache_parts - 1]["cache_control"] = {"type": "ephemeral"}
    return blocks


def _message(message: Message) -> dict[str, Any]:
    """Results of parallel calls become consecutive user messages, which the API joins."""
    if message.role == "tool":
        return {"role": "user", "content": [_tool_result_block(message)]}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    blocks = []
    if message.text.strip():
        blocks.append(_text_block(message.text))
    for call in message.tool_calls:
        arguments = {}
        with suppress(ValueError, TypeError):
            arguments = dict(orjson.loads(call.arguments))
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    return {"role": "assistant", "content": blocks}


def _text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _tool_result_block(message: Message) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text}


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "input_schema": function.get("parameters") or {"type": "object"},
    }


def _tool_choice(tools: Tools) -> dict[str, Any]:
    choice: dict[str, Any] = {"type": _TOOL_CHOICES[tools.choice]}
    if tools.name:
        choice = {"type": "tool", "name": tools.name}
    if not tools.in_parallel and tools.choice != "none":
        choice["disable_parallel_tool_use"] = True
    return choice


def _supported(schema: Any) -> Any:
    """The schema as Anthropic takes it: with closed objects, and without the bounds that it refuses."""
    if isinstance(schema, list):
        return [_supported(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _supported(value) for key, value in schema.items() if not _is_refused_bound(key, value)}
    if schema.get("type") == "object":
        kept["additionalProperties"] = False
    return kept


def _is_refused_bound(key: str, value: Any) -> bool:
    if not isinstance(value, int | float):  # a property may be named `maximum` too
        return False
    return key in _UNSUPPORTED_BOUNDS or (key == "minItems" and value > 1)


def read(event: dict[str, Any], attempt: Attempt) -> None:
    match event.get("type"):
        case "content_block_delta":
            delta = event["delta"]
            if delta.get("text"):
                attempt.add_text(str(delta["text"]))
            elif delta.get("thinking"):
                attempt.add_thinking(str(delta["thinking"]))
            elif delta.get("partial_json"):
                attempt.add_tool_call(event["index"], id="", name="", arguments=str(delta["partial_json"]))
        case "content_block_start":
            block = event["content_block"]
            if block.get("type") == "tool_use":
                attempt.add_tool_call(
                    event["index"], id=str(block["id"]), name=str(block["name"]), arguments=""
                )
        case "message_start":
            attempt.usage = _usage(event["message"]["usage"], Usage())
        case "message_delta":
            attempt.usage = _usage(event.get("usage") or {}, attempt.usage or Usage())
            reason = event["delta"].get("stop_reason")
            if reason:
                _read_stop_reason(reason, attempt)
        case "error":
            raise from_error(attempt.endpoint.preset, event)


def _read_stop_reason(reason: str, attempt: Attempt) -> None:
    if reason in _FAULT_OF_STOP_REASON:
        attempt.fault = Fault(_FAULT_OF_STOP_REASON[reason], f"it stopped with `{reason}`")
    if reason in ("max_tokens", "model_context_window_exceeded"):
        attempt.finish = "length"
    else:
        attempt.finish = "stop"


def _usage(counts: Mapping[str, Any], before: Usage) -> Usage:
    """Counts are cumulative, and `input_tokens` leaves out cache reads and writes."""

    def latest(name: str, earlier: int) -> int:
        return max(0, int(counts.get(name) or earlier))

    fresh = latest("input_tokens", before.prompt_tokens - before.cached_tokens - before.cache_write_tokens)
    cached = latest("cache_read_input_tokens", before.cached_tokens)
    written = latest("cache_creation_input_tokens", before.cache_write_tokens)
    output_details = counts.get("output_tokens_details") or {}
    return Usage(
        prompt_tokens=fresh + cached + written,
        completion_tokens=latest("output_tokens", before.completion_tokens),
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=int(output_details.get("thinking_tokens") or 0),
    )
