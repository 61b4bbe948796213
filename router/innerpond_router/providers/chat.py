"""OpenAI's chat completions protocol, as each provider speaks it."""

import json
import time
from decimal import Decimal
from typing import Any

from innerpond.model import Message, ToolCall, Usage
from innerpond_router.providers import grammar
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, from_error

PATH = "/chat/completions"
HEADERS: dict[str, str] = {}


def body(attempt: Attempt) -> dict[str, Any]:
    """Built from an allow-list: nothing of the client's request is passed through unread."""
    call, preset = attempt.call, attempt.endpoint.preset
    messages = list(map(_message, call.messages))
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": call.temperature,
        "stop": call.stop or None,
        "response_format": call.response_format,
        "cache_salt": (attempt.affinity.cache_salt or None) if preset.takes_salt else None,
    }
    if tools := call.tools:
        fields["tools"] = [{"type": "function", "function": function} for function in tools.functions]
        choice = {"type": "function", "function": {"name": tools.name}} if tools.name else tools.choice
        fields["tool_choice"] = None if choice == "auto" else choice
        fields["parallel_tool_calls"] = None if tools.in_parallel else False
    if attempt.endpoint.takes_priority:  # by the wall clock, which all gateways share
        fields["priority"] = int(time.time() + attempt.due_in_s)
    limit_field = "max_completion_tokens" if "max_tokens" in attempt.omits else preset.limit_field
    if preset.thinking_field:
        fields |= {limit_field: call.max_tokens, preset.thinking_field: attempt.thinking_tokens or None}
        fields["enable_thinking"] = None if attempt.thinking_tokens else False  # or it would have no cap
    else:
        fields[limit_field] = call.max_tokens + attempt.thinking_tokens
    if preset.schemas == "grammar" and call.lead_ins and not attempt.thinking_tokens:
        fields |= grammar.short_turn(call)
    elif preset.schemas == "json_object" and call.response_format:
        schema = call.response_format.get("json_schema", {}).get("schema", {"type": "object"})
        messages[-1]["content"] += f"\nReply in JSON that follows this schema: {json.dumps(schema)}"
        fields["response_format"] = {"type": "json_object"}
    return {name: value for name, value in fields.items() if value is not None and name not in attempt.omits}


def _message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        fields["tool_calls"] = list(map(as_tool_call, message.tool_calls))
    return fields | {"tool_call_id": message.tool_call_id} if message.role == "tool" else fields


def as_tool_call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def read(chunk: dict[str, Any], attempt: Attempt) -> None:
    if usage := chunk.get("usage"):
        attempt.usage = _usage(usage, chunk.get("timings") or {})
        if (
            isinstance(cost := usage.get("cost"), int | float)
            and cost >= 0
            and attempt.endpoint.preset.states_cost
        ):
            attempt.cost_usd = Decimal(str(cost))
    if chunk.get("error") or chunk.get("object") == "error":
        raise from_error(attempt.endpoint.preset, chunk)
    for choice in (chunk.get("choices") or ())[:1]:
        delta = choice.get("delta") or choice.get("message") or {}
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            attempt.add_thinking(_text(thought))
        if text := delta.get("content"):
            attempt.add_text(_text(text))
        for piece in delta.get("tool_calls") or ():
            function = piece.get("function") or {}
            texts = (piece.get("id"), function.get("name"), function.get("arguments"))
            attempt.add_tool_call(piece.get("index", 0), *(_text(text or "") for text in texts))
        reason = choice.get("finish_reason")
        if reason == "content_filter" or delta.get("refusal"):
            attempt.fault = Fault("filtered", "it refused, or its content filter stopped the reply")
        elif reason in ("insufficient_system_resource", "error", "abort"):
            attempt.fault = Fault("cut", f"it gave up in mid-reply ({reason})")
        if reason:
            attempt.finish = "length" if reason == "length" else "stop"


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected text")
    return value


def _usage(usage: dict[str, Any], timings: dict[str, Any]) -> Usage:
    def count(*values: Any) -> int:
        return max(0, int(next(filter(None, values), 0)))

    details = usage.get("prompt_tokens_details") or {}
    prompt, completion = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    cached = count(details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), timings.get("cache_n"))
    cached = min(cached, prompt)
    # Gemini's thinking may show only in the total.
    unlisted = max(0, count(usage.get("total_tokens")) - prompt - completion)
    reasoning = count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"), unlisted)
    written = min(count(details.get("cache_write_tokens")), prompt - cached)
    return Usage(prompt, completion + unlisted, cached, written, min(reasoning, completion + unlisted))
