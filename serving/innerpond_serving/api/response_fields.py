"""The fields of a Responses request that are not applied. Each is refused, or named in `degraded`."""

from collections.abc import Container, Mapping
from typing import Any

from innerpond_serving.errors import RequestError

_MOST_NAMED = 10

# To go ahead without one of these would be to answer a different request.
_REFUSED = {
    "conversation": "Conversations are not kept here. Use `previous_response_id`, or send it all in `input`.",
    "prompt": "Prompt templates are not kept here. Send the text in `instructions` and `input`.",
    "moderation": "No moderation model runs here. Check the text yourself, and leave `moderation` out.",
}
# These label or tune a request, or govern what is refused anyway: images and built-in tools.
_HARMLESS = frozenset(
    {
        "client_metadata",
        "image",
        "max_tool_calls",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
        "stream_options",
    }
)
# The values that ask for what is done anyway.
_USUAL: dict[str, tuple[object, ...]] = {
    "service_tier": ("auto", "default"),
    "text.verbosity": ("medium",),
    "top_logprobs": (0,),
    "truncation": ("disabled",),
}
_LOGPROBS = "message.output_text.logprobs"  # all else that can be included belongs to items we never give


def unapplied(data: Mapping[str, Any], applied: Container[str], stores_text: bool) -> list[str]:
    """Notes for `degraded`. Raises `RequestError` for a field that cannot be done without."""
    given = {name: value for name, value in data.items() if value not in (None, "", [], {})}
    for name, message in _REFUSED.items():
        if name in given:
            raise RequestError(400, "unsupported_parameter", message, name)
    if _inside(given, "prompt_cache_options", "prewarm"):
        message = "A cache cannot be warmed here without paying for an answer. Leave `prewarm` out."
        raise RequestError(400, "unsupported_parameter", message, "prompt_cache_options.prewarm")

    notes = []
    store = given.pop("store", None)
    if store is False and stores_text:
        notes.append(
            "`store: false` was not applied: this server keeps a response until it is deleted or expires."
        )
    elif store is True and not stores_text:
        notes.append("`store: true` was not applied: this server stores no text.")
    if _LOGPROBS in str(given.pop("include", "")):
        notes.append("Log probabilities are not given.")
    verbosity = _inside(given, "text", "verbosity")
    if verbosity:
        given["text.verbosity"] = verbosity

    ignored = [
        f"`{name[:40]}`"
        for name, value in given.items()
        if not (name in applied or name in _HARMLESS or value in _USUAL.get(name, ()))
    ]
    if ignored:
        notes.append(f"These fields were not applied: {', '.join(ignored[:_MOST_NAMED])}.")
    return notes


def _inside(given: Mapping[str, Any], name: str, key: str) -> Any:
    value = given.get(name)
    return value.get(key) if isinstance(value, dict) else None
