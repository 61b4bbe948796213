"""What the commands for keys and tenants share: their flags, and how they word limits."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

Rpm = Annotated[int | None, typer.Option(min=1, max=10**9, help="The most debates to start a minute.")]
Concurrent = Annotated[int | None, typer.Option(min=1, max=10**9, help="The most debates at once.")]
Usd = Annotated[float | None, typer.Option(min=0, max=1e9, metavar="USD", help="The most to spend, in UTC.")]
Local = Annotated[bool | None, typer.Option("--local/--no-local", help="Force `privacy: local`, or stop.")]
Clear = Annotated[
    list[str] | None,
    typer.Option(metavar="SETTING", help="Remove a setting, such as `daily-usd`. May be repeated."),
]


def body_of(flags: Mapping[str, Any], clear: Sequence[str] | None = None) -> dict[str, Any]:
    """The flags that were given, and null for each setting that is to be cleared."""
    body = {name: value for name, value in flags.items() if value is not None}
    for given in clear or ():
        name = given.replace("-", "_")
        if name not in flags:
            choices = ", ".join(flags).replace("_", "-")
            raise typer.BadParameter(f"--clear takes one of {choices}")
        if flags[name] is not None:
            raise typer.BadParameter(f"set {given} or clear it, not both")
        body[name] = None
    return body


def spending_and_limits(shown: Mapping[str, Any]) -> list[str]:
    """Phrases for a listing, from a key or a tenant in the form that the API gives."""
    facts = [
        f"{_spending(shown['spent_today_usd'], shown['daily_usd'])} today",
        f"{_spending(shown['spent_month_usd'], shown['monthly_usd'])} this month",
    ]
    if shown["unconfirmed_month_usd"]:
        facts.append(f"up to {_spending(shown['unconfirmed_month_usd'], None)} more unconfirmed")
    if shown["rpm"]:
        facts.append(f"{shown['rpm']} a minute")
    if shown["concurrent"]:
        facts.append(f"{shown['concurrent']} at once")
    if shown["local"]:
        facts.append("local only")
    return facts


def iso_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _spending(spent: float, limit: float | None) -> str:
    text = f"${spent:.4f}"
    if limit is not None:
        text += f" of ${limit:g}"
    return text
