"""Passes a tool's call on to a running server's `/mcp`, so that it acts there just as it would here."""

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from innerpond_serving.cli.remote import refusal_in, unreachable
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server.arguments import Ask, Fetch, ReportProgress, Review, ToolRequest, ToolResult

_TOOLS = {Ask: "ask", Review: "review", Fetch: "fetch"}
_TIMEOUT = httpx2.Timeout(60, connect=10)  # a server that is at work sends progress far more often


async def forward(
    url: str, headers: dict[str, str], call: ToolRequest, report_progress: ReportProgress
) -> ToolResult:
    """Each call has its own connection. The server keeps no session, and may restart between calls."""
    refusal: RequestError | None = None
    latest = ""

    async def note_refusal(response: httpx2.Response) -> None:
        """The SDK keeps nothing of an HTTP error's body, which has the cause."""
        nonlocal refusal
        refusal = None
        if not response.is_success:
            await response.aread()
            refusal = refusal_in(response, url)

    async def pass_on(progress: float, total: float | None, message: str | None) -> None:
        nonlocal latest
        latest = message or latest
        await report_progress(latest)

    result = None
    try:
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=_TIMEOUT, event_hooks={"response": [note_refusal]}
            ) as http,
            Client(
                streamable_http_client(url, http_client=http, max_sse_event_size=None),
                validate_tool_results=False,
            ) as client,
        ):
            reply = await client.call_tool(_TOOLS[type(call)], call.model_dump(), progress_callback=pass_on)
            result = reply.structured_content
    except* (MCPError, httpx2.HTTPError, httpx2.InvalidURL):
        pass  # explained below

    if isinstance(result, dict):
        return result
    if refusal:
        raise refusal
    if latest:
        message = f"The connection to {url} was lost. Try `fetch`, as its last news was: {latest}"
        raise RequestError(502, "cut", message)
    raise unreachable(url)
