"""The ways a call fails, and how to tell them apart in providers' error replies."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import orjson

from innerpond_router.endpoints.presets import Preset

FaultKind = Literal[
    "unreachable",  # no connection was made
    "dropped",  # the connection closed before any reply
    "rate_limited",
    "server_error",
    "bad_key",
    "no_credit",
    "rejected",  # the provider will never take this request
    "context_overflow",
    "stalled",
    "too_slow",  # we moved it, to meet the deadline
    "cut",
    "empty",
    "filtered",
]

# Only the operator can fix these.
FINAL: frozenset[FaultKind] = frozenset({"bad_key", "no_credit"})
# These say nothing of the endpoint's health, and a user must not be able to open a breaker with them.
REQUEST_FAULTS: frozenset[FaultKind] = frozenset({"rejected", "context_overflow", "filtered"})

_OVERFLOW = re.compile(
    "context_length_exceeded|maximum context length|prompt is too long|exceed_context_size"
    "|exceeds the maximum number of tokens|range of input length"
)
# A 400 may quote the user's own text, and these lock an endpoint for everyone. So they are matched only
# against the start of the error's code, type or message.
_NO_CREDIT = re.compile(
    "insufficient.(quota|balance|credits)|(your )?credit balance|billing_error|arrearage"
    "|you have reached your [a-z ]*(usage|spend(ing)?) limit"
)
_BAD_KEY = re.compile("api key not valid|please pass a valid api key|authentication_error|invalid_api_key")
_FILTERED = re.compile("content_filter'?[,}]|data_inspection_failed|flagged|moderation")
_STATUS_OF_TYPE = {"rate_limit_error": 429, "invalid_request_error": 400}


class Fault(Exception):
    """One failed attempt. Its kind decides whether and where the call is tried again."""

    def __init__(self, kind: FaultKind, detail: str, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.retry_after_s = retry_after_s


def from_status(preset: Preset, status: int, body: bytes, headers: Mapping[str, str]) -> Fault:
    try:
        reply = orjson.loads(body)
    except orjson.JSONDecodeError:
        reply = body.decode(errors="replace")
    return from_error(preset, reply, status, _retry_after(headers))


def from_error(
    preset: Preset, reply: Any, status: int | None = None, retry_after: float | None = None
) -> Fault:
    """Reads an error reply or, with no `status`, an error that came inside a 200."""
    error = _unwrap(reply)
    fields = error if isinstance(error, dict) else {"message": error}
    if status is None:
        status = _implied_status(fields)
    kind = _kind(preset, status, error, has_retry_after=retry_after is not None)

    message = " ".join(str(fields.get("message", error)).split())
    if kind == "bad_key":  # providers quote part of the key when they refuse it
        message = "its API key was refused"
    elif kind == "no_credit":
        message = f"its account is out of credit: {message}"
    return Fault(kind, f"HTTP {status}: {message}", retry_after)


def _unwrap(reply: Any) -> Any:
    """The error itself, which may come inside a list and under the key `error`."""
    if isinstance(reply, list) and reply:
        reply = reply[0]
    if isinstance(reply, dict):
        return reply.get("error", reply)
    return reply


def _implied_status(fields: Mapping[str, Any]) -> int:
    code = fields.get("code")
    if isinstance(code, int):
        return code
    return _STATUS_OF_TYPE.get(str(fields.get("type")), 500)


def _kind(preset: Preset, status: int, error: Any, has_retry_after: bool) -> FaultKind:
    text = str(error).lower()
    is_json = isinstance(error, dict)
    labels = [text]
    if is_json:
        labels = [str(error.get(key)).lower() for key in ("code", "type", "message")]

    if _OVERFLOW.search(text):
        return "context_overflow"
    if status in (400, 403) and _FILTERED.search(text):
        return "filtered"
    if (status == 402 and has_retry_after) or (status == 429 and preset.quota_is_a_throttle):
        return "rate_limited"
    if status == 402 or any(_NO_CREDIT.match(label) for label in labels):
        return "no_credit"
    # A 403 that is a web page comes from a firewall, which one prompt can set off.
    if status == 401 or (status == 403 and is_json) or any(_BAD_KEY.match(label) for label in labels):
        return "bad_key"
    if status == 429:
        return "rate_limited"
    if status in (400, 403, 413, 422):
        return "rejected"
    return "server_error"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) / per_second
            if math.isfinite(seconds):
                return max(0, seconds)
    with suppress(KeyError, ValueError):
        retry_at = parsedate_to_datetime(headers["retry-after"])
        return max(0, retry_at.timestamp() - time.time())
    return None
