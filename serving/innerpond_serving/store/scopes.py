"""Memory scopes. Each change to a scope's memories first updates its row, which puts them in order."""

import uuid
from dataclasses import dataclass, fields

import sqlalchemy as sa

from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import debates, scopes


@dataclass(frozen=True, slots=True)
class MemoryScope:
    """A named set of one tenant's memories. `tables.py` explains its counters."""

    id: str
    tenant: str
    name: str
    version: int
    removals: int
    writes: int
    key_id: str | None
    debate_id: str


_SCOPES = sa.select(*(scopes.c[field.name] for field in fields(MemoryScope)))
_IS_FREE = ~sa.exists().where(debates.c.id == scopes.c.keeper, debates.c.status == "running")


def find(connection: sa.Connection, tenant: str, name: str) -> MemoryScope | None:
    found = connection.execute(_SCOPES.where(scopes.c.tenant == tenant, scopes.c.name == name)).first()
    return MemoryScope(*found) if found else None


def with_id(connection: sa.Connection, scope_id: str) -> MemoryScope | None:
    found = connection.execute(_SCOPES.where(scopes.c.id == scope_id)).first()
    return MemoryScope(*found) if found else None


def written_to(
    connection: sa.Connection, tenant: str, name: str, key_id: str | None, debate_id: str = ""
) -> str:
    """Creates the scope if need be, and makes it due for upkeep at this key's expense. Returns its id."""
    writer = {"key_id": key_id, "debate_id": debate_id}
    row = {
        "id": uuid.uuid4().hex,
        "tenant": tenant,
        "name": name,
        "version": 0,
        "removals": 0,
        "writes": 1,
        "kept": 0,
    }
    insert = upsert(connection, scopes).values(row | writer)
    update = insert.on_conflict_do_update(
        index_elements=["tenant", "name"], set_=writer | {"writes": scopes.c.writes + 1}
    )
    return str(connection.scalar(update.returning(scopes.c.id)))


def change(connection: sa.Connection, scope_id: str, is_removal: bool = False) -> int | None:
    """The new version, or None if the scope has been forgotten."""
    counts = {"version": scopes.c.version + 1, "removals": scopes.c.removals + int(is_removal)}
    update = scopes.update().where(scopes.c.id == scope_id).values(counts)
    version: int | None = connection.scalar(update.returning(scopes.c.version))
    return version


def make_due(connection: sa.Connection, scope_id: str) -> None:
    connection.execute(scopes.update().where(scopes.c.id == scope_id).values(writes=scopes.c.writes + 1))


def due(connection: sa.Connection) -> list[MemoryScope]:
    return [
        MemoryScope(*row)
        for row in connection.execute(_SCOPES.where(scopes.c.kept < scopes.c.writes, _IS_FREE).limit(100))
    ]


def claim(connection: sa.Connection, scope_id: str, run_id: str) -> bool:
    """A claim ends with its run, and so also when that run's replica dies."""
    connection.execute(sa.select(scopes.c.id).where(scopes.c.id == scope_id).with_for_update())
    return bool(
        connection.execute(
            scopes.update().where(scopes.c.id == scope_id, _IS_FREE).values(keeper=run_id)
        ).rowcount
    )


def mark_kept(connection: sa.Connection, scope: MemoryScope) -> None:
    connection.execute(
        scopes.update().where(scopes.c.id == scope.id, scopes.c.kept < scope.writes).values(kept=scope.writes)
    )


def delete(connection: sa.Connection, scope_id: str) -> None:
    connection.execute(scopes.delete().where(scopes.c.id == scope_id))
