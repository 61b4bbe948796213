"""Who may call the API."""

import hmac
import os
import re

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from innerpond_serving.api import page
from innerpond_serving.api.gateway import CALLER, gateway_of
from innerpond_serving.api.replies import error_response
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller
from innerpond_serving.store import keys

KEY_VARIABLE, SCRAPE_VARIABLE = "INNERPOND_API_KEY", "INNERPOND_METRICS_TOKEN"
_OPEN = {"/healthz", "/readyz", *page.FILES}
# Hosts that no stranger's DNS can point at this machine.
_OUR_HOST = re.compile(r"([\d.]+|\[.*]|[\w-]*|.*\.(localhost|internal))(:\d+)?", re.IGNORECASE)


class RequireKey:
    """Plain ASGI, because Starlette's `BaseHTTPMiddleware` hides disconnects."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._admin, self._scraper = (
            os.environ.get(name, "").strip() for name in (KEY_VARIABLE, SCRAPE_VARIABLE)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _OPEN:
            try:
                scope[CALLER] = await self._identify(HTTPConnection(scope))
            except RequestError as refusal:
                gateway_of(HTTPConnection(scope)).metrics.count_refusal(refusal.code)
                return await error_response(refusal)(scope, receive, send)
        await self._app(scope, receive, send)

    async def _identify(self, request: HTTPConnection) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        is_scrape = request.scope["path"] == "/metrics"
        if _matches(secret, self._admin) or (is_scrape and _matches(secret, self._scraper)):
            return Caller()
        gateway = gateway_of(request)
        store, settings = gateway.service.store, gateway.service.config.serve
        if (
            secret.startswith(keys.PREFIX)
            and not is_scrape
            and (key := await store.read(keys.look_up, secret))
        ):
            return Caller(key)
        is_exposed = gateway.site.is_public and not settings.allow_anonymous
        if self._admin or is_exposed or (is_scrape and self._scraper) or await store.read(keys.exist):
            wanted = f"the token in {SCRAPE_VARIABLE}" if is_scrape else "a valid key"
            raise RequestError(401, "invalid_api_key", f"Send {wanted} as `Authorization: Bearer KEY`.")
        # With no key to ask for, any web page that the operator visits could use the server.
        origin = request.headers.get("origin")
        if request.headers.get("sec-fetch-site") == "cross-site" and origin not in (
            None,
            *settings.cors_origins,
        ):
            raise RequestError(403, "cross_site", "Requests from other sites' pages are refused.")
        if not (settings.allow_anonymous or _OUR_HOST.fullmatch(request.headers.get("host", ""))):
            message = "To serve under this host name, create a key or set `serve.allow_anonymous`."
            raise RequestError(403, "unknown_host", message)
        return Caller()


def _matches(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode("latin-1"), secret.encode())
