"""Answers one HTTP request with the SDK's Streamable HTTP transport."""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from innerpond_serving.mcp_server.arguments import Backend
from innerpond_serving.mcp_server.server import build_server


async def respond(backend: Backend, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
    """The server lives for this request alone, so any replica can take the next one.

    The gateway has checked the key, the origin, the host and the body's size, so the SDK checks none of them.
    """
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    manager = StreamableHTTPSessionManager(
        build_server(backend), stateless=True, max_request_body_size=len(body)
    )
    async with manager.run():
        await manager.handle_request(scope, receive_again, send)
