"""Keeps what a plan's revision displaced, and puts it back when a cause of the revision is forgotten."""

from collections.abc import Collection, Set

import sqlalchemy as sa

from innerpond_serving.store import lineage, scopes
from innerpond_serving.store.tables import displaced, evidence, memories

column = memories.c


def keep(connection: sa.Connection, steps: Collection[str], causes: Collection[str]) -> None:
    """Saves the steps as they are now, once for each cause. Call it before the revision changes them."""
    query = sa.select(column.id.label("step_id"), column.expires_at, column.details)
    before = connection.execute(query.where(column.id.in_(steps))).mappings().all()
    rows = [{**step, "cause_id": cause} for step in before for cause in set(causes)]
    if rows:
        connection.execute(displaced.insert(), rows)


def give_up_substeps(connection: sa.Connection, step_id: str) -> None:
    """Once a step is refined again, its displaced steps have no room to come back to."""
    substeps = sa.select(evidence.c.memory_id).where(evidence.c.source_id == step_id)
    connection.execute(displaced.delete().where(displaced.c.step_id.in_(substeps)))


def returning(connection: sa.Connection, forgotten: Set[str]) -> set[str]:
    """The steps that come back if these memories go."""
    return lineage.matching(connection, displaced.c.step_id, displaced.c.cause_id, forgotten) - forgotten


def undo(connection: sa.Connection, forgotten: Set[str]) -> None:
    """Restores the steps. An undone revision's other causes are weighed against the plan again."""
    shortened_or_dropped = lineage.matching(connection, displaced.c.step_id, displaced.c.cause_id, forgotten)
    causes = lineage.matching(connection, displaced.c.cause_id, displaced.c.step_id, shortened_or_dropped)
    for some in lineage.chunks(causes - forgotten):
        is_news = column.id.in_(some) & (column.kind == "observation")
        reopened = memories.update().where(is_news).values(is_considered=False).returning(column.scope_id)
        for scope_id in set(connection.scalars(reopened)):
            scopes.make_due(connection, scope_id)
    for step_id in sorted(shortened_or_dropped - forgotten):
        _restore(connection, step_id)


def _restore(connection: sa.Connection, step_id: str) -> None:
    is_this_step = displaced.c.step_id == step_id
    query = sa.select(displaced.c.expires_at, displaced.c.details, column.scope_id)
    before = connection.execute(query.where(is_this_step, column.id == displaced.c.step_id)).first()
    assert before is not None
    version = scopes.change(connection, before.scope_id)
    values = {"expires_at": before.expires_at, "details": before.details, "version": version}
    connection.execute(memories.update().where(column.id == step_id), values)
    connection.execute(displaced.delete().where(is_this_step))
