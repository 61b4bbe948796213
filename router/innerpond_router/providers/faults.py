"""The ways a call fails, and how to tell them apart in providers' error replies."""

import re
from typing import Any, Literal

import orjson

FaultKind = Literal[
    "unreachable",  # no connection was made
    "dropped",  # the connection closed before any reply
    "rate_limited",
    "server_error",
    "bad_key",
    "rejected",  # the provider will never take this request
    "context_overflow",
    "stalled",
    "cut",
    "empty",
    "filtered",
]

_OVERFLOW = re.compile(
    "context_length_exceeded|maximum context length|prompt is too long|exceed_context_size", re.IGNORECASE
)


class Fault(Exception):
    def __init__(self, kind: FaultKind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


def from_status(status: int, body: bytes) -> Fault:
    try:
        return from_error(orjson.loads(body), status)
    except orjson.JSONDecodeError:
        return from_error(body.decode(errors="replace"), status)


def from_error(reply: Any, status: int = 500) -> Fault:
    """Reads an error reply, or an error that came inside a 200."""
    reply = reply[0] if isinstance(reply, list) and reply else reply
    error = reply.get("error", reply) if isinstance(reply, dict) else reply
    message = error.get("message", error) if isinstance(error, dict) else error
    detail = f"HTTP {status}: {' '.join(str(message).split())}"
    if _OVERFLOW.search(str(error)):
        return Fault("context_overflow", detail)
    if status in (401, 403):
        # Providers quote part of the key in this message.
        return Fault("bad_key", f"HTTP {status}: its API key was refused")
    if status == 429:
        return Fault("rate_limited", detail)
    return Fault("server_error" if status >= 500 or status == 408 else "rejected", detail)
