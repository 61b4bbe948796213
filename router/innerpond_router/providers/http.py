"""Calls to providers over pooled connections.

The streams are read raw: an SDK's typed stream costs two to three times the CPU for each token.
"""

import os
import urllib.request
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import aiohttp
import orjson

from innerpond_router.endpoint import Endpoint
from innerpond_router.providers import chat, faults
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault

_LONGEST_LINE = 4 << 20


class HttpTransport:
    def __init__(self) -> None:
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def send(self, attempt: Attempt) -> None:
        endpoint = attempt.endpoint
        attempt.billable = True
        try:
            async with self._session(endpoint).post(
                endpoint.base_url.rstrip("/") + chat.PATH,
                data=orjson.dumps(chat.body(attempt)),
                headers={"Content-Type": "application/json", **chat.headers(attempt)},
                allow_redirects=False,  # a redirect could carry a private prompt anywhere
            ) as response:
                if response.status != 200:
                    attempt.billable = False
                    raise faults.from_status(response.status, await response.content.read(1 << 16))
                await _read(response, attempt)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            attempt.billable = False
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else type(error).__name__
            raise Fault("unreachable", f"cannot connect: {why}") from error
        except aiohttp.ClientError as error:  # the reply never began, as on a stale pooled connection
            attempt.billable = False
            raise Fault("dropped", "it closed the connection without a reply") from error

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        if endpoint.name not in self._sessions:
            # Idle connections are let go before the 5 s at which uvicorn closes them. llama.cpp drops
            # reused ones at random, and a Unix socket costs next to nothing to open.
            self._sessions[endpoint.name] = aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(endpoint.socket, limit=0, force_close=True)
                if endpoint.socket
                else aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=_proxy(endpoint),
            )
        return self._sessions[endpoint.name]


def _proxy(endpoint: Endpoint) -> str | None:
    url = urlsplit(endpoint.base_url)
    host = url.hostname or ""
    if endpoint.local or host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)


async def _read(response: aiohttp.ClientResponse, attempt: Attempt) -> None:
    try:
        if response.content_type == "application/json":  # some servers ignore `stream`
            _read_chunk(await response.read(), attempt)
        else:
            async for lines in _lines(response):
                for line in lines:
                    if line.startswith(b"data:") and (data := line[5:].strip()) not in (b"", b"[DONE]"):
                        _read_chunk(data, attempt)
    except aiohttp.ClientError as error:
        if attempt.finish is None:
            raise Fault("cut", "the connection broke in mid-reply") from error
    if attempt.finish is None:
        raise Fault("cut", "the reply ended before it was finished")


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    rest = b""
    async for block in response.content.iter_any():
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise Fault("server_error", "it sent something that is not an event stream")
        yield lines
    yield [rest]


def _read_chunk(data: bytes, attempt: Attempt) -> None:
    try:
        chat.read(orjson.loads(data), attempt)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise Fault("server_error", "it sent a malformed chunk") from error
