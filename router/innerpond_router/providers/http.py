"""Calls to providers over pooled connections.

The streams are read raw: an SDK's typed stream costs two to three times the CPU for each token.
"""

import os
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers import anthropic, chat, chat_reply, faults, rate_headers, responses, stream
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault
from innerpond_router.providers.read_clock import ReadClock

_MOST_ERROR_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class _Protocol:
    """How to word a request in one API, and read its reply."""

    path: str
    body: Callable[[Attempt], dict[str, Any]]
    read: stream.Reader
    headers: Mapping[str, str] = field(default_factory=dict)


_PROTOCOLS = {
    "chat": _Protocol(chat.PATH, chat.body, chat_reply.read),
    "responses": _Protocol(responses.PATH, responses.body, responses.read),
    "anthropic": _Protocol(anthropic.PATH, anthropic.body, anthropic.read, anthropic.HEADERS),
}


class HttpTransport:
    """Sends attempts over HTTP, with a connection pool for each address."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[object, ...], aiohttp.ClientSession] = {}
        self._clock = ReadClock()

    async def send(self, attempt: Attempt) -> None:
        endpoint = attempt.endpoint
        protocol = _protocol(attempt)
        body = orjson.dumps(protocol.body(attempt))
        self._clock.streams += 1
        try:
            async with self._session(endpoint).post(
                endpoint.base_url.rstrip("/") + protocol.path,
                data=body,
                headers=_headers(endpoint, protocol),
                trace_request_ctx=attempt,
                allow_redirects=False,  # a redirect could carry a private prompt anywhere
            ) as response:
                readings = rate_headers.read(response.headers)
                if readings:
                    attempt.on_rate_limits(readings)
                if response.status != 200:
                    raise await _read_error(response, attempt)
                await stream.read_reply(response, attempt, protocol.read, self._clock)
        except aiohttp.ClientHttpProxyError as error:
            raise _refused_by_proxy(endpoint, error.status) from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Fault("unreachable", _why_unreachable(endpoint, error)) from error
        except aiohttp.ClientError as error:  # the reply never began, as on a stale pooled connection
            if attempt.billed == "yes":
                attempt.billed = "maybe"
            raise Fault("dropped", "it closed the connection without a reply") from error
        finally:
            self._clock.streams -= 1

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _session(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        # Not by its name, which a fleet's copies share and a reload may give to another address.
        key = (endpoint.base_url, endpoint.socket, endpoint.local)
        if key not in self._sessions:
            trace = aiohttp.TraceConfig()
            trace.on_request_headers_sent.append(_note_sent)
            self._sessions[key] = aiohttp.ClientSession(
                connector=_connector(endpoint),
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                trace_configs=[trace],
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=proxy_for(endpoint.base_url, endpoint.local),
            )
        return self._sessions[key]


async def _note_sent(_: aiohttp.ClientSession, trace: Any, __: object) -> None:
    """Once its headers are sent, an attempt may be billed. Until then it was only connecting."""
    trace.trace_request_ctx.billed = "yes"


def _protocol(attempt: Attempt) -> _Protocol:
    preset = attempt.endpoint.preset
    if preset.protocol == "chat" and preset.has_responses:
        mode = attempt.thinking.mode
        is_off = mode is not None and mode.thinks == "no"
        is_known_to_refuse = preset.tools_need_responses and attempt.call.tools and not is_off
        if is_known_to_refuse or not attempt.options.use("chat"):
            return _PROTOCOLS["responses"]
    return _PROTOCOLS[preset.protocol]


def _connector(endpoint: Endpoint) -> aiohttp.BaseConnector:
    if endpoint.socket:
        # llama.cpp drops reused connections at random, and a Unix socket costs next to nothing to open.
        return aiohttp.UnixConnector(endpoint.socket, limit=0, force_close=True)
    # Idle connections are let go before the 5 s at which uvicorn closes them.
    return aiohttp.TCPConnector(limit=0, keepalive_timeout=4)


def proxy_for(address: str, is_local: bool) -> str | None:
    """The proxy that the environment names for this address. A local endpoint never goes through one."""
    url = urlsplit(address)
    host = url.hostname or ""
    if is_local or host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    if proxy and "://" not in proxy:  # curl takes it so, and people write it so
        return f"http://{proxy}"
    return proxy


def _headers(endpoint: Endpoint, protocol: _Protocol) -> dict[str, str]:
    headers = {"Content-Type": "application/json", **protocol.headers}
    if endpoint.api_key and endpoint.preset.key_header == "Authorization":
        headers["Authorization"] = f"Bearer {endpoint.api_key}"
    elif endpoint.api_key:
        headers[endpoint.preset.key_header] = endpoint.api_key
    replaced = {name.lower() for name in endpoint.headers}
    kept = {name: value for name, value in headers.items() if name.lower() not in replaced}
    return {**kept, **endpoint.headers}


def _proxy_name(endpoint: Endpoint) -> str:
    """Names the proxy and the variable that sets it, but not its password."""
    proxy = proxy_for(endpoint.base_url, endpoint.local) or ""
    address = proxy.partition("://")[2].rpartition("@")[2].rstrip("/")
    return f"the proxy {address} in {urlsplit(endpoint.base_url).scheme.upper()}_PROXY"


def _refused_by_proxy(endpoint: Endpoint, status: int) -> Fault:
    proxy = _proxy_name(endpoint)
    if status == 407:
        return Fault("unreachable", f"HTTP 407: {proxy} wants a login, as in http://USER:PASSWORD@HOST:PORT")
    return Fault("unreachable", f"HTTP {status}: {proxy} would not connect to it")


def _why_unreachable(endpoint: Endpoint, error: OSError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", "it is not valid")
        return f"its certificate is not trusted: {cause}. For a CA of your own, set SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed. If the server has no TLS, `base_url` must begin with http://"

    cause = "it timed out"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = "the host name is not known"
    elif error.errno and error.errno > 0:
        cause = os.strerror(error.errno)
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = "the connection was lost"
    if endpoint.socket:
        return f"its engine is not up: {cause}"
    if proxy_for(endpoint.base_url, endpoint.local):
        return f"cannot connect through {_proxy_name(endpoint)}: {cause}"
    return f"cannot connect: {cause}"


async def _read_error(response: aiohttp.ClientResponse, attempt: Attempt) -> Fault:
    endpoint = attempt.endpoint
    if response.status in (502, 504):  # a gateway's error may hide a call that ran behind it
        attempt.billed = "maybe"
    else:
        attempt.billed = "no"
    if response.status == 407 and proxy_for(endpoint.base_url, endpoint.local):
        return _refused_by_proxy(endpoint, response.status)
    if 300 <= response.status < 400:
        return Fault(
            "server_error", f"HTTP {response.status}: redirects are not followed, so check `base_url`"
        )

    blocks = []
    async for block in response.content.iter_any():
        blocks.append(block)
        if response.content.total_bytes > _MOST_ERROR_BYTES:
            break
    fault = faults.from_status(endpoint.preset, response.status, b"".join(blocks), response.headers)
    if fault.kind in ("filtered", "botched"):
        attempt.billed = "yes"
    if response.status in (404, 405):
        return Fault(fault.kind, f"{fault}. Check `model` and `base_url`: the path was {response.url.path}")
    return fault
