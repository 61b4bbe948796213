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
_LINGER_S = 0.3
_LONGEST_LINE = 4 << 20
_FEW_STREAMS = 32


class HttpTransport:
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
                if response.status == 200:
                    return await _read(response, attempt, protocol.read, self._pause_s)
                # A gateway's error may hide a call that ran behind it.
                attempt.billed = "maybe" if response.status in (502, 504) else "no"
                body = b"".join([block async for block in _first_blocks(response)])
                fault = faults.from_status(endpoint.preset, response.status, body, response.headers)
                attempt.billed = "yes" if fault.kind == "filtered" else attempt.billed
                raise fault
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            attempt.billed = "no"
            is_system = error.errno and error.errno > 0 and not isinstance(error, aiohttp.ClientSSLError)
            why = os.strerror(error.errno or 0) if is_system else type(error).__name__
            raise Fault("unreachable", f"cannot connect: {why}") from error
        except aiohttp.ClientError as error:  # the reply never began, as on a stale pooled connection
            attempt.billed = "maybe"
            raise Fault("dropped", "it closed the connection without a reply") from error
        finally:
            self._streams -= 1

    def _pause_s(self) -> float:
        """A read costs more than the token in it, so a busy replica lets a few pile up in the socket."""
        return min(0.2, self._streams / 2500) if self._streams > _FEW_STREAMS else 0

    async def aclose(self) -> None:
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
                proxy=proxy_for(endpoint.base_url, endpoint.local),
            )
        return self._sessions[endpoint.name]


def proxy_for(address: str, is_local: bool) -> str | None:
    url = urlsplit(address)
    host = url.hostname or ""
    if is_local or host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(url.scheme)


def _credentials(endpoint: Endpoint) -> dict[str, str]:
    header, key = endpoint.preset.key_header, endpoint.api_key
    return {header: f"Bearer {key}" if header == "Authorization" else key} if key else {}


async def _first_blocks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    while response.content.total_bytes < _LONGEST_LINE and (block := await response.content.readany()):
        yield block


async def _read(
    response: aiohttp.ClientResponse, attempt: Attempt, read: Reader, pause_s: Callable[[], float]
) -> None:
    try:
        if response.content_type == "application/json":  # some servers ignore `stream`
            _read_chunk(b"".join([block async for block in _first_blocks(response)]), attempt, read)
            return
        # A server may hold the connection open after its last word.
        async with asyncio.timeout(None) as linger:
            async for lines in _lines(response):
                is_done = False
                for line in lines:
                    if line.startswith(b"data:") and (data := line[5:].strip()):
                        is_done |= data == b"[DONE]"
                        if not is_done:
                            _read_chunk(data, attempt, read)
                attempt.tell()
                if is_done or (attempt.finish and attempt.usage):
                    linger.reschedule(asyncio.get_running_loop().time() + _LINGER_S)
                elif attempt.first_token_at and (seconds := pause_s()):
                    await _pause_reading(response, seconds)
    except (aiohttp.ClientError, TimeoutError):
        return  # `Attempt.end` knows whether the reply was whole
    except Fault:
        attempt.billed = "yes" if attempt.first_token_at or attempt.usage else "maybe"
        raise
    finally:
        attempt.tell()


async def _pause_reading(response: aiohttp.ClientResponse, seconds: float) -> None:
    if transport := response.connection and response.connection.transport:
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            if not transport.is_closing():
                transport.resume_reading()


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    rest = b""
    async for block in response.content.iter_any():
        *lines, rest = (rest + block).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            raise Fault("server_error", "it sent something that is not an event stream")
        yield lines
    yield [rest]


def _read_chunk(data: bytes, attempt: Attempt, read: Reader) -> None:
    try:
        read(orjson.loads(data), attempt)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise Fault("server_error", "it sent a malformed chunk") from error
