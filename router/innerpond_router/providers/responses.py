"""OpenAI's Responses protocol, for the models and the tool calls that chat completions refuses."""

from collections.abc import Mapping
from typing import Any

from innerpond.model import Message, Tools
from innerpond_router.providers import chat, chat_reply, request
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, from_error
from innerpond_router.providers.options import SAMPLING

PATH = "/responses"
_LEAST_TOKENS = 16  # it refuses a lower limit

_UNSUPPORTED_SAMPLING = frozenset(SAMPLING) - {"temperature", "top_p"}


def body(attempt: Attempt) -> dict[str, Any]:
    prompt = request.prompt_of(attempt)
    # The system message is not sent as `instructions`, which newer models never cache.
    items = [item for message in prompt.messages for item in _items(message)]
    fields: dict[str, Any] = {
        "model": attempt.endpoint.model,
        "input": items,
        "stream": True,
        "store": False,
        "max_output_tokens": max(request.token_limit(attempt), _LEAST_TOKENS),
        **request.sampling_of(attempt, _UNSUPPORTED_SAMPLING),
    }
    effort = request.thinking_fields(attempt).get("reasoning_effort")
    if effort:
        fields["reasoning"] = {"effort": effort}
    if prompt.tools:
        fields |= _tool_fields(prompt.tools)
    if prompt.response_format:
        fields["text"] = {"format": _format(prompt.response_format)}

    marks = request.cache_marks(attempt)
    if marks:
        mark = {"prompt_cache_breakpoint": chat.EXPLICIT}
        items[-1]["content"] = chat.marked_parts(prompt.messages[-1], marks, mark, "input_text")
    if marks is not None:
        fields["prompt_cache_options"] = chat.EXPLICIT
    return request.finished(fields, attempt)


def _items(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}]
    items: list[dict[str, Any]] = []
    if message.text or not message.tool_calls:
        items.append({"role": message.role, "content": message.text})
    for call in message.tool_calls:
        items.append(
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        )
    return items


def _tool_fields(tools: Tools) -> dict[str, Any]:
    # Unlike chat completions, it takes a tool for strict unless told otherwise.
    usual = {"type": "function", "strict": False, "parameters": {"type": "object", "properties": {}}}
    fields: dict[str, Any] = {
        "tools": [{**usual, **function} for function in tools.functions],
        "tool_choice": tools.choice,
    }
    if tools.name:
        fields["tool_choice"] = {"type": "function", "name": tools.name}
    if not tools.in_parallel:
        fields["parallel_tool_calls"] = False
    return fields


def _format(response_format: Mapping[str, Any]) -> dict[str, Any]:
    if "json_schema" in response_format:
        return {"name": "reply", **response_format["json_schema"], "type": "json_schema"}
    return dict(response_format)


def read(event: dict[str, Any], attempt: Attempt) -> None:
    match event.get("type"):
        case "response.output_text.delta":
            attempt.add_text(str(event["delta"]))
        case "response.reasoning_text.delta":
            attempt.add_thinking(str(event["delta"]))
        case "response.function_call_arguments.delta":
            attempt.add_tool_call(event["output_index"], id="", name="", arguments=str(event["delta"]))
        case "response.output_item.added" | "response.output_item.done":
            _read_item(event["item"], event["output_index"], attempt)
        case "response.refusal.delta":
            attempt.fault = Fault("filtered", "it refused")
        case "response.completed" | "response.incomplete" | "response.failed":
            _read_ending(event["response"], attempt)
        case "error":
            raise from_error(attempt.endpoint.preset, event)
        case None if event.get("error"):
            raise from_error(attempt.endpoint.preset, event)


def _read_item(item: Mapping[str, Any], index: object, attempt: Attempt) -> None:
    if item.get("type") == "reasoning":
        attempt.add_thinking("")
    elif item.get("type") == "function_call":
        arguments = str(item.get("arguments") or "")
        attempt.add_tool_call(index, id=str(item["call_id"]), name=str(item["name"]), arguments=arguments)


def _read_ending(response: Mapping[str, Any], attempt: Attempt) -> None:
    attempt.price_tier = str(response.get("service_tier") or "")
    reason = (response.get("incomplete_details") or {}).get("reason")
    attempt.finish = "length" if reason else "stop"
    if response.get("usage"):
        attempt.set_usage(chat_reply.usage_of(response["usage"], {}))
    if response.get("error"):
        attempt.fault = from_error(attempt.endpoint.preset, response)
    elif reason == "content_filter":
        attempt.fault = Fault("filtered", "its content filter stopped the reply")
