"""Administers tenants. Each query gives the API's reply, which the commands also print from."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import sqlalchemy as sa

from innerpond_serving import credentials
from innerpond_serving.errors import RequestError
from innerpond_serving.store import changes, keys, limits, quota, tables
from innerpond_serving.store.database import upsert
from innerpond_serving.store.limits import Limits
from innerpond_serving.store.settings import TenantSettings
from innerpond_serving.store.tables import tenants

_HIDDEN = "***"


@dataclass(frozen=True, slots=True)
class _Tenant:
    """A tenant's settings. One that is known only by its keys has none."""

    name: str
    limits: Limits = field(default_factory=Limits)
    webhook_url: str | None = field(default=None, repr=False)


def listed(connection: sa.Connection) -> dict[str, Any]:
    names = connection.scalars(sa.union(sa.select(tenants.c.name), sa.select(tables.keys.c.tenant))).all()
    active_keys = _active_keys(connection)
    shown = [_shown(connection, _read(connection, name), active_keys) for name in sorted(names)]
    return {"object": "list", "data": shown}


def is_known(connection: sa.Connection, name: str) -> bool:
    has_row = sa.exists().where(tenants.c.name == name)
    has_key = sa.exists().where(tables.keys.c.tenant == name)
    return bool(connection.scalar(sa.select(has_row | has_key)))


def put(connection: sa.Connection, name: str, given: TenantSettings) -> dict[str, Any]:
    """The reply has `webhook_secret` if the URL is new."""
    is_new = not is_known(connection, name)
    connection.execute(upsert(connection, tenants).values(name=name).on_conflict_do_nothing())
    before = _read(connection, name, lock=True)
    columns = given.limit_columns()
    if columns.get("per_minute", before.limits.per_minute) != before.limits.per_minute:
        columns["paced_until"] = 0  # what it owed at the old rate says nothing of the new one
    # A URL that comes back as it was shown, with parts hidden, is the same URL.
    is_same_url = given.webhook_url in (before.webhook_url, _without_secrets(before.webhook_url))
    has_new_url = "webhook_url" in given.model_fields_set and not is_same_url
    if has_new_url:
        if _HIDDEN in (given.webhook_url or ""):
            message = f"`webhook_url`: {_HIDDEN} stands for a part that is not shown. Give the whole URL."
            raise RequestError(400, "invalid_value", message, "webhook_url")
        columns |= {"webhook_url": given.webhook_url, "webhook_salt": None}
    if columns:
        connection.execute(tenants.update().where(tenants.c.name == name).values(columns))

    after = _read(connection, name)
    changed = changes.between(before.limits.shown(), after.limits.shown())
    if has_new_url:
        changed["webhook_url"] = {"from": _site(before.webhook_url), "to": _site(after.webhook_url)}
    if changed or is_new:
        changes.record(connection, "tenant.created" if is_new else "tenant.edited", name, changed)
    reply = _shown(connection, after, _active_keys(connection))
    if has_new_url and after.webhook_url:
        reply["webhook_secret"] = _new_secret(connection, name)
    return reply


def renew_webhook_secret(connection: sa.Connection, name: str) -> dict[str, Any]:
    tenant = _read(connection, name, lock=True)
    if tenant.webhook_url is None:
        raise RequestError(404, "webhook_not_found", f"The tenant `{name}` has no `webhook_url`.")
    secret = _new_secret(connection, name)
    changes.record(connection, "tenant.webhook_renewed", name, {})
    return _shown(connection, tenant, _active_keys(connection)) | {"webhook_secret": secret}


def _new_secret(connection: sa.Connection, name: str) -> str:
    salt = secrets.token_hex(16)
    secret = credentials.webhook_secret(name, salt)
    if secret is None:
        message = (
            f"A webhook's secret is derived from {credentials.WEBHOOK_VARIABLE}, or else "
            f"{credentials.KEY_VARIABLE}. Set it as it is on the server, or use --url."
        )
        raise RequestError(400, "no_webhook_key", message, "webhook_url")
    connection.execute(tenants.update().where(tenants.c.name == name).values(webhook_salt=salt))
    return secret


def _read(connection: sa.Connection, name: str, lock: bool = False) -> _Tenant:
    query = sa.select(tenants).where(tenants.c.name == name)
    row = connection.execute(query.with_for_update(key_share=True) if lock else query).mappings().first()
    if row is None:
        return _Tenant(name)
    return _Tenant(name, Limits(*(row[column] for column in limits.COLUMNS)), row["webhook_url"])


def _active_keys(connection: sa.Connection) -> Counter[str]:
    return Counter(key.tenant for key in keys.every(connection) if key.is_usable)


def _shown(connection: sa.Connection, tenant: _Tenant, active_keys: Counter[str]) -> dict[str, Any]:
    return {
        "name": tenant.name,
        "object": "tenant",
        **tenant.limits.shown(),
        "webhook_url": _without_secrets(tenant.webhook_url),
        "active_keys": active_keys[tenant.name],
        **quota.spending_of_tenant(connection, tenant.name),
    }


def _without_secrets(url: str | None) -> str | None:
    if url is None:
        return None
    parts = urlsplit(url)
    _, at, host = parts.netloc.rpartition("@")
    netloc = f"{_HIDDEN}@{host}" if at else host
    return parts._replace(netloc=netloc, query=_HIDDEN if parts.query else "", fragment="").geturl()


def _site(url: str | None) -> str | None:
    """The record is for good, so it leaves out even the path, where some services put a token."""
    if url is None:
        return None
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
