"""A tenant's memory scopes, and how much each holds."""

from dataclasses import dataclass

import sqlalchemy as sa

from innerpond_serving.store.memories import column, is_alive
from innerpond_serving.store.tables import memories, scopes


@dataclass(frozen=True, slots=True)
class ScopeSummary:
    """A scope, as `/v1/memories/scopes` lists it."""

    name: str
    memories: int
    local_memories: int
    updated_at: float | None  # when its newest memory was made


def listed(
    connection: sa.Connection, tenant: str, limit: int, after: str = "", name: str | None = None
) -> list[ScopeSummary]:
    """In the order of their names, from just after the name `after`. A `name` picks out one."""
    is_wanted = (scopes.c.tenant == tenant) & (scopes.c.name > after)
    if name is not None:
        is_wanted &= scopes.c.name == name
    wanted = (
        sa.select(scopes.c.id, scopes.c.name).where(is_wanted).order_by(scopes.c.name).limit(limit).subquery()
    )
    count = sa.func.count(column.id)
    query = (
        sa.select(wanted.c.name, count, count.filter(column.is_local), sa.func.max(column.created_at))
        .select_from(wanted.outerjoin(memories, (column.scope_id == wanted.c.id) & is_alive()))
        .group_by(wanted.c.name)
        .order_by(wanted.c.name)
    )
    return [ScopeSummary(*row) for row in connection.execute(query)]
