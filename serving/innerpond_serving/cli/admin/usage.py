"""`innerpond usage`: who spent what, and on which models."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import typer

from innerpond_serving.cli import remote
from innerpond_serving.cli.flags import ConfigFlag, open_store, read_config
from innerpond_serving.cli.output import printable


def usage(
    group_by: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP,...", help="Of tenant, key, model, panel, user, day and month."),
    ] = None,
    month: Annotated[str, typer.Option(metavar="YYYY-MM|last|this", help="One month, in UTC.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="An ISO date or time, or Unix seconds.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="The first moment to leave out.")] = "",
    form: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="How to print it.")
    ] = "table",
    config: ConfigFlag = None,
    url: remote.UrlFlag = None,
) -> None:
    """Add up calls, tokens and cost."""
    from innerpond_serving.api.usage_request import parse_usage_query
    from innerpond_serving.store.usage_report import report
    from innerpond_serving.views.usage import as_csv, as_json

    remote.check_config_or_url(config, url)
    if month and (since or until):
        raise typer.BadParameter("give --month, or --since and --until, not both")
    if month:
        since, until = _bounds_of(month)
    usage_query = parse_usage_query(since, until, group_by or [], tenant=None)
    if url:
        lines = _from_server(url, {"since": since, "until": until, "group_by": ",".join(usage_query.groups)})
    else:
        with open_store(read_config(config)) as store:
            lines = store.read_now(report, usage_query)

    if form == "json":
        print(printable(as_json(lines).decode()))
    elif form == "csv":
        print(printable(as_csv(usage_query.groups, lines)), end="")
    else:
        _print_table(usage_query.groups, lines)


def _bounds_of(month: str) -> tuple[str, str]:
    first = datetime.now(UTC).date().replace(day=1)
    try:
        if month == "last":
            first = (first - timedelta(days=1)).replace(day=1)
        elif month != "this":
            first = datetime.strptime(month, "%Y-%m").date()
        end = (first + timedelta(days=31)).replace(day=1)
    except (ValueError, OverflowError):
        raise typer.BadParameter("--month is like 2026-11, or `last` or `this`") from None
    return first.isoformat(), end.isoformat()


def _from_server(url: str, query: dict[str, str]) -> list[dict[str, Any]]:
    reply = remote.call(url, "GET", "/usage", query=query)
    lines = json.loads(reply.text, parse_float=Decimal)["data"]
    return [line | {"cost_usd": Decimal(line["cost_usd"])} for line in lines]


def _print_table(groups: Sequence[str], lines: Sequence[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from innerpond_serving.store.usage_report import FIGURES

    figures = [Column(name, justify="right") for name in FIGURES]
    table = Table(*groups, *figures, box=None, pad_edge=False)
    for line in lines:
        table.add_row(*(_shown(line[group]) for group in groups), *_figures([line]))
    if groups:
        table.add_row("total", *[""] * (len(groups) - 1), *_figures(lines))
    # So wide that no figure is ever cut to fit.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def _figures(lines: Sequence[dict[str, Any]]) -> list[str]:
    counts = [sum(line[name] for line in lines) for name in ("calls", "prompt_tokens", "completion_tokens")]
    cost_usd = sum(line["cost_usd"] for line in lines)
    return [*(f"{count:,}" for count in counts), f"{cost_usd:,.6f}"]


def _shown(name: str) -> str:
    """On one line, and with nothing that drives the terminal."""
    if not name.isprintable():
        return repr(name)
    return name or "-"
