"""Finds, reads and deletes stored debates."""

from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Literal, NoReturn

import sqlalchemy as sa

from innerpond.events import Event
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError
from innerpond_serving.store import event_log, file_texts, locks, memories, question_search
from innerpond_serving.store.event_log import TimedEvent, UnreadableDebate
from innerpond_serving.store.tables import UNDER_WAY, debates, keys

_DELETED_AT_ONCE = 200
_MOST_CACHED = 3  # debates that are tried for one cache key


@dataclass(frozen=True, slots=True)
class Row:
    """What is known of a debate without reading its events."""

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
    found = None
    if debate_id.isascii() and debate_id.isalnum():
        found = connection.execute(ROWS.where(debates.c.id == debate_id)).first()
    if found is None or tenant not in (None, found.tenant):
        raise RequestError(404, "debate_not_found", f"There is no debate `{debate_id[:64]}`.")
    return Row(*found)


def with_idempotency(connection: sa.Connection, digest: str, lock: bool = False) -> Row | None:
    """With `lock`, no other transaction can add that debate until this one ends."""
    if lock:
        locks.hold(connection, int(digest[:15], 16))
    found = connection.execute(ROWS.where(debates.c.idempotency == digest)).first()
    return Row(*found) if found else None


def recent(
    connection: sa.Connection,
    limit: int | None,
    tenant: str | None = None,
    after: str = "",
    words: str = "",
    *,
    owner: str | None = None,
    status: str | None = None,
    since: float | None = None,
) -> list[Row]:
    """Newest first, from just after the debate `after`, and with all the `words` in their questions.

    `tenant` is whose debates the caller may see, and `owner` is whose it asks for.
    """
    columns = debates.c
    query = (
        ROWS.where(columns.upkeep_for.is_(None))
        .order_by(columns.created_at.desc(), columns.id.desc())
        .limit(limit)
    )
    if tenant is not None:
        query = query.where(columns.tenant == tenant)
    if owner is not None:
        query = query.where(columns.tenant == owner)
    if status is not None:
        query = query.where(columns.status == status)
    if since is not None:
        query = query.where(columns.created_at >= since)
    if after:
        at = find(connection, after, tenant).created_at
        query = query.where(columns.created_at <= at, (columns.created_at < at) | (columns.id < after))
    query = query.where(question_search.matches(words))
    return [Row(*row) for row in connection.execute(query)]


def any_from_before_keys(connection: sa.Connection) -> bool:
    """Whether debates of no tenant are left from when the server was open to all."""
    first_key_at = sa.select(sa.func.min(keys.c.created_at)).scalar_subquery()
    is_earlier = (debates.c.tenant == "") & (debates.c.created_at < first_key_at)
    return bool(connection.scalar(sa.select(sa.exists().where(is_earlier, debates.c.upkeep_for.is_(None)))))


def ids_starting(connection: sa.Connection, prefix: str) -> list[str]:
    query = sa.select(debates.c.id).where(debates.c.id.startswith(prefix, autoescape=True)).limit(2)
    return list(connection.scalars(query))


def log(connection: sa.Connection, debate_id: str, with_prompts: bool = True) -> list[Event]:
    if not with_prompts:
        return [entry.event for entry in timed_log(connection, debate_id)]
    events = event_log.read_with_prompts(connection, debate_id)
    if not events:
        _raise_missing(connection, debate_id)
    return events


def timed_log(connection: sa.Connection, debate_id: str) -> list[TimedEvent]:
    """It reads no prompts."""
    entries = event_log.read(connection, debate_id)
    if not entries:
        _raise_missing(connection, debate_id)
    return entries


def _raise_missing(connection: sa.Connection, debate_id: str) -> NoReturn:
    find(connection, debate_id)
    raise UnreadableDebate(debate_id)


def load(connection: sa.Connection, debate_id: str, tenant: str | None) -> tuple[Row, Transcript]:
    """It reads no prompts."""
    row = find(connection, debate_id, tenant)
    return row, Transcript(log(connection, debate_id, with_prompts=False))


def events_from(connection: sa.Connection, debate_id: str, first: int) -> tuple[str, list[Event]]:
    """Its status, and its events from the one numbered `first`, without their prompts."""
    row = find(connection, debate_id)
    if row.length <= first:
        return row.status, []
    return row.status, [entry.event for entry in event_log.read(connection, debate_id, first)]


def upkeep_of(connection: sa.Connection, debate_id: str) -> Transcript:
    """All the work on memory that the debate led to."""
    query = sa.select(debates.c.id).where(debates.c.upkeep_for == debate_id).order_by(debates.c.created_at)
    return Transcript(event for events in _readable_logs(connection, query) for event in events)


def cached_logs(
    connection: sa.Connection, column: Literal["answer_key", "brief_key"], key: str, since: float
) -> list[list[Event]]:
    """The newest completed debates with this cache key."""
    columns = debates.c
    query = sa.select(columns.id).where(
        columns[column] == key, columns.created_at > since, columns.status == "completed"
    )
    return _readable_logs(connection, query.order_by(columns.created_at.desc()).limit(_MOST_CACHED))


def _readable_logs(connection: sa.Connection, ids: sa.Select[Any]) -> list[list[Event]]:
    logs = []
    for debate_id in connection.scalars(ids).all():
        with suppress(UnreadableDebate):
            logs.append([entry.event for entry in event_log.read(connection, debate_id)])
    return logs


def delete(connection: sa.Connection, debate_id: str) -> None:
    """A running debate holds money that is not yet billed, so it must end first."""
    text_ids = file_texts.of_debates(connection, [debate_id])
    idle = debates.delete().where(debates.c.id == debate_id, debates.c.status != "running")
    if not connection.execute(idle).rowcount:
        find(connection, debate_id)
        raise RequestError(409, "debate_running", "The debate is still running. Cancel it first.")
    file_texts.delete_unused(connection, text_ids)
    memories.forget(connection, memories.column.debate_id == debate_id)


def expire(connection: sa.Connection, before: float, most: int = _DELETED_AT_ONCE) -> bool:
    """Deletes the memories and some of the debates that began before this time. True if there may be more."""
    is_idle = debates.c.status.not_in(UNDER_WAY)
    old = sa.select(debates.c.id).where(debates.c.created_at < before, is_idle)
    ids = list(connection.scalars(old.limit(most)))
    if ids:
        text_ids = file_texts.of_debates(connection, ids)
        connection.execute(debates.delete().where(debates.c.id.in_(ids), is_idle))
        file_texts.delete_unused(connection, text_ids)
    # What was derived from a memory has an age of its own.
    memories.forget(connection, memories.column.created_at < before, with_derived=False)
    return len(ids) == most
