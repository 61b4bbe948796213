"""`innerpond tenants`: the limits that a tenant's keys share, its webhook, and what it adopts."""

import sys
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
    spending_and_limits,
)
from innerpond_serving.cli.flags import ConfigFlag
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.remote import UrlFlag
from innerpond_serving.credentials import KEY_VARIABLE, WEBHOOK_VARIABLE

app = typer.Typer(
    help="List tenants, and set their limits and webhooks.", no_args_is_help=True, rich_markup_mode=None
)
Name = Annotated[str, typer.Argument(metavar="NAME", help="The tenant.")]


@app.command("list")
def list_tenants(config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """List tenants, with their limits and what their keys have spent."""
    from innerpond_serving.store import tenant_admin

    found = AdminClient(config, url).read("/tenants", tenant_admin.listed)["data"]
    if not found:
        print("There are no tenants yet. Run `innerpond keys create --tenant NAME`.", file=sys.stderr)
    for tenant in found:
        print(printable(_line(tenant)))


@app.command("set")
def set_tenant(
    name: Name,
    rpm: Rpm = None,
    concurrent: Concurrent = None,
    daily_usd: Usd = None,
    monthly_usd: Usd = None,
    local: Local = None,
    webhook_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Is told of background debates. Prints its secret.")
    ] = None,
    clear: Clear = None,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """Set the limits that all of a tenant's keys share, or its webhook. What you leave out stays as it is."""
    from innerpond.validation import validate
    from innerpond_serving.store import tenant_admin
    from innerpond_serving.store.settings import TenantSettings

    limits = {"rpm": rpm, "concurrent": concurrent, "daily_usd": daily_usd, "monthly_usd": monthly_usd}
    given = validate(TenantSettings, body_of(limits | {"local": local, "webhook_url": webhook_url}, clear))
    tenant = AdminClient(config, url).write("PUT", _path(name), tenant_admin.put, name, body=given)
    print(printable(_line(tenant)), file=sys.stderr)  # so that a script gets only the secret
    if "webhook_secret" in tenant:
        _print_secret(tenant, url)


@app.command("webhook-secret")
def renew_webhook_secret(name: Name, config: ConfigFlag = None, url: UrlFlag = None) -> None:
    """Sign a tenant's webhooks with a new secret from now on, and print it."""
    from innerpond_serving.store import tenant_admin

    path = f"{_path(name)}/webhook-secret"
    _print_secret(AdminClient(config, url).write("POST", path, tenant_admin.renew_webhook_secret, name), url)


@app.command()
def adopt(
    name: Name,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be handed over.")] = False,
    config: ConfigFlag = None,
    url: UrlFlag = None,
) -> None:
    """Hand a tenant every debate, memory and file that was made with no key, or with the administrator's."""
    from innerpond_serving.store import adoption
    from innerpond_serving.store.settings import Adoption

    asked = Adoption(dry_run=dry_run)
    moved = AdminClient(config, url).write("POST", f"{_path(name)}/adopt", adoption.adopt, name, body=asked)
    verb = "Would hand" if dry_run else "Handed"
    print(f"{verb} to {name}: debates {moved['debates']}, scopes {moved['scopes']}, files {moved['files']}")
    for old, new in moved["renamed_scopes"].items():
        print(printable(f"{name} has a scope `{old}` already, so the other becomes `{new}`."))


def _path(name: str) -> str:
    """Refuses what is no tenant's name, wherever the command does its work."""
    from innerpond.validation import validate
    from innerpond_serving.store.settings import NamedTenant

    return f"/tenants/{validate(NamedTenant, {'tenant': name}).tenant}"


def _line(tenant: Mapping[str, Any]) -> str:
    facts = [f"active keys {tenant['active_keys']}", *spending_and_limits(tenant)]
    if tenant["webhook_url"]:
        facts.append(f"webhook {tenant['webhook_url']}")
    return f"{tenant['name']:16}  {', '.join(facts)}"


def _print_secret(tenant: Mapping[str, Any], url: str | None) -> None:
    print(tenant["webhook_secret"])
    note = "That is the secret that signs its webhooks. It cannot be shown again."
    if not url:
        note += f" It is right only if {WEBHOOK_VARIABLE}, or else {KEY_VARIABLE}, is as on the server."
    print(note, file=sys.stderr)
