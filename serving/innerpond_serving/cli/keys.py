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

    from innerpond_serving.store import keys

    if not re.fullmatch(r"\w[\w.@-]{0,63}", tenant):
        raise typer.BadParameter("a tenant is up to 64 letters, digits, dots, dashes and @")
    key = keys.Key(
        id=keys.new_id(),
        tenant=tenant,
        per_minute=rpm,
        concurrent=concurrent,
        daily=_spending_limit(daily_usd),
        monthly=_spending_limit(monthly_usd),
        is_local=local,
    )
    with open_store(config) as store:
        print(store.write_now(keys.create, key))
    print(f"That is key {key.id}, of the tenant {tenant}. It cannot be shown again.", file=sys.stderr)


@app.command("list")
def list_keys(config: ConfigFlag = None) -> None:
    """List keys, with their limits and what they have spent."""
    from innerpond_serving.store import keys, quota

    with open_store(config) as store:
        found = [
            (key, store.read_now(quota.spent, key.id), store.read_now(quota.unconfirmed, key.id))
            for key in store.read_now(keys.every)
        ]
    if not found:
        print("There are no keys yet. Make one with `innerpond keys create`.", file=sys.stderr)
    for key, (today, this_month), (_, unconfirmed) in found:
        facts = [
            f"{_spending(today, key.daily)} today",
            f"{_spending(this_month, key.monthly)} this month",
        ]
        if unconfirmed:
            facts.append(f"up to {_spending(unconfirmed, None)} more unconfirmed")
        if key.per_minute:
            facts.append(f"{key.per_minute} a minute")
        if key.concurrent:
            facts.append(f"{key.concurrent} at once")
        if key.is_local:
            facts.append("local only")
        status = "revoked" if key.revoked_at else "active"
        print(f"{key.id}  {key.tenant:16}  {status:7}  {', '.join(facts)}")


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


def _spending_limit(usd: float | None) -> int | None:
    """In billionths of a dollar, as it is stored."""
    from innerpond_serving.store import quota

    if usd is None:
        return None
    limit = Decimal(str(usd))
    if limit.is_nan():
        raise typer.BadParameter("a spending limit must be a number")
    return quota.nano(limit)


def _spending(spent: int, limit: int | None) -> str:
    from innerpond_serving.store.tables import NANO

    text = f"${spent / NANO:.4f}"
    if limit is not None:
        text += f" of ${limit / NANO:g}"
    return text
