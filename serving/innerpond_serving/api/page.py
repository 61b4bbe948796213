"""Serves the web page. Its files hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response

routes = APIRouter(include_in_schema=False)
FOLDER = Path(__file__).parents[1] / "web"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def _url_path(file: Path) -> str:
    if file.suffix == ".html":
        return "/"
    return f"/web/{file.relative_to(FOLDER).as_posix()}"


def _serve(request: Request) -> Response:
    file = FILES[request.scope["path"]]
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.suffix])


FILES = {_url_path(file): file for file in FOLDER.rglob("*") if file.suffix in _TYPES}
for path in FILES:
    routes.add_api_route(path, _serve)
