"""Errors that reach the caller, in OpenAI's shape."""

from typing import Any


class RequestError(Exception):
    """A request was refused or failed. `status` is the HTTP status that says so."""

    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after_s: float = 2
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry_after_s = retry_after_s


_STATUS_OF_FAILURE = {
    "context_length_exceeded": 400,
    "internal_error": 500,
    "store_error": 503,
    "no_endpoint": 503,
    "deadline": 504,
    "invalid_response_format": 400,
    "invalid_tools": 400,
    "interrupted": 503,
    "cancelled": 409,
}


def failure(code: str, message: str) -> RequestError:
    """The error for a debate that had begun."""
    return RequestError(_STATUS_OF_FAILURE.get(code, 502), code, message)


def internal_error() -> RequestError:
    return failure("internal_error", "InnerPond failed. Its log has the cause.")


def error_body(error: RequestError) -> dict[str, Any]:
    kind = _error_type(error.status)
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}


def _error_type(status: int) -> str:
    if status == 401:
        return "authentication_error"
    if status == 429:
        return "rate_limit_error"
    if status >= 500:
        return "server_error"
    return "invalid_request_error"
