"""The ways a call fails, and how to tell them apart in providers' error replies."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import orjson

from innerpond_router.endpoints.presets import Preset
from innerpond_router.providers.http_dates import parse_http_date

FaultKind = Literal[
    "unreachable",  # no connection was made
    "dropped",  # the connection closed before any reply
    "rate_limited",
    "server_error",
    "bad_key",
    "no_credit",
    "rejected",  # the provider will never take this request
    "denied",  # by the provider or on the way to it: a wrong address or model, a region, a policy
    "context_overflow",
    "botched",  # the server could not parse what its own model wrote
    "stalled",
    "too_slow",  # we moved it, to meet the deadline
    "cut",
    "empty",
    "filtered",
]

# Only the operator can fix these.
FINAL: frozenset[FaultKind] = frozenset({"bad_key", "no_credit"})
# These say nothing of the endpoint's health, and a user must not be able to open a breaker with them.
REQUEST_FAULTS: frozenset[FaultKind] = frozenset({"rejected", "denied", "context_overflow", "filtered"})

_MOST_REASON_CHARS = 2000
_OVERFLOW = re.compile(
    "context_length_exceeded|maximum context length|prompt is too long|exceed_context_size"
    "|exceeds the maximum number of tokens|range of input length|context (the )?overflows"
    "|(exceeds?|longer than) (the|this) [a-z' ]{0,30}(context|allowed length)|context size has been exceeded"
    r"|`inputs` tokens \+ `max_new_tokens`"
)
# A 400 may quote the user's own text, and these lock an endpoint for everyone. So they are matched only
# against the start of the error's code, type or message.
_NO_CREDIT = re.compile(
    "insufficient.(quota|balance|credits)|(your )?credit balance|billing_error|arrearage"
    "|you have reached your [a-z ]*(usage|spend(ing)?) limit|budget_exceeded|budget has been exceeded"
)
_BAD_KEY = re.compile("api key not valid|please pass a valid api key|authentication_error|invalid_api_key")
_BOTCHED = re.compile("tool_use_failed|json_validate_failed|error parsing tool call")
_MISPLACED = re.compile("unexpected endpoint|no models loaded|model_not_found")
_FILTERED = re.compile(r"content_filter\b|data_inspection_failed|was flagged|requires moderation")
# Some servers answer 500 to a conversation that their chat template will not take.
_BAD_HISTORY = re.compile("jinja|roles must alternate|failed to parse tool call arguments|tool call ids? ")
_STATUS_OF_TYPE = {"rate_limit_error": 429, "rate_limit_exceeded": 429, "invalid_request_error": 400}
_STATUS = re.compile(r"HTTP \d{3}\b")
_RETRY_DELAY = re.compile(
    r"(?:retrydelay': '|(?:try again|retry) in )(?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?)(ms|s)"
)


class Fault(Exception):
    """One failed attempt. Its kind decides whether and where the call is tried again."""

    def __init__(self, kind: FaultKind, detail: str, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.retry_after_s = retry_after_s

    @property
    def summary(self) -> str:
        """The fault without the provider's own words, which may quote a prompt or a key."""
        if self.kind == "unreachable":
            return str(self)
        what = self.kind.replace("_", " ")
        status = _STATUS.match(str(self))
        return f"{status[0]}: {what}" if status else what


def from_status(preset: Preset, status: int | None, body: bytes, headers: Mapping[str, str]) -> Fault:
    return from_error(preset, _parsed(body), status, _retry_after(headers))


def from_error(
    preset: Preset, reply: Any, status: int | None = None, retry_after: float | None = None
) -> Fault:
    """Reads an error reply or, with no `status`, an error that came inside a 200."""
    error = _unwrap(reply)
    fields = error if isinstance(error, dict) else {"message": error}
    if status is None:
        status = _implied_status(fields)
    words = _reason(error)[: 10 * _MOST_REASON_CHARS].split()
    reason = " ".join(words)[:_MOST_REASON_CHARS]
    kind = _kind(preset, status, error, reason, has_retry_after=retry_after is not None)
    if kind == "rate_limited" and retry_after is None:
        retry_after = _delay_in(str(error).lower())

    if kind == "bad_key":
        reason = f"its API key was refused: {reason}"
    elif kind == "no_credit":
        reason = f"its account is out of credit: {reason}"
    return Fault(kind, f"HTTP {status}: {reason or 'no reason was given'}", retry_after)


def _unwrap(reply: Any) -> Any:
    """The error itself, which may come inside a list and under the key `error`."""
    if isinstance(reply, list) and reply:
        reply = reply[0]
    if isinstance(reply, dict):
        return reply.get("error") or reply
    return reply


def _reason(error: Any, depth: int = 0) -> str:
    """The words in an error of any shape, without the parts of the request that it may repeat."""
    if depth > 5 or error is None:
        return ""
    if isinstance(error, list):
        return "; ".join(_reason(item, depth + 1) for item in error[:10])
    if not isinstance(error, dict):
        return _without_html(str(error))

    inner = [error[key] for key in ("message", "msg", "detail", "error", "errors") if error.get(key)]
    label = error.get("code") or error.get("type") or error
    reason = _reason(inner[0], depth + 1) if inner else str(label)
    place = error.get("loc") or error.get("param")
    if isinstance(place, list):
        place = ".".join(map(str, place))
    if place and str(place) not in reason:
        reason = f"{place}: {reason}"
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's, from the provider behind it
        reason += f": {_reason(_parsed(str(metadata['raw']).encode()), depth + 1)}"
    return reason


def _without_html(text: str) -> str:
    if text.lstrip().startswith("<"):
        return re.sub(r"<[^<>]{0,200}>", " ", text)
    return text


def _parsed(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return body.decode(errors="replace")


def _implied_status(fields: Mapping[str, Any]) -> int:
    code = str(fields.get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        return int(code)
    return _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(fields.get("type")), 500)


def _kind(preset: Preset, status: int, error: Any, reason: str, has_retry_after: bool) -> FaultKind:
    is_json = isinstance(error, dict)
    labels = [reason.lower()]
    if is_json:
        labels += [str(error.get(key))[:200].lower() for key in ("code", "type")]

    def begins(pattern: re.Pattern[str]) -> bool:
        return any(pattern.match(label) for label in labels)

    text = " ".join(labels)
    if begins(_BOTCHED):
        return "botched"
    # A request that is over a limit for the minute can never pass, however long it waits.
    if _OVERFLOW.search(text) or (status == 413 and "tokens" in text):
        return "context_overflow"
    if status in (400, 403) and _FILTERED.search(text):
        return "filtered"
    if (status == 402 and has_retry_after) or (status == 429 and preset.quota_is_a_throttle):
        return "rate_limited"
    if status == 402 or begins(_NO_CREDIT):
        return "no_credit"
    if status == 401 or begins(_BAD_KEY):
        return "bad_key"
    if status == 429:
        return "rate_limited"
    # A 403 that is a web page comes from a firewall, which one prompt can set off.
    if status in (404, 405, 407, 410, 451) or (status == 403 and is_json) or begins(_MISPLACED):
        return "denied"
    if status in (400, 403, 413, 422) or _BAD_HISTORY.search(text):
        return "rejected"
    return "server_error"


def _delay_in(text: str) -> float | None:
    """Gemini and Groq say in the body when to come back."""
    found = _RETRY_DELAY.search(text)
    if found is None:
        return None
    minutes, number, unit = found.groups()
    return 60 * float(minutes or 0) + float(number) / (1000 if unit == "ms" else 1)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) / per_second
            if math.isfinite(seconds):
                return max(0, seconds)
    retry_at = parse_http_date(headers.get("retry-after", ""))
    if retry_at is None:
        return None
    return max(0, retry_at - time.time())
