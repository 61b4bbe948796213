"""Calls to providers over pooled connections.

The streams are read raw: an SDK's typed stream costs two to three times the CPU for each token.
"""

import asyncio
import os
import urllib.request
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers import anthropic, chat, faults
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault

Reader = Callable[[dict[str, Any], Attempt], None]

_PROTOCOLS = {"chat": chat, "anthropic": anthropic}
_LINGER_S = 0.3  # how long a server may hold the connection open after its last chunk
_MOST_BYTES = 4 << 20  # in a line of a stream, or in a reply that is not streamed
_FEW_STREAMS = 32
_STREAMS_PER_SECOND_OF_PAUSE = 2500
_LONGEST_PAUSE_S = 0.2


class HttpTransport:
    """Sends attempts over HTTP, with a connection pool for each endpoint."""

    def __init__(self) -> None:
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        self._streams = 0

    async def send(self, attempt: Attempt) -> None:
        endpoint = attempt.endpoint
        protocol = _PROTOCOLS[endpoint.preset.protocol]
        attempt.billed = "yes"
        self._streams += 1
        try:
            async with self._session(endpoint).post(
                endpoint.base_url.rstrip("/") + protocol.PATH,
                data=orjson.dumps(protocol.body(attempt)),
                headers={"Content-Type": "application/json", **protocol.HEADERS, **_credentials(endpoint)},
                allow_redirects=False,  # a redirect could carry a private prompt anywhere
            ) as response:
                if response.status != 200:
                    raise await _read_error(response, attempt)
                await _read_reply(response, attempt, protocol.read, self._pause_s)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            attempt.billed = "no"
            raise Fault("unreachable", f"cannot connect: {_describe(error)}") from error
        except aiohttp.ClientError as error:  # the reply never began, as on a stale pooled connection
            attempt.billed = "maybe"
            raise Fault("dropped", "it closed the connection without a reply") from error
        finally:
            self._streams -= 1

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _pause_s(self) -> float:
        """A read costs more than the token in it, so a busy replica lets a few pile up in the socket."""
        if self._streams <= _FEW_STREAMS:
            return 0
        return min(_LONGEST_PAUSE_S, self._streams / _STREAMS_PER_SECOND_OF_PAUSE)

    def _session(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        if endpoint.name not in self._sessions:
            self._sessions[endpoint.name] = aiohttp.ClientSession(
                connector=_connector(endpoint),
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=proxy_for(endpoint.base_url, endpoint.local),
            )
        return self._sessions[endpoint.name]


def _connector(endpoint: Endpoint) -> aiohttp.BaseConnector:
    if endpoint.socket:
        # llama.cpp drops reused connections at random, and a Unix socket costs next to nothing to open.
        return aiohttp.UnixConnector(endpoint.socket, limit=0, force_close=True)
    # Idle connections are let go before the 5 s at which uvicorn closes them.
    return aiohttp.TCPConnector(limit=0, keepalive_timeout=4)


def proxy_for(address: str, is_local: bool) -> str | None:
    url = urlsplit(address)
    host = url.hostname or ""
    if is_local or host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)


def _credentials(endpoint: Endpoint) -> dict[str, str]:
    if not endpoint.api_key:
        return {}
    if endpoint.preset.key_header == "Authorization":
        return {"Authorization": f"Bearer {endpoint.api_key}"}
    return {endpoint.preset.key_header: endpoint.api_key}


def _describe(error: OSError) -> str:
    # Name lookups and TLS have error numbers of their own, which `strerror` does not know.
    if error.errno and error.errno > 0 and not isinstance(error, aiohttp.ClientSSLError):
        return os.strerror(error.errno)
    return type(error).__name__


async def _read_error(response: aiohttp.ClientResponse, attempt: Attempt) -> Fault:
    if response.status in (502, 504):  # a gateway's error may hide a call that ran behind it
        attempt.billed = "maybe"
    else:
        attempt.billed = "no"
    body = await _read_body(response)
    fault = faults.from_status(attempt.endpoint.preset, response.status, body, response.headers)
    if fault.kind == "filtered":
        attempt.billed = "yes"
    return fault


async def _read_body(response: aiohttp.ClientResponse) -> bytes:
    blocks = []
    while response.content.total_bytes < _MOST_BYTES:
        block = await response.content.readany()
        if not block:
            break
        blocks.append(block)
    return b"".join(blocks)


async def _read_reply(
    response: aiohttp.ClientResponse, attempt: Attempt, read: Reader, pause_s: Callable[[], float]
) -> None:
    try:
        if response.content_type == "application/json":  # some servers ignore `stream`
            _read_chunk(await _read_body(response), attempt, read)
        else:
            await _read_stream(response, attempt, read, pause_s)
    except (aiohttp.ClientError, TimeoutError):
        return  # `Attempt.end` knows whether the reply was whole
    except Fault:
        if attempt.first_token_at or attempt.usage:
            attempt.billed = "yes"
        else:
            attempt.billed = "maybe"
        raise
    finally:
        attempt.tell()


async def _read_stream(
    response: aiohttp.ClientResponse, attempt: Attempt, read: Reader, pause_s: Callable[[], float]
) -> None:
    async with asyncio.timeout(None) as linger:
        async for lines in _lines(response):
            is_done = False
            for line in lines:
                if not line.startswith(b"data:"):
                    continue
                data = line.removeprefix(b"data:").strip()
                if data == b"[DONE]":
                    is_done = True
                    break
                if data:
                    _read_chunk(data, attempt, read)
            attempt.tell()

            if is_done or (attempt.finish and attempt.usage):
                linger.reschedule(asyncio.get_running_loop().time() + _LINGER_S)
            elif attempt.first_token_at:
                seconds = pause_s()
                if seconds:
                    await _pause_reading(response, seconds)


async def _pause_reading(response: aiohttp.ClientResponse, seconds: float) -> None:
    transport = response.connection and response.connection.transport
    if not transport:
        return
    transport.pause_reading()
    try:
        await asyncio.sleep(seconds)
    finally:
        if not transport.is_closing():
            transport.resume_reading()


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """Yields the lines that each read from the socket completes."""
    rest = b""
    async for block in response.content.iter_any():
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) > _MOST_BYTES:
            raise Fault("server_error", "it sent something that is not an event stream")
        yield lines
    yield [rest]


def _read_chunk(data: bytes, attempt: Attempt, read: Reader) -> None:
    try:
        read(orjson.loads(data), attempt)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise Fault("server_error", "it sent a malformed chunk") from error
