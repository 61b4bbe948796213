"""`innerpond keys`: API keys and their limits."""

import sys
from decimal import Decimal
from typing import Annotated

import typer

from innerpond_serving.cli.flags import ConfigFlag, open_store

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None)
Usd = Annotated[float | None, typer.Option(min=0, max=1e9, metavar="USD", help="The most to spend, in UTC.")]


@app.command()
def create(
    config: ConfigFlag = None,
    tenant: Annotated[str, typer.Option(help="Keys of one tenant see the same debates.")] = "default",
    rpm: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The most debates to start a minute.")
    ] = None,
    concurrent: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="The most debates at once.")
    ] = None,
    daily_usd: Usd = None,
    monthly_usd: Usd = None,
    local: Annotated[bool, typer.Option("--local", help="Force `privacy: local`.")] = False,
) -> None:
    """Create a key, and print it. It cannot be shown again. Once there is a key, the server requires one."""
    import re

    from innerpond_serving.store import keys, quota

    if not re.fullmatch(r"\w[\w.@-]{0,63}", tenant):
        raise typer.BadParameter("a tenant is up to 64 letters, digits, dots, dashes and @")
    limits = [None if usd is None else Decimal(str(usd)) for usd in (daily_usd, monthly_usd)]
    if any(limit is not None and limit.is_nan() for limit in limits):
        raise typer.BadParameter("a spending limit must be a number")
    daily, monthly = (None if limit is None else quota.nano(limit) for limit in limits)
    key = keys.Key(keys.new_id(), tenant, rpm, concurrent, daily, monthly, local)
    with open_store(config) as store:
        print(store.write_now(keys.create, key))
    print(f"That is key {key.id}, of the tenant {tenant}. It cannot be shown again.", file=sys.stderr)


@app.command("list")
def list_keys(config: ConfigFlag = None) -> None:
    """List keys, with their limits and what they have spent."""
    from innerpond_serving.store import keys, quota
    from innerpond_serving.store.tables import NANO

    with open_store(config) as store:
        found = [(key, store.read_now(quota.spent, key.id)) for key in store.read_now(keys.every)]
    if not found:
        print("There are no keys yet. Make one with `innerpond keys create`.", file=sys.stderr)
    for key, spent in found:
        facts = [
            f"${used / NANO:.4f}{'' if limit is None else f' of ${limit / NANO:g}'} {period}"
            for used, limit, period in zip(
                spent, (key.daily, key.monthly), ("today", "this month"), strict=True
            )
        ]
        facts += [f"{key.per_minute} a minute"] * bool(key.per_minute)
        facts += [f"{key.concurrent} at once"] * bool(key.concurrent) + ["local only"] * key.is_local
        print(
            key.id, f"{key.tenant:16}", "revoked" if key.revoked_at else "active ", ", ".join(facts), sep="  "
        )


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="ID", help="As listed, or the key itself.")],
    config: ConfigFlag = None,
) -> None:
    """Refuse a key from now on. Its running debates finish."""
    from innerpond.validation import ConfigError
    from innerpond_serving.store import keys

    key_id = key.strip().removeprefix(keys.PREFIX).partition("_")[0]
    with open_store(config) as store:
        if not store.write_now(keys.revoke, key_id):
            raise ConfigError("There is no such key. See `innerpond keys list`.")
    print(f"Revoked {key_id}")
