"""Hands a tenant the debates, memories and files that were made with no tenant's key."""

from typing import Any

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store import changes, tenant_admin, usage
from innerpond_serving.store.settings import Adoption
from innerpond_serving.store.tables import UNDER_WAY, debates, scopes, uploads

_NO_TENANT = ""
_LONGEST_SCOPE_NAME = 128
_IS_UNDER_WAY = debates.c.status.in_(UNDER_WAY)


def adopt(connection: sa.Connection, tenant: str, asked: Adoption) -> dict[str, Any]:
    """All of it moves, or none. Its usage moves too, but counts against none of the tenant's limits."""
    if not tenant_admin.is_known(connection, tenant):  # a misspelt name could not be taken back
        raise RequestError(404, "tenant_not_found", f"There is no tenant `{tenant}`. Make it a key first.")
    _check_idle(connection)
    counts = {
        "debates": _count(connection, debates, debates.c.upkeep_for.is_(None)),
        "scopes": _count(connection, scopes),
        "files": _count(connection, uploads),
    }
    renamed = _new_names(connection, tenant)
    if not asked.dry_run and any(counts.values()):
        _move(connection, tenant, renamed)
        _check_idle(connection)  # on PostgreSQL, one may have begun meanwhile
        changes.record(connection, "tenant.adopted", tenant, counts)
        usage.hand_over(connection, tenant)
    return {"tenant": tenant, "dry_run": asked.dry_run, **counts, "renamed_scopes": renamed}


def _check_idle(connection: sa.Connection) -> None:
    """A run keeps the tenant that it began with, and would write its memories there."""
    under_way = _count(connection, debates, _IS_UNDER_WAY)
    if under_way:
        message = (
            f"Debates or work on memory with no tenant are still under way ({under_way}). "
            "Nothing was handed over. Wait for them, or cancel them."
        )
        raise RequestError(409, "debate_running", message)


def _count(connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(table.c.tenant == _NO_TENANT, *conditions)) or 0


def _new_names(connection: sa.Connection, tenant: str) -> dict[str, str]:
    """For the scopes whose names the tenant has already. Merging would mix two plans and two profiles."""
    incoming = set(connection.scalars(sa.select(scopes.c.name).where(scopes.c.tenant == _NO_TENANT)))
    own = set(connection.scalars(sa.select(scopes.c.name).where(scopes.c.tenant == tenant)))
    taken = incoming | own
    renamed = {}
    for name in sorted(incoming & own):
        renamed[name] = _free_name(name, taken)
        taken.add(renamed[name])
    return renamed


def _free_name(name: str, taken: set[str]) -> str:
    suffix = "-adopted"
    number = 1
    while True:
        candidate = name[: _LONGEST_SCOPE_NAME - len(suffix)] + suffix
        if candidate not in taken:
            return candidate
        number += 1
        suffix = f"-adopted-{number}"


def _move(connection: sa.Connection, tenant: str, renamed: dict[str, str]) -> None:
    # Their cache keys are digests of the old tenant, whose next requests must not be answered from them.
    idle = debates.update().where(debates.c.tenant == _NO_TENANT, ~_IS_UNDER_WAY)
    connection.execute(idle.values(tenant=tenant, answer_key=None, brief_key=None))
    unowned = scopes.update().where(scopes.c.tenant == _NO_TENANT)
    for old, new in renamed.items():
        connection.execute(unowned.where(scopes.c.name == old).values(name=new))
    connection.execute(unowned.values(tenant=tenant))
    # A text's id is a digest of the old tenant too. It stays, since stored events name it.
    connection.execute(uploads.update().where(uploads.c.tenant == _NO_TENANT).values(tenant=tenant))
