"""A request in OpenAI's chat completions protocol, as each provider takes it."""

import time
from typing import Any

from innerpond.model import Message, ToolCall, Tools
from innerpond_router.providers import grammar, request
from innerpond_router.providers.attempt import Attempt, ToolContext

PATH = "/chat/completions"
EXPLICIT = {"mode": "explicit"}  # OpenAI then caches at our breakpoints only, and not the whole prompt

_OTHER_LIMIT_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_CACHE_MARKS = {
    "breakpoint": {"prompt_cache_breakpoint": EXPLICIT},
    "cache_control": {"cache_control": {"type": "ephemeral"}},
}
# Gemini documents this value for a call whose own signature is not at hand.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(attempt: Attempt) -> dict[str, Any]:
    call = attempt.call
    endpoint = attempt.endpoint
    preset = endpoint.preset
    use = attempt.options.use
    prompt = request.prompt_of(attempt)
    messages = [
        _message(message, context, attempt)
        for message, context in zip(prompt.messages, prompt.tool_contexts, strict=True)
    ]
    fields: dict[str, Any] = {
        "model": endpoint.model,
        "messages": messages,
        "stream": use("stream"),
        "response_format": prompt.response_format,
        **request.sampling_of(attempt),
        **_limit_fields(attempt),
        **_thinking_fields(attempt),
    }
    if fields["stream"] and use("stream_options"):
        fields["stream_options"] = {"include_usage": True}
    if call.stop and "stop" not in preset.omits and use("stop"):
        fields["stop"] = call.stop
    if prompt.tools:
        fields |= _tool_fields(prompt.tools, attempt)

    marks = request.cache_marks(attempt)
    if marks and preset.cache_marks:
        messages[-1]["content"] = marked_parts(prompt.messages[-1], marks, _CACHE_MARKS[preset.cache_marks])
    if marks is not None and preset.cache_marks == "breakpoint":
        fields["prompt_cache_options"] = EXPLICIT
    if preset.takes_salt and attempt.affinity.cache_salt:
        fields["cache_salt"] = attempt.affinity.cache_salt
    if endpoint.takes_priority and use("priority"):  # by the wall clock, which all gateways share
        fields["priority"] = int(time.time() + attempt.due_in_s)
    if preset.schemas == "grammar" and call.lead_ins and not attempt.thinking.tokens and use("grammar"):
        fields |= grammar.short_turn(call)
    return request.finished(fields, attempt)


def marked_parts(
    message: Message, marks: frozenset[int], mark: dict[str, Any], kind: str = "text"
) -> list[dict[str, Any]]:
    """A cache entry is found only at the end of a part, so each turn of the debate is its own."""
    parts = []
    for index, text in enumerate(message.parts):
        part = {"type": kind, "text": text}
        if index in marks:
            part |= mark
        parts.append(part)
    return parts


def as_tool_call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _tool_fields(tools: Tools, attempt: Attempt) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    fields["tools"] = [{"type": "function", "function": function} for function in tools.functions]
    if tools.name:
        fields["tool_choice"] = {"type": "function", "function": {"name": tools.name}}
    elif tools.choice != "auto":
        fields["tool_choice"] = tools.choice
    if not tools.in_parallel and attempt.options.use("parallel_tool_calls"):
        fields["parallel_tool_calls"] = False
    return fields


def _limit_fields(attempt: Attempt) -> dict[str, Any]:
    preset = attempt.endpoint.preset
    limit_field = preset.limit_field
    other_field = _OTHER_LIMIT_FIELD[limit_field]
    omit = attempt.endpoint.omit
    if other_field not in omit and (limit_field in omit or not attempt.options.use(limit_field)):
        limit_field = other_field
    if preset.thinking_field:
        return {limit_field: attempt.call.max_tokens}
    return {limit_field: request.token_limit(attempt)}


def _thinking_fields(attempt: Attempt) -> dict[str, Any]:
    preset = attempt.endpoint.preset
    thinking = attempt.thinking
    fields = dict(request.thinking_fields(attempt))
    if preset.has_template_switch and thinking.effort and attempt.options.use("chat_template_kwargs"):
        fields["chat_template_kwargs"] = {"enable_thinking": thinking.effort != "none"}
    if preset.thinking_field:
        can_limit = thinking.tokens and preset.thinking_field not in attempt.endpoint.omit
        if can_limit and attempt.options.use("thinking_budget"):
            fields[preset.thinking_field] = thinking.tokens
        else:
            fields["enable_thinking"] = False  # or its thinking would have no limit
    return fields


def _message(message: Message, context: ToolContext, attempt: Attempt) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        fields["tool_call_id"] = message.tool_call_id
    wants_back = attempt.endpoint.preset.wants_back
    if not message.tool_calls:
        if message.role == "assistant" and attempt.call.tools and wants_back == "reasoning_content":
            fields["reasoning_content"] = ""
        return fields

    calls = [as_tool_call(call) for call in message.tool_calls]
    fields["tool_calls"] = calls
    # An unknown server that has refused bare calls is sent all that any server wants back.
    wants_all = wants_back is None and not attempt.options.use("bare_tool_calls")
    if wants_back == "reasoning_content" or wants_all:
        fields["reasoning_content"] = context.get("reasoning_content", "")
    if "reasoning_details" in context:
        fields["reasoning_details"] = context["reasoning_details"]
    if "extra_content" in context or wants_back == "thought_signature" or wants_all:
        calls[0]["extra_content"] = context.get("extra_content", _NO_SIGNATURE)
    return fields
