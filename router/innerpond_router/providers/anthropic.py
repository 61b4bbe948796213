"""Anthropic's Messages API, with its prompt caching."""

from collections.abc import Mapping
from typing import Any

from innerpond.model import Usage
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, FaultKind, from_error

PATH = "/messages"
HEADERS = {"anthropic-version": "2023-06-01"}

_UNSUPPORTED = {"maxItems", "minLength", "maxLength", "minimum", "maximum", "multipleOf"}
_FAULTS: dict[str, FaultKind] = {"refusal": "filtered", "schema_enforcement_failed": "cut"}


def body(attempt: Attempt) -> dict[str, Any]:
    call = attempt.call
    turns = [message for message in call.messages if message.role != "system"]
    # A cache entry is found only at the end of a block, so each turn of the debate is its own.
    blocks: list[dict[str, Any]] = [{"type": "text", "text": part} for part in turns[-1].parts]
    if attempt.cache_parts:
        blocks[attempt.cache_parts - 1]["cache_control"] = {"type": "ephemeral"}
    earlier = [{"role": message.role, "content": message.text} for message in turns[:-1]]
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
    if form := (call.response_format or {}).get("json_schema"):
        fields["output_config"] = {"format": {"type": "json_schema", "schema": _supported(form["schema"])}}
    elif call.response_format:
        blocks.append({"type": "text", "text": "\nReply with one JSON object and nothing else."})
    return fields


def read(event: dict[str, Any], attempt: Attempt) -> None:
    match event.get("type"):
        case "content_block_delta":
            if text := event["delta"].get("text"):
                attempt.add_text(str(text))
            elif thought := event["delta"].get("thinking"):
                attempt.add_thinking(str(thought))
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
