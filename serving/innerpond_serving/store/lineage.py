"""Which memories came from which, and which debates were shown them."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from innerpond.memory.records import Memory
from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import debates, displaced, evidence, memories, origins, recalls

_AT_ONCE = 500  # ids in one statement


def is_needed(now: float) -> sa.ColumnElement[bool]:
    """Such a memory outlives its expiry, unseen, so that forgetting can still follow it or bring it back."""
    is_unfinished = (debates.c.id == recalls.c.debate_id) & (debates.c.status != "completed")
    return sa.or_(
        sa.exists().where(evidence.c.source_id == memories.c.id),
        sa.exists().where(origins.c.source_id == memories.c.id),
        sa.exists().where(recalls.c.memory_id == memories.c.id, is_unfinished),
        sa.exists().where(displaced.c.step_id == memories.c.id, displaced.c.expires_at > now),
    )


def chunks(ids: Collection[str]) -> list[Sequence[str]]:
    ordered = list(ids)
    return [ordered[start : start + _AT_ONCE] for start in range(0, len(ordered), _AT_ONCE)]


def matching(
    connection: sa.Connection, wanted: sa.Column[Any], key: sa.Column[Any], ids: Collection[str]
) -> set[str]:
    """The column `wanted` of the rows whose `key` is one of the ids."""
    found: set[str] = set()
    for some in chunks(ids):
        found.update(connection.scalars(sa.select(wanted).where(key.in_(some))))
    return found


def missing(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    return set(ids) - matching(connection, memories.c.id, memories.c.id, ids)


def link(connection: sa.Connection, new: Sequence[Memory]) -> None:
    cited = [{"memory_id": made.id, "source_id": source} for made in new for source in set(made.evidence)]
    shown = [{"memory_id": made.id, "source_id": source} for made in new for source in set(made.origins)]
    if cited:
        connection.execute(evidence.insert(), cited)
    if shown:
        connection.execute(origins.insert(), shown)


def with_derived(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    """These, all that came from them, all that came from that, and so on."""
    found = set(ids)
    level = set(ids)
    while level:
        citing = matching(connection, evidence.c.memory_id, evidence.c.source_id, level)
        shaped = matching(connection, origins.c.memory_id, origins.c.source_id, level)
        level = (citing | shaped) - found
        found |= level
    return found


def note_recall(connection: sa.Connection, debate_id: str, ids: Collection[str]) -> None:
    rows = [{"debate_id": debate_id, "memory_id": memory_id} for memory_id in ids]
    connection.execute(upsert(connection, recalls).on_conflict_do_nothing(), rows)


def recalled_by(connection: sa.Connection, ids: Collection[str]) -> set[str]:
    """The debates whose records hold any of these memories."""
    return matching(connection, recalls.c.debate_id, recalls.c.memory_id, ids)
