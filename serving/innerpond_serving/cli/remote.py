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


def check_one_place(config: Path | None, url: str | None) -> None:
    if url and config:
        raise typer.BadParameter("give --config or --url, not both")


def api_base(url: str) -> str:
    if "://" not in url:
        url = f"http://{url}"
    return url.rstrip("/").removesuffix("/v1") + "/v1"


def key_headers() -> dict[str, str]:
    key = administrators_key()
    if not (key.isascii() and key.isprintable()):
        raise RequestError(401, "invalid_api_key", f"{KEY_VARIABLE} holds a character that no key has.")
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
        raise RequestError(
            503, "unreachable", f"Cannot reach {base}. Is `innerpond serve` running?"
        ) from None
    if response.is_success and response.headers.get("content-type", "").startswith(
        ("application/json", "text/csv")
    ):
        return response
    try:
        error = response.json()["error"]
        refusal = RequestError(response.status_code, error["code"], error["message"])
    except (ValueError, LookupError, TypeError):
        refusal = RequestError(
            502, "error", f"{base} gave HTTP {response.status_code}, and not as InnerPond would."
        )
    raise refusal
