"""Anthropic's Messages API, with its prompt caching."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from innerpond.model import Message, Tools, Usage
from innerpond_router.providers import request
from innerpond_router.providers.attempt import Attempt, ToolContext
from innerpond_router.providers.chat_reply import bounded
from innerpond_router.providers.faults import Fault, FaultKind, from_error

PATH = "/messages"
HEADERS = {"anthropic-version": "2023-06-01"}

_LEAST_BUDGET = 1024  # for thinking, on the models that are given one
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_FAULT_OF_STOP_REASON: dict[str, FaultKind] = {"refusal": "filtered", "schema_enforcement_failed": "cut"}


def body(attempt: Attempt) -> dict[str, Any]:
    prompt = request.prompt_of(attempt, has_json_mode=False)
    messages = _messages(prompt, attempt)
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "max_tokens": request.token_limit(attempt),
        "stream": True,
        "messages": messages,
        **request.sampling_of(attempt),
        **request.thinking_fields(attempt),
    }
    if prompt.messages[0].role == "system":
        fields["system"] = prompt.messages[0].text
    if "temperature" in fields:
        fields["temperature"] = min(fields["temperature"], 1)
    if fields.get("thinking") == {"type": "enabled"}:
        fields["thinking"] = {"type": "enabled", "budget_tokens": max(attempt.thinking.tokens, _LEAST_BUDGET)}
    if prompt.tools:
        fields["tools"] = [_tool(function) for function in prompt.tools.functions]
        fields["tool_choice"] = _tool_choice(prompt.tools)
    if prompt.response_format:
        form = {"type": "json_schema", "schema": prompt.response_format["json_schema"]["schema"]}
        fields = request.merged(fields, {"output_config": {"format": form}})
    return request.finished(fields, attempt)


def _messages(prompt: request.Prompt, attempt: Attempt) -> list[dict[str, Any]]:
    """All but the system message, which has a field of its own."""
    messages: list[dict[str, Any]] = []
    before = None
    for message, context in zip(prompt.messages, prompt.tool_contexts, strict=True):
        if "thinking_blocks" in context and before and before.role == "user" and len(before.parts) > 1:
            # Thinking is bound to what came before it, so that is sent in the blocks that it first had.
            messages[-1]["content"] = _blocks(before, frozenset())
        if message.role != "system":
            messages.append(_message(message, context, attempt))
        before = message
    if prompt.messages[-1].role == "user":
        messages[-1]["content"] = _blocks(prompt.messages[-1], request.cache_marks(attempt) or frozenset())
    return messages


def _blocks(message: Message, marks: frozenset[int]) -> list[dict[str, Any]]:
    """A cache entry is found only at the end of a block, so each turn of the debate is its own."""
    blocks = []
    blank = ""  # a block with nothing but white space is refused, so that joins the next
    for index, part in enumerate(message.parts):
        if not part.strip():
            blank += part
            continue
        block = _text_block(blank + part)
        blank = ""
        if index in marks:
            block["cache_control"] = {"type": "ephemeral"}
        blocks.append(block)
    return blocks


def _message(message: Message, context: ToolContext, attempt: Attempt) -> dict[str, Any]:
    """Results of parallel calls become consecutive user messages, which the API joins."""
    if message.role == "tool":
        return {"role": "user", "content": [_tool_result_block(message)]}
    if not message.tool_calls:
        return {"role": message.role, "content": message.text}
    blocks = []
    if "thinking_blocks" in context and attempt.options.use("thinking_blocks"):
        blocks += context["thinking_blocks"]
    else:
        attempt.options.use("thinking_after_tool")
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


def read(event: dict[str, Any], attempt: Attempt) -> None:
    match event.get("type"):
        case "content_block_delta":
            _read_delta(event["delta"], event["index"], attempt)
        case "content_block_start":
            _read_block(event["content_block"], event["index"], attempt)
        case "message_start":
            _read_usage(event["message"]["usage"], attempt)
        case "message_delta":
            reason = event["delta"].get("stop_reason")
            if reason:
                _read_stop_reason(reason, attempt)
            _read_usage(event.get("usage") or {}, attempt)
        case "message":  # from a proxy that does not stream
            _read_whole(event, attempt)
        case "error":
            raise from_error(attempt.endpoint.preset, event)


def _read_whole(message: Mapping[str, Any], attempt: Attempt) -> None:
    attempt.came_whole = True
    for index, block in enumerate(bounded(message["content"])):
        _read_block(block, index, attempt)
        if block.get("input"):
            _read_delta({"partial_json": orjson.dumps(block["input"]).decode()}, index, attempt)
        elif block.get("text"):
            attempt.add_text(str(block["text"]))
    _read_usage(message.get("usage") or {}, attempt)
    _read_stop_reason(str(message.get("stop_reason")), attempt)


def _read_block(block: Mapping[str, Any], index: object, attempt: Attempt) -> None:
    if block.get("type") == "tool_use":
        attempt.add_tool_call(index, id=str(block["id"]), name=str(block["name"]), arguments="")
    elif block.get("type") in ("thinking", "redacted_thinking"):
        attempt.add_thinking("")  # its text may be left out, and then this is the only sign of life
        # A block is bound to its prompt, and a required call may have been asked for in words.
        if attempt.call.tools and attempt.call.tools.choice != "required":
            attempt.tool_context.setdefault("thinking_blocks", []).append(dict(block))


def _read_delta(delta: Mapping[str, Any], index: object, attempt: Attempt) -> None:
    if delta.get("text"):
        attempt.add_text(str(delta["text"]))
    elif delta.get("partial_json"):
        attempt.add_tool_call(index, id="", name="", arguments=str(delta["partial_json"]))
    elif delta.get("thinking"):
        attempt.add_thinking(str(delta["thinking"]))
    if "thinking_blocks" in attempt.tool_context:
        block = attempt.tool_context["thinking_blocks"][-1]
        for key in ("thinking", "signature"):
            if delta.get(key):
                block[key] = block.get(key, "") + delta[key]


def _read_usage(counts: Mapping[str, Any], attempt: Attempt) -> None:
    attempt.set_usage(_usage(counts, attempt.usage or Usage()))
    attempt.price_tier = str(counts.get("inference_geo") or attempt.price_tier)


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
    completion = latest("output_tokens", before.completion_tokens)
    output_details = counts.get("output_tokens_details") or {}
    return Usage(
        prompt_tokens=fresh + cached + written,
        completion_tokens=completion,
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=min(max(0, int(output_details.get("thinking_tokens") or 0)), completion),
    )
