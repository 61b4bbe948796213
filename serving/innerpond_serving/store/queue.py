"""The queue of debates. One that waits has a row and a log like any other, and an entry here."""

import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from innerpond.events import DebateDequeued, DebateQueued, DebateStarted, Degraded, Event
from innerpond_serving.errors import RequestError
from innerpond_serving.store import codec, debates, file_texts, keys, locks, quota, tables, uploads
from innerpond_serving.store.appending import Batch, RowSummary, append
from innerpond_serving.store.event_log import TimedEvent
from innerpond_serving.store.file_texts import IndexedText
from innerpond_serving.store.keys import Key
from innerpond_serving.store.opening import NewRow, check_not_repeated, with_reserved_cap
from innerpond_serving.store.tables import queue, queued_uploads

_RETRY_WHEN_FULL_S = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueEntry:
    """What it takes to start a queued debate, beyond its first event."""

    debate_id: str
    tenant: str
    key_id: str | None
    queued_at: float
    options: str  # JSON
    traceparent: str


@dataclass(frozen=True, slots=True)
class Subqueue:
    """One key's queued debates."""

    tenant: str
    key_id: str | None
    first_position: int  # of its oldest debate, in the whole queue
    length: int


def check(connection: sa.Connection, tenant: str, key: Key | None, max_queued: int) -> None:
    """Refuses what waiting would not help: a full queue, or a spending limit that is used up."""
    length = connection.scalar(sa.select(sa.func.count()).where(queue.c.tenant == tenant)) or 0
    if length >= max_queued:
        message = f"This tenant has {length} debates queued, and `serve.max_queued` allows {max_queued}."
        raise RequestError(429, "queue_full", message, retry_after_s=_RETRY_WHEN_FULL_S)
    if key and quota.has_limits(key):
        try:
            quota.check(connection, key)
        except RequestError as refusal:
            if not is_transient(refusal):
                raise


def is_transient(refusal: RequestError) -> bool:
    """Whether the refusal will soon pass. A spending limit does not count, since it may last a month."""
    return refusal.status == 429 and refusal.code != "insufficient_quota"


def add(
    connection: sa.Connection,
    start: DebateStarted,
    notes: Sequence[str],
    row: NewRow,
    entry: QueueEntry,
    inline_texts: Collection[IndexedText],
    max_queued: int,
) -> None:
    """Stores a new debate as queued, and reserves no money yet. Raises `Repeated` or `RequestError`."""
    check_not_repeated(connection, row)
    _admit(connection, entry, max_queued)
    log: list[Event] = [start, *map(Degraded, notes), DebateQueued()]
    entries = [TimedEvent(entry.queued_at, event) for event in log]
    columns = RowSummary.of(log).row | asdict(row) | {"key_id": entry.key_id, "is_background": True}
    append(connection, Batch(start.debate_id, 0, entries, columns))
    connection.execute(queue.insert(), asdict(entry))
    file_texts.keep_for_debate(connection, start.debate_id, inline_texts)
    for upload_id in {file.id for file in start.request.files if uploads.is_id(file.id)}:
        connection.execute(queued_uploads.insert(), {"debate_id": start.debate_id, "upload_id": upload_id})


def add_again(connection: sa.Connection, batch: Batch, entry: QueueEntry, max_queued: int) -> None:
    """Requeues a debate that failed before it ever started. Raises `Conflict` or `RequestError`."""
    _admit(connection, entry, max_queued)
    append(connection, batch)
    connection.execute(queue.insert(), asdict(entry))


def _admit(connection: sa.Connection, entry: QueueEntry, max_queued: int) -> None:
    locks.hold(connection, locks.TENANT_QUEUE, entry.tenant)  # or replicas could pass the bound together
    check(connection, entry.tenant, usable_key(connection, entry.key_id), max_queued)


def subqueues(connection: sa.Connection) -> list[Subqueue]:
    whose = (queue.c.tenant, queue.c.key_id)
    query = sa.select(*whose, sa.func.min(queue.c.position), sa.func.count()).group_by(*whose)
    return [Subqueue(*row) for row in connection.execute(query)]


def first_of(connection: sa.Connection, subqueue: Subqueue) -> tuple[QueueEntry, debates.Row] | None:
    """The subqueue's oldest debate, or None if other replicas have emptied it since it was listed."""
    is_in_subqueue = (queue.c.tenant == subqueue.tenant) & (queue.c.key_id == subqueue.key_id)
    found = connection.execute(
        queue.select().where(is_in_subqueue).order_by(queue.c.position).limit(1)
    ).first()
    if found is None:
        return None
    row = connection.execute(debates.ROWS.where(tables.debates.c.id == found.debate_id)).first()
    if row is None or row.status != "queued":  # it has left between the two reads
        return None
    fields = {name: value for name, value in found._asdict().items() if name != "position"}
    return QueueEntry(**fields), debates.Row(*row)


def usable_key(connection: sa.Connection, key_id: str | None) -> Key | None:
    """The key as it is now. Raises `RequestError` if it may no longer pay."""
    if key_id is None:
        return None
    key = keys.with_id(connection, key_id)
    if not key.is_usable:
        message = "The key that queued this debate has been revoked or has expired. Resume it with another."
        raise RequestError(401, "invalid_api_key", message)
    return key


def take(
    connection: sa.Connection,
    entry: QueueEntry,
    length: int,
    start: DebateStarted,
    row: NewRow,
    claim: quota.Claim,
) -> tuple[DebateStarted, DebateDequeued]:
    """Gives the debate to a replica, with its key's money. Raises `Conflict` for all but the first to try.

    The first event is written anew, so that the log says on what terms, and from when, the debate really ran.
    """
    start = with_reserved_cap(connection, start, usable_key(connection, entry.key_id), claim)
    now = time.time()
    dequeued = DebateDequeued(start.terms, waited_s=max(0, now - entry.queued_at))
    columns = RowSummary.of([start]).row | {
        "replica": row.replica,
        "reserved": quota.nano(start.terms.max_cost_usd),
        "answer_key": row.answer_key,
        "brief_key": row.brief_key,
        "label": row.label,  # the default panel may have changed while it waited
    }
    append(connection, Batch(entry.debate_id, length, [TimedEvent(now, dequeued)], columns))
    is_first = (tables.events.c.debate_id == entry.debate_id) & (tables.events.c.seq == 0)
    first = {"at": now, "version": codec.VERSION, "data": codec.encode(start)}
    connection.execute(tables.events.update().where(is_first), first)
    connection.execute(queue.delete().where(queue.c.debate_id == entry.debate_id))
    return start, dequeued


def size(connection: sa.Connection) -> tuple[int, float]:
    """How many debates wait, and for how many seconds the oldest has."""
    length = connection.scalar(sa.select(sa.func.count()).select_from(queue)) or 0
    oldest_at = connection.scalar(sa.select(queue.c.queued_at).order_by(queue.c.position).limit(1))
    if oldest_at is None:
        return length, 0
    return length, max(0, time.time() - oldest_at)
