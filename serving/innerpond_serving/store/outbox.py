"""Webhooks that are yet to be delivered. They hold no text, and outlive their debates."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson
import sqlalchemy as sa

from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import debates, outbox, queue, tenants

_ENDED = (
    sa.select(debates.c.tenant, debates.c.status, debates.c.cost_usd, debates.c.length, tenants.c.webhook_url)
    .select_from(debates.outerjoin(tenants, tenants.c.name == debates.c.tenant))
    .where(debates.c.id == sa.bindparam("debate"), debates.c.is_background)
)
_LEAVE_QUEUE = queue.delete().where(queue.c.debate_id == sa.bindparam("debate"))


@dataclass(frozen=True, slots=True)
class Delivery:
    """One webhook, and where its tenant now wants it."""

    id: str
    tenant: str
    body: str
    failures: int
    url: str | None = field(repr=False)  # which may hold a token
    salt: str | None = field(repr=False)


def note_ending(connection: sa.Connection, debate_id: str) -> None:
    """Takes a background debate out of the queue, and adds its webhook. Its row must show the ending."""
    ended = connection.execute(_ENDED, {"debate": debate_id}).first()
    if ended is None:
        return
    connection.execute(_LEAVE_QUEUE, {"debate": debate_id})  # if it never started
    if not ended.webhook_url:
        return
    payload = {
        "type": f"debate.{ended.status}",
        "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "data": {"id": debate_id, "status": ended.status, "cost_usd": float(ended.cost_usd)},
    }
    row = {
        "id": f"msg_{debate_id}_{ended.length}",  # a debate that is resumed ends again
        "tenant": ended.tenant,
        "body": orjson.dumps(payload).decode(),
        "failures": 0,
        "due_at": time.time(),
    }
    connection.execute(upsert(connection, outbox).on_conflict_do_nothing(), row)


def tenants_due(connection: sa.Connection) -> list[str]:
    """The tenants that have a webhook due. The one that has waited longest comes first."""
    due = sa.select(outbox.c.tenant).where(outbox.c.due_at <= time.time()).group_by(outbox.c.tenant)
    return list(connection.scalars(due.order_by(sa.func.min(outbox.c.due_at))))


def claim(connection: sa.Connection, counts: Mapping[str, int], seconds: float) -> list[Delivery]:
    """Takes up to `counts` of each tenant's due webhooks. One not settled in `seconds` falls due again."""
    now = time.time()
    ids: list[str] = []
    for tenant, count in counts.items():
        due = sa.select(outbox.c.id).where(outbox.c.tenant == tenant, outbox.c.due_at <= now)
        ids += connection.scalars(
            due.order_by(outbox.c.due_at).limit(count).with_for_update(skip_locked=True)
        )
    if not ids:
        return []
    connection.execute(outbox.update().where(outbox.c.id.in_(ids)).values(due_at=now + seconds))
    query = sa.select(
        outbox.c.id,
        outbox.c.tenant,
        outbox.c.body,
        outbox.c.failures,
        tenants.c.webhook_url,
        tenants.c.webhook_salt,
    ).select_from(outbox.outerjoin(tenants, tenants.c.name == outbox.c.tenant))
    return [Delivery(*row) for row in connection.execute(query.where(outbox.c.id.in_(ids)))]


def settle(connection: sa.Connection, done: Collection[str], retries_at: Mapping[str, float]) -> None:
    """Deletes the webhooks that are done with, and counts a failure for each that is to be tried again."""
    if done:
        connection.execute(outbox.delete().where(outbox.c.id.in_(done)))
    for webhook_id, due_at in sorted(retries_at.items()):
        failed = outbox.update().where(outbox.c.id == webhook_id)
        connection.execute(failed.values(failures=outbox.c.failures + 1, due_at=due_at))


def size(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(outbox)) or 0
