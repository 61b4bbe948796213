"""Who may call the API."""

import hmac
import os

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from innerpond_serving.api.replies import error_response
from innerpond_serving.errors import RequestError

KEY_VARIABLE = "INNERPOND_API_KEY"
_OPEN = ("/healthz", "/readyz")


def admin_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


class RequireKey:
    """Plain ASGI, because Starlette's `BaseHTTPMiddleware` hides disconnects."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "http"
            and scope["path"] not in _OPEN
            and (refusal := self._refusal(Headers(scope=scope)))
        ):
            await error_response(refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, headers: Headers) -> RequestError | None:
        if not self._key:
            # A browser sends a form to any address, so any web page could spend an open server's money.
            if headers.get("sec-fetch-site") == "cross-site" and "origin" in headers:
                return RequestError(403, "cross_site", "Requests from other sites' pages are refused.")
            return None
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(key.strip().encode("latin-1"), self._key):
            return None
        return RequestError(401, "invalid_api_key", "Send a valid key as `Authorization: Bearer KEY`.")
