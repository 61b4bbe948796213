"""Says in our own words why a request to a server failed. A library's message may quote a key."""

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import PARSE_ERROR

from innerpond.toolbox import ToolError
from innerpond_serving.tools.http import OversizedReply, RefusedReply
from innerpond_serving.tools.relay import TOO_LARGE_CODE


def too_large() -> ToolError:
    return ToolError("its reply is too large; the limit is 1 MB", "too_large")


def explained(error: BaseException) -> ToolError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolError):
        return error
    if isinstance(error, TimeoutError):
        return ToolError("it did not answer in time", "timeout")
    if isinstance(error, ConnectionClosedError):
        return _lost(error.__cause__)
    if isinstance(error, SessionNotFoundError):
        return ToolError("it has forgotten this connection, as after a restart", "unreachable")
    if isinstance(error, MCPError) and error.code == TOO_LARGE_CODE:
        return too_large()
    if isinstance(error, MCPError) and error.code != PARSE_ERROR:
        return ToolError(f"it answered with an error: {error.message}", "tool_error")
    if isinstance(error, OSError):
        return ToolError(f"it could not be started: {error.strerror}", "unreachable")
    return ToolError(f"its reply could not be used ({type(error).__name__})", "tool_error")


def _lost(cause: BaseException | None) -> ToolError:
    if isinstance(cause, OversizedReply):
        return too_large()
    if isinstance(cause, RefusedReply):
        return ToolError(str(cause), "tool_error")
    # A GET resumes the reply to a call that the server already has.
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST":
        return ToolError("no connection could be made to its `url`", "unreachable", was_sent=False)
    return ToolError("it exited, or closed the connection", "unreachable")
