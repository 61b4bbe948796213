"""`innerpond keys`: API keys and their limits."""

import sys
import time
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from innerpond_serving.cli.admin.client import AdminClient
from innerpond_serving.cli.admin.limits import (
    Clear,
    Concurrent,
    Local,
    Rpm,
    Usd,
    body_of,
    iso_time,
    spending_and_limits,
)
from innerpond_serving.cli.flags import ConfigFlag
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.remote import UrlFlag

app = typer.Typer(
    help="Create, list, edit, rotate and revoke API keys.", no_args_is_help=True, rich_markup_mode=None
)
KeyArgument = Annotated[str, typer.Argument(metavar="ID", help="As listed, or the key itself.")]
Label = Annotated[str | None, typer.Option(help="What the key is for.")]
When = Annotated[str | None, typer.Option(metavar="WHEN", help="An ISO date, in UTC, or Unix seconds.")]


@app.command()
def create(
    config: ConfigFlag = None,
    tenant: Annotated[str, typer.Option(help="Keys of one tenant see the same debates.")] = "default",
    rpm: Rpm = None,
    concurrent: Concurrent = None,
    daily_usd: Usd = None,
    monthly_usd: Usd = None,
    local: Annotated[bool, typer.Option("--local", help="Force `privacy: local`.")] = False,
    label: Label = None,
    expires_at: When = None,
    url: UrlFlag = None,
) -> None:
    """Create a key, and print it. It cannot be shown again. Once there is a key, the server requires one."""
    from innerpond.validation import validate
    from innerpond_serving.store import key_admin
    from innerpond_serving.store.settings import NewKey

    limits = {"rpm": rpm, "concurrent": concurrent, "daily_usd": daily_usd, "monthly_usd": monthly_usd}
    flags = limits | {"local": local, "tenant": tenant, "label": label, "expires_at": expires_at}
    new = validate(NewKey, body_of(flags))
    key = AdminClient(config, url).write("POST", "/keys", key_admin.create, body=new)
    print(key["key"])
    print(f"That is key {key['id']}, of the tenant {tenant}. It cannot be shown again.", file=sys.stderr)


@app.command("list")
def list_keys(
    config: ConfigFlag = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's.")] = None,
    url: UrlFlag = None,
) -> None:
    """List keys, with their limits and what they have spent."""
    from innerpond_serving.store import key_admin

    found = AdminClient(config, url).read("/keys", key_admin.listed, tenant=tenant)["data"]
    if not found:
        whose = "There are" if tenant is None else "That tenant has"
        print(f"{whose} no keys yet. Make one with `innerpond keys create`.", file=sys.stderr)
    for key in found:
        _print_key(key)


@app.command()
def edit(
    key: KeyArgument,
    label: Label = None,
    expires_at: When = None,
    rpm: Rpm = None,
    concurrent: Concurrent = None,
    daily_usd: Usd = None,
    monthly_usd: Usd = None,
    local: Local = None,
    clear: Clear = None,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """Change a key's label, expiry or limits. What you leave out stays as it is."""
    limits = {"rpm": rpm, "concurrent": concurrent, "daily_usd": daily_usd, "monthly_usd": monthly_usd}
    body = body_of(limits | {"local": local, "label": label, "expires_at": expires_at}, clear)
    if not body:
        raise typer.BadParameter("give something to change, such as --label or --daily-usd")
    _edit(AdminClient(config, url), key, body)


@app.command()
def expire(key: KeyArgument, at: When = None, config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Refuse a key from now, or from --at. Undo it with `keys edit ID --clear expires-at`."""
    _edit(AdminClient(config, url), key, {"expires_at": int(time.time()) if at is None else at})


@app.command()
def rotate(
    key: KeyArgument,
    overlap_s: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds for which the old secret still works. Default: a day."),
    ] = None,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """Give a key a new secret, and print it. The key keeps its id, its limits and its spending."""
    from innerpond.validation import validate
    from innerpond_serving.store import key_admin
    from innerpond_serving.store.settings import Rotation

    key_id = _id_of(key)
    rotation = validate(Rotation, body_of({"overlap_s": overlap_s}))
    path = f"/keys/{key_id}/rotate"
    rotated = AdminClient(config, url).write("POST", path, key_admin.rotate, key_id, body=rotation)
    print(rotated["key"])
    ends_at = rotated["overlap_ends_at"]
    old = f"works until {iso_time(ends_at)}" if ends_at else "no longer works"
    print(f"That is key {key_id}. It cannot be shown again. The old secret {old}.", file=sys.stderr)


@app.command()
def revoke(key: KeyArgument, config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Refuse a key from now on. Its running debates finish."""
    from innerpond_serving.store import key_admin

    key_id = _id_of(key)
    AdminClient(config, url).write("DELETE", f"/keys/{key_id}", key_admin.revoke, key_id)
    print(f"Revoked {key_id}")


def _edit(admin: AdminClient, key: str, body: Mapping[str, Any]) -> None:
    from innerpond.validation import validate
    from innerpond_serving.store import key_admin
    from innerpond_serving.store.settings import KeySettings

    key_id = _id_of(key)
    given = validate(KeySettings, body)
    _print_key(admin.write("PATCH", f"/keys/{key_id}", key_admin.edit, key_id, body=given))


def _id_of(key: str) -> str:
    """Only the id goes into a URL, even when the key itself was given."""
    from innerpond_serving.store import key_admin, keys

    key_id = key.strip().removeprefix(keys.PREFIX).partition("_")[0]
    key_admin.check_id(key_id)
    return key_id


def _print_key(key: Mapping[str, Any]) -> None:

    facts = spending_and_limits(key)
    if key["expires_at"] is not None:
        facts.append(f"until {iso_time(key['expires_at'])}")
    if key["overlap_ends_at"]:
        facts.append(f"old secret until {iso_time(key['overlap_ends_at'])}")
    if key["label"]:
        facts.append(f'"{key["label"]}"')
    print(printable(f"{key['id']}  {key['tenant']:16}  {key['state']:7}  {', '.join(facts)}"))
