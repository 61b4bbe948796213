"""`innerpond status` and `innerpond endpoints`."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from innerpond_serving.cli import remote
from innerpond_serving.cli.flags import ConfigFlag, open_store, read_config
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.remote import UrlFlag

app = typer.Typer(help="Drain and restore endpoints.", no_args_is_help=True, rich_markup_mode=None)
NameArgument = Annotated[str, typer.Argument(help="An endpoint, or one copy of it such as `large:2`.")]
_HEADINGS = ("Endpoint", "Tier", "State", "Queued", "In flight", "First token", "Tokens/s", "Last error")


@app.command()
def drain(name: NameArgument, config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Send it no new calls, from any replica. Those in flight finish."""
    _set_enabled(name, False, config, url)
    print(f"Drained {name}. Calls in flight will finish.")


@app.command()
def restore(name: NameArgument, config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Put a drained endpoint back in service."""
    _set_enabled(name, True, config, url)
    print(f"Restored {name}.")


def status(
    config: ConfigFlag = None,
    url: UrlFlag = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each endpoint's state, queue, latency and last error, over all replicas."""
    remote.check_config_or_url(config, url)
    found = remote.call(url, "GET", "/admin/endpoints").json() if url else _stored_status(config)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    rows: list[tuple[str, ...]] = [_HEADINGS]
    for endpoint in found["data"]:
        rows.append(_row(endpoint["name"], endpoint["tier"], endpoint))
        rows += [_row(f"  {copy['name']} {copy['base_url']}", "", copy) for copy in endpoint["copies"]]
    _print_table(rows)
    if found["replicas"]:
        print(f"\nLive replicas: {found['replicas']}")
    else:
        print("No server is running on this store.", file=sys.stderr)


def _set_enabled(name: str, is_enabled: bool, path: Path | None, url: str | None) -> None:
    remote.check_config_or_url(path, url)
    if url:
        remote.call(url, "PATCH", f"/admin/endpoints/{quote(name, safe='')}", {"enabled": is_enabled})
        return

    from innerpond_serving.runs import endpoint_drains

    config = read_config(path)
    write = endpoint_drains.change(config, name, is_enabled)
    with open_store(config) as store:
        store.write_now(write)


def _stored_status(path: Path | None) -> dict[str, Any]:
    from innerpond_serving.store import endpoints
    from innerpond_serving.views.endpoints import listing

    config = read_config(path)
    with open_store(config) as store:
        return listing(config, store.read_now(endpoints.drained), store.read_now(endpoints.reports))


def _row(name: str, tier: str, found: dict[str, Any]) -> tuple[str, ...]:
    first_token_s = found["latency"]["first_token_s"]
    speed = found["latency"]["tokens_per_s"]
    error = found["last_error"]
    return (
        name,
        tier,
        found["state"],
        str(found["queued"]),
        str(found["in_flight"]),
        "-" if first_token_s is None else f"{first_token_s:.2f} s",
        "-" if speed is None else f"{speed:.0f}",
        f"{error['message']} ({_ago(error['at'])})" if error else "-",
    )


def _ago(at: float) -> str:
    seconds = max(0, time.time() - at)
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"


def _print_table(rows: list[tuple[str, ...]]) -> None:
    """One line for each row however narrow the terminal, so that it can be searched."""

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(printable("  ".join(cells).rstrip()))
