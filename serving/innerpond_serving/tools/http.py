"""The SDK's transport to a server at a URL. It follows a redirect only within the server's origin."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client

from innerpond_router.providers.http import proxy_for
from innerpond_serving.tools.relay import MOST_MESSAGE_BYTES

_CONNECT_S = 10
_KEEP_ALIVE_S = 2  # shorter than a server's, so that a call is not lost on a socket that it is closing


class RefusedReply(httpx2.RequestError):
    """A reply that we do not read. The SDK fails only the one call for an error of this family."""


class OversizedReply(RefusedReply):
    """A reply that we stopped reading."""


@asynccontextmanager
async def http_transport(url: str, key: str, is_local: bool) -> AsyncIterator[TransportStreams]:
    headers = {"Accept-Encoding": "identity"}  # a compressed reply could swell past the limit
    if key:
        headers["Authorization"] = f"Bearer {key}"
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_S)
    client = httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(None, connect=_CONNECT_S),
        transport=httpx2.AsyncHTTPTransport(limits=limits, proxy=proxy_for(url, is_local)),
        event_hooks={"response": [_screen]},
    )
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


async def _screen(response: httpx2.Response) -> None:
    if response.status_code in (401, 403):
        raise RefusedReply(f"it refused access (HTTP {response.status_code}); check `api_key_env`")
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise RefusedReply("it compressed its reply, though asked not to")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _BoundedBody(response.stream)


class _BoundedBody(httpx2.AsyncByteStream):
    """A body that fails once it is too long, where the SDK would read it all."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            size += len(chunk)
            if size > MOST_MESSAGE_BYTES:
                raise OversizedReply("too large")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
