"""Reads a chat completion, whole or in chunks, in the shapes that real servers give it."""

from decimal import Decimal
from typing import Any

import orjson

from innerpond.model import Usage
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault, from_error

# Finish reasons, as servers spell them. All but those at the limit are matched by their start.
_AT_LIMIT = ("length", "model_length", "max_tokens", "max_output_tokens")
_FILTERED = ("content_filter", "safety", "prohibited_content", "recitation", "sensitive", "refusal")
_GAVE_UP = (
    "insufficient_system_resource",
    "error",
    "abort",
    "cancel",
    "time",
    "network_error",
    "malformed",
)
_WHOLE = ("stop", "eos", "end", "tool", "function_call", "complete", "finish", "normal")
_MOST_ITEMS = 128
_NOT_YET = ("null", "none")  # finish reasons that some servers send in mid-reply
_REFUSED = "it refused, or its content filter stopped the reply"


def read(chunk: dict[str, Any], attempt: Attempt) -> None:
    choices = chunk.get("choices")
    choice = choices[0] if choices else {}
    _read_choice(choice, attempt)
    usage = chunk.get("usage") or choice.get("usage") or (chunk.get("x_groq") or {}).get("usage")
    if usage:
        _read_usage(usage, chunk, attempt)
    if "service_tier" in chunk:
        attempt.price_tier = str(chunk["service_tier"] or attempt.price_tier)
    if chunk.get("error") or chunk.get("object") == "error":
        raise from_error(attempt.endpoint.preset, chunk)
    if choice.get("error"):
        raise from_error(attempt.endpoint.preset, choice)
    if "message" in choice and "delta" not in choice and chunk.get("object") != "chat.completion.chunk":
        attempt.came_whole = True
        attempt.note_done()


def _read_choice(choice: dict[str, Any], attempt: Attempt) -> None:
    delta = choice.get("delta") or choice.get("message") or {}
    content = delta.get("content")
    if content and len(delta) == 1 and type(content) is str and not choice.get("finish_reason"):
        attempt.add_text(content)  # nearly every chunk is just this
        return
    thinking = delta.get("reasoning_content") or delta.get("reasoning") or delta.get("thinking")
    if thinking:
        attempt.add_thinking(_text(thinking))
    if isinstance(content, list):
        _read_parts(content, attempt)
    elif content:
        attempt.add_text(_text(content))
    if attempt.call.tools:
        _read_tool_calls(delta, attempt)

    reason = choice.get("finish_reason")
    if delta.get("refusal"):
        attempt.fault = Fault("filtered", _REFUSED)
    if reason and str(reason).lower() not in _NOT_YET:
        _read_finish_reason(str(reason).lower(), attempt)


def _read_finish_reason(reason: str, attempt: Attempt) -> None:
    if reason.startswith(_FILTERED):
        attempt.fault = Fault("filtered", _REFUSED)
    elif reason.startswith(_GAVE_UP):
        attempt.fault = Fault("cut", f"it gave up in mid-reply ({reason[:40]})")
    elif not reason.startswith(_WHOLE + _AT_LIMIT):
        attempt.odd_ending = reason[:40]
    if reason in _AT_LIMIT:
        attempt.finish = "length"
    elif attempt.finish is None:  # some proxies add a `stop` of their own after a `length`
        attempt.finish = "stop"


def _read_parts(parts: list[Any], attempt: Attempt) -> None:
    for part in bounded(parts):
        if isinstance(part, str):
            attempt.add_text(part)
        elif part.get("type") in ("thinking", "reasoning"):
            attempt.add_thinking(_text(part.get("thinking") or part.get("summary") or part.get("text") or ""))
        elif part.get("text"):
            attempt.add_text(_text(part["text"]))


def _read_tool_calls(delta: dict[str, Any], attempt: Attempt) -> None:
    if delta.get("reasoning_details"):
        attempt.tool_context.setdefault("reasoning_details", []).extend(delta["reasoning_details"])
    pieces = delta.get("tool_calls") or []
    if delta.get("function_call"):  # the form from before parallel calls
        pieces = [{"function": delta["function_call"]}]
    for position, piece in enumerate(bounded(pieces)):
        function = piece.get("function") or {}
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = orjson.dumps(arguments).decode()
        if piece.get("extra_content"):
            attempt.tool_context.setdefault("extra_content", piece["extra_content"])
        attempt.add_tool_call(
            piece.get("index", position),
            id=str(piece.get("id") or ""),
            name=_text(function.get("name") or ""),
            arguments=arguments,
        )


def bounded(items: list[Any]) -> list[Any]:
    """Refuses a long list, since a chunk is read in one go and would hold up the event loop."""
    if len(items) > _MOST_ITEMS:
        raise ValueError("too many items")
    return items


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "".join(_text(part.get("text") or "") for part in bounded(value))
    raise TypeError("expected text")


def _read_usage(usage: dict[str, Any], chunk: dict[str, Any], attempt: Attempt) -> None:
    counts = usage_of(usage, chunk.get("timings") or {})
    if counts != Usage() or attempt.usage is None:  # zeros may follow the true count
        attempt.set_usage(counts)
    cost = _usd(usage.get("cost"))
    if not attempt.endpoint.preset.states_cost or cost is None:
        return
    if usage.get("is_byok"):  # the provider behind it bills the user's own key
        upstream = _usd((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        cost += upstream or attempt.endpoint.price.cost(counts)
    attempt.cost_usd = cost


def _usd(value: Any) -> Decimal | None:
    if type(value) in (int, float) and value >= 0:
        return Decimal(str(value))
    return None


def usage_of(usage: dict[str, Any], timings: dict[str, Any]) -> Usage:
    """Reads a usage object with the field names of chat completions, or those of Responses."""
    prompt_details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    prompt = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    # OpenAI, DeepSeek, Moonshot and llama.cpp each report cache reads in a place of their own.
    cached = _count(
        prompt_details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cached_tokens")
        or timings.get("cache_n")
    )
    cached = min(cached, prompt)
    written = _count(prompt_details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))

    completion_details = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
    listed = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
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
