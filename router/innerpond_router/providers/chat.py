"""OpenAI's chat completions protocol, as each provider speaks it."""

import json
import time
from decimal import Decimal
from typing import Any

from innerpond.model import Message, ToolCall, Tools, Usage
from innerpond_router.providers import grammar
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, from_error

PATH = "/chat/completions"
HEADERS: dict[str, str] = {}


def body(attempt: Attempt) -> dict[str, Any]:
    """Built from an allow-list: nothing of the client's request is passed through unread."""
    call = attempt.call
    preset = attempt.endpoint.preset
    messages = [_message(message) for message in call.messages]
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": call.temperature,
        "stop": call.stop or None,
        "response_format": call.response_format,
    }
    if preset.takes_salt and attempt.affinity.cache_salt:
        fields["cache_salt"] = attempt.affinity.cache_salt
    if call.tools:
        fields |= _tool_fields(call.tools)
    if attempt.endpoint.takes_priority:  # by the wall clock, which all gateways share
        fields["priority"] = int(time.time() + attempt.due_in_s)
    fields |= _limit_fields(attempt)
    if preset.schemas == "grammar" and call.lead_ins and not attempt.thinking_tokens:
        fields |= grammar.short_turn(call)
    elif preset.schemas == "json_object" and call.response_format:
        schema = call.response_format.get("json_schema", {}).get("schema", {"type": "object"})
        messages[-1]["content"] += f"\nReply in JSON that follows this schema: {json.dumps(schema)}"
        fields["response_format"] = {"type": "json_object"}
    return {name: value for name, value in fields.items() if value is not None and name not in attempt.omits}


def _tool_fields(tools: Tools) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    fields["tools"] = [{"type": "function", "function": function} for function in tools.functions]
    if tools.name:
        fields["tool_choice"] = {"type": "function", "function": {"name": tools.name}}
    elif tools.choice != "auto":
        fields["tool_choice"] = tools.choice
    if not tools.in_parallel:
        fields["parallel_tool_calls"] = False
    return fields


def _limit_fields(attempt: Attempt) -> dict[str, Any]:
    """The fields that limit the tokens of the reply and of its thinking."""
    preset = attempt.endpoint.preset
    max_tokens = attempt.call.max_tokens
    limit_field = preset.limit_field
    if "max_tokens" in attempt.omits:
        limit_field = "max_completion_tokens"
    if not preset.thinking_field:
        return {limit_field: max_tokens + attempt.thinking_tokens}
    if attempt.thinking_tokens:
        return {limit_field: max_tokens, preset.thinking_field: attempt.thinking_tokens}
    return {limit_field: max_tokens, "enable_thinking": False}  # or its thinking would have no limit


def _message(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.tool_calls:
        fields["tool_calls"] = [as_tool_call(call) for call in message.tool_calls]
    if message.role == "tool":
        fields["tool_call_id"] = message.tool_call_id
    return fields


def as_tool_call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def read(chunk: dict[str, Any], attempt: Attempt) -> None:
    usage = chunk.get("usage")
    if usage:
        attempt.usage = _usage(usage, chunk.get("timings") or {})
        cost = usage.get("cost")
        if attempt.endpoint.preset.states_cost and isinstance(cost, int | float) and cost >= 0:
            attempt.cost_usd = Decimal(str(cost))
    if chunk.get("error") or chunk.get("object") == "error":
        raise from_error(attempt.endpoint.preset, chunk)
    choices = chunk.get("choices")
    if not choices:
        return

    choice = choices[0]
    delta = choice.get("delta") or choice.get("message") or {}
    thinking = delta.get("reasoning_content") or delta.get("reasoning")
    if thinking:
        attempt.add_thinking(_text(thinking))
    text = delta.get("content")
    if text:
        attempt.add_text(_text(text))
    for piece in delta.get("tool_calls") or ():
        _read_tool_call(piece, attempt)

    reason = choice.get("finish_reason")
    if reason == "content_filter" or delta.get("refusal"):
        attempt.fault = Fault("filtered", "it refused, or its content filter stopped the reply")
    elif reason in ("insufficient_system_resource", "error", "abort"):
        attempt.fault = Fault("cut", f"it gave up in mid-reply ({reason})")
    if reason == "length":
        attempt.finish = "length"
    elif reason:
        attempt.finish = "stop"


def _read_tool_call(piece: dict[str, Any], attempt: Attempt) -> None:
    function = piece.get("function") or {}
    attempt.add_tool_call(
        piece.get("index", 0),
        id=_text(piece.get("id") or ""),
        name=_text(function.get("name") or ""),
        arguments=_text(function.get("arguments") or ""),
    )


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected text")
    return value


def _usage(usage: dict[str, Any], timings: dict[str, Any]) -> Usage:
    prompt_details = usage.get("prompt_tokens_details") or {}
    prompt = _count(usage.get("prompt_tokens"))
    # OpenAI, DeepSeek and llama.cpp each report cache reads in a place of their own.
    cached = _count(
        prompt_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or timings.get("cache_n")
    )
    cached = min(cached, prompt)
    written = _count(prompt_details.get("cache_write_tokens"))

    completion_details = usage.get("completion_tokens_details") or {}
    listed = _count(usage.get("completion_tokens"))
    # Gemini's thinking may show only in the total.
    unlisted = max(0, _count(usage.get("total_tokens")) - prompt - listed)
    completion = listed + unlisted
    reasoning = _count(completion_details.get("reasoning_tokens") or unlisted)

    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion,
        cached_tokens=cached,
        cache_write_tokens=min(written, prompt - cached),
        reasoning_tokens=min(reasoning, completion),
    )


def _count(value: Any) -> int:
    return max(0, int(value or 0))
