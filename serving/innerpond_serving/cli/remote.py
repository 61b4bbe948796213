"""Calls a running server, for the commands that take `--url`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from innerpond_serving.credentials import KEY_VARIABLE, administrators_key
from innerpond_serving.errors import RequestError

if TYPE_CHECKING:
    import httpx2

UrlFlag = Annotated[str | None, typer.Option(help=f"Use a running server, with the key in {KEY_VARIABLE}.")]
_TIMEOUT_S = 60


def check_config_or_url(config: Path | None, url: str | None) -> None:
    if url and config:
        raise typer.BadParameter("give --config or --url, not both")


def api_base(url: str) -> str:
    if "://" not in url:
        url = f"http://{url}"
    return url.rstrip("/").removesuffix("/v1") + "/v1"


def api_key() -> str:
    """The key in the environment, or "". One that cannot go in a header is refused."""
    key = administrators_key()
    if not (key.isascii() and key.isprintable()):
        raise RequestError(401, "invalid_api_key", f"{KEY_VARIABLE} holds a character that no key has.")
    return key


def key_headers() -> dict[str, str]:
    key = api_key()
    return {"Authorization": f"Bearer {key}"} if key else {}


def call(
    url: str, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None
) -> "httpx2.Response":
    """`path` follows /v1. Raises `RequestError` with the server's own message."""
    import httpx2

    base = api_base(url)
    headers = key_headers()
    params = {name: value for name, value in (query or {}).items() if value is not None}
    try:
        response = httpx2.request(
            method, base + path, json=body, params=params, headers=headers, timeout=_TIMEOUT_S
        )
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise unreachable(base) from None
    content_type = response.headers.get("content-type", "")
    if response.is_success and content_type.startswith(("application/json", "text/csv")):
        return response
    raise refusal_in(response, base)


def refusal_in(response: "httpx2.Response", url: str) -> RequestError:
    """The error that a server sent. The response's body must have been read."""
    try:
        error = response.json()["error"]
        return RequestError(response.status_code, str(error["code"]), error["message"])
    except (ValueError, LookupError, TypeError):
        return not_innerpond(url, response.status_code)


def not_innerpond(url: str, status: int) -> RequestError:
    return RequestError(502, "error", f"{url} gave HTTP {status}, and not as InnerPond would.")


def unreachable(url: str) -> RequestError:
    return RequestError(503, "unreachable", f"Cannot reach {url}. Is `innerpond serve` running?")
