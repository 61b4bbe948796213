"""Who may call the API."""

import hmac
import os
import re

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from innerpond_serving.api import page
from innerpond_serving.api.gateway import CALLER, Gateway, gateway_of
from innerpond_serving.api.replies import error_response
from innerpond_serving.credentials import KEY_VARIABLE, administrators_key
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller
from innerpond_serving.store import keys

SCRAPE_VARIABLE = "INNERPOND_METRICS_TOKEN"
ADMIN_PREFIX = "/v1/admin"
_OPEN_PATHS = {"/healthz", "/readyz", *page.FILES}
# Hosts that are safe from DNS rebinding: IP addresses, names with no dot, `.localhost` and `.internal`.
_SAFE_HOST = re.compile(r"([\d.]+|\[.*]|[\w-]*|.*\.(localhost|internal))(:\d+)?", re.IGNORECASE)


class RequireKey:
    """Middleware that identifies each request's caller, or refuses the request.

    It is plain ASGI, because Starlette's `BaseHTTPMiddleware` hides disconnects.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._admin_key = administrators_key()
        self._metrics_token = os.environ.get(SCRAPE_VARIABLE, "").strip()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _OPEN_PATHS:
            request = HTTPConnection(scope)
            try:
                scope[CALLER] = await self._identify(request)
            except RequestError as refusal:
                gateway_of(request).metrics.count_refusal(refusal.code)
                return await error_response(refusal)(scope, receive, send)
        await self._app(scope, receive, send)

    async def _identify(self, request: HTTPConnection) -> Caller:
        secret = _bearer_token(request)
        is_scrape = request.scope["path"] == "/metrics"
        if _matches(secret, self._admin_key):
            return Caller()
        if is_scrape and _matches(secret, self._metrics_token):
            return Caller()

        gateway = gateway_of(request)
        key = None
        if secret.startswith(keys.PREFIX) and not is_scrape:
            key = await gateway.service.store.read(keys.look_up, secret)
        if request.scope["path"].startswith(ADMIN_PREFIX):  # even on a server that is open to all
            message = f"This takes the administrator's key, which the server reads from {KEY_VARIABLE}."
            raise (
                RequestError(403, "not_administrator", message)
                if key
                else RequestError(401, "invalid_api_key", message)
            )
        if key:
            return Caller(key)

        if await self._requires_key(gateway, is_scrape):
            wanted = f"the token in {SCRAPE_VARIABLE}" if is_scrape else "a valid key"
            raise RequestError(401, "invalid_api_key", f"Send {wanted} as `Authorization: Bearer KEY`.")
        _refuse_other_sites(request)
        return Caller()

    async def _requires_key(self, gateway: Gateway, is_scrape: bool) -> bool:
        if self._admin_key:
            return True
        if is_scrape and self._metrics_token:
            return True
        if gateway.site.is_public and not gateway.service.config.serve.allow_anonymous:
            return True
        return await gateway.service.store.read(keys.exist)


def _bearer_token(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return ""
    return token.strip()


def _matches(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode("latin-1"), secret.encode())


def _refuse_other_sites(request: HTTPConnection) -> None:
    """With no key to ask for, any web page that the operator opens could otherwise use the server."""
    settings = gateway_of(request).service.config.serve
    origin = request.headers.get("origin")
    is_cross_site = request.headers.get("sec-fetch-site") == "cross-site"
    if is_cross_site and origin is not None and origin not in settings.cors_origins:
        raise RequestError(403, "cross_site", "Requests from other sites' pages are refused.")

    host = request.headers.get("host", "")
    if not settings.allow_anonymous and not _SAFE_HOST.fullmatch(host):
        message = "To serve under this host name, create a key or set `serve.allow_anonymous`."
        raise RequestError(403, "unknown_host", message)
