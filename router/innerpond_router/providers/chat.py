"""OpenAI's chat completions protocol."""

from typing import Any

from innerpond.model import Usage
from innerpond_router.providers import grammar
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, from_error

PATH = "/chat/completions"


def headers(attempt: Attempt) -> dict[str, str]:
    key = attempt.endpoint.api_key
    return {"Authorization": f"Bearer {key}"} if key else {}


def body(attempt: Attempt) -> dict[str, Any]:
    call = attempt.call
    fields = {
        "model": attempt.endpoint.model,
        "messages": [{"role": message.role, "content": message.text} for message in call.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": call.max_tokens,
        "temperature": call.temperature,
        "stop": call.stop or None,
        "response_format": call.response_format,
    }
    if attempt.endpoint.provider == "llamacpp" and call.lead_ins:
        fields |= grammar.short_turn(call)
    return {name: value for name, value in fields.items() if value is not None}


def read(chunk: dict[str, Any], attempt: Attempt) -> None:
    if chunk.get("error"):
        raise from_error(chunk)
    if usage := chunk.get("usage"):
        attempt.usage = _usage(usage)
    for choice in (chunk.get("choices") or ())[:1]:
        delta = choice.get("delta") or choice.get("message") or {}
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            attempt.add_thinking(thought)
        if text := delta.get("content"):
            attempt.add_text(text)
        if (reason := choice.get("finish_reason")) == "content_filter":
            raise Fault("filtered", "its content filter stopped the reply")
        if reason:
            attempt.finish = "length" if reason == "length" else "stop"


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        prompt_tokens=int(usage.get("prompt_tokens") or 0),
        completion_tokens=int(usage.get("completion_tokens") or 0),
        cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        reasoning_tokens=int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
