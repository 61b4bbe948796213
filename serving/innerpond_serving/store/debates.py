"""Finds, reads and deletes stored debates."""

from dataclasses import dataclass, fields

import sqlalchemy as sa

from innerpond.events import Event
from innerpond.validation import ConfigError
from innerpond_serving.errors import RequestError
from innerpond_serving.store import codec, memories
from innerpond_serving.store.tables import debates, events

TimedEvent = tuple[float, Event]  # with the time at which it happened
_DELETED_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    created_at: float
    status: str
    panel: str | None
    title: str
    cost_usd: str
    tokens: int
    length: int
    tenant: str
    fingerprint: str | None
    is_background: bool
    must_cancel: bool
    has_text: bool


ROWS = sa.select(*(debates.c[field.name] for field in fields(Row)))


def find(connection: sa.Connection, debate_id: str, tenant: str | None = None) -> Row:
    """Another tenant's debate looks like one that does not exist. With no `tenant`, all are visible."""
    is_id = debate_id.isascii() and debate_id.isalnum()
    found = connection.execute(ROWS.where(debates.c.id == debate_id)).first() if is_id else None
    if found is None or tenant not in (None, found.tenant):
        raise RequestError(404, "debate_not_found", f"There is no debate `{debate_id[:64]}`.")
    return Row(*found)


def with_idempotency(connection: sa.Connection, digest: str, lock: bool = False) -> Row | None:
    """With `lock`, no other transaction can add that debate until this one ends."""
    if lock and connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(digest[:15], 16))))
    found = connection.execute(ROWS.where(debates.c.idempotency == digest)).first()
    return Row(*found) if found else None


def recent(
    connection: sa.Connection, limit: int | None, tenant: str | None = None, after: str = "", words: str = ""
) -> list[Row]:
    """Newest first, from just after the debate `after`, and with all the `words` in their titles."""
    columns = debates.c
    query = (
        ROWS.where(columns.upkeep_for.is_(None))
        .order_by(columns.created_at.desc(), columns.id.desc())
        .limit(limit)
    )
    if tenant is not None:
        query = query.where(columns.tenant == tenant)
    if after:
        at = find(connection, after, tenant).created_at
        query = query.where(columns.created_at <= at, (columns.created_at < at) | (columns.id < after))
    for word in words.replace("\0", " ").split()[:10]:
        query = query.where(columns.title.icontains(word, autoescape=True))
    return [Row(*row) for row in connection.execute(query)]


def upkeep_of(connection: sa.Connection, debate_id: str) -> list[str]:
    query = sa.select(debates.c.id).where(debates.c.upkeep_for == debate_id).order_by(debates.c.created_at)
    return list(connection.scalars(query))


def ids_starting(connection: sa.Connection, prefix: str) -> list[str]:
    query = sa.select(debates.c.id).where(debates.c.id.startswith(prefix, autoescape=True)).limit(2)
    return list(connection.scalars(query))


def entries(connection: sa.Connection, debate_id: str, first: int = 0) -> list[TimedEvent]:
    query = sa.select(events.c.version, events.c.at, events.c.data).order_by(events.c.seq)
    rows = connection.execute(query.where(events.c.debate_id == debate_id, events.c.seq >= first)).all()
    if any(row.version > codec.VERSION for row in rows):
        raise ConfigError(f"Debate {debate_id} was written by a newer InnerPond. Upgrade to read it.")
    return [(row.at, codec.decode(row.data)) for row in rows]


def log(connection: sa.Connection, debate_id: str) -> list[Event]:
    if not (found := entries(connection, debate_id)):
        find(connection, debate_id)
    return [event for _, event in found]


def delete(connection: sa.Connection, debate_id: str) -> None:
    """A running debate holds money that is not yet billed, so it must end first."""
    idle = debates.delete().where(debates.c.id == debate_id, debates.c.status != "running")
    if not connection.execute(idle).rowcount:
        find(connection, debate_id)
        raise RequestError(409, "debate_running", "The debate is still running. Cancel it first.")
    memories.forget(connection, memories.column.debate_id == debate_id)


def expire(connection: sa.Connection, before: float) -> bool:
    """Deletes the memories and some of the debates that began before this time. True if there may be more."""
    old = sa.select(debates.c.id).where(debates.c.created_at < before, debates.c.status != "running")
    ids = list(connection.scalars(old.limit(_DELETED_AT_ONCE)))
    connection.execute(debates.delete().where(debates.c.id.in_(ids), debates.c.status != "running"))
    memories.forget(
        connection, memories.column.created_at < before, with_derived=False
    )  # each has its own age
    return len(ids) == _DELETED_AT_ONCE
