"""The record of administrative changes. Each is written in the transaction that makes it."""

import time
from collections.abc import Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from innerpond_serving.store.tables import changes


def record(connection: sa.Connection, action: str, subject: str, details: Mapping[str, object]) -> None:
    """`action` is such as `key.created`. The details must hold no secret."""
    row = {"at": time.time(), "action": action, "subject": subject, "details": orjson.dumps(details).decode()}
    connection.execute(changes.insert(), row)


def between(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, object]:
    """The details of an edit: the old and the new value of each field that it changed."""
    return {name: {"from": before[name], "to": new} for name, new in after.items() if new != before[name]}


def listed(connection: sa.Connection, limit: int, after: int | None = None) -> dict[str, Any]:
    """Newest first, from just after the change `after`."""
    query = changes.select().order_by(changes.c.id.desc()).limit(limit + 1)
    if after is not None:
        query = query.where(changes.c.id < after)
    rows = connection.execute(query).all()
    shown = [
        {
            "id": row.id,
            "at": row.at,
            "action": row.action,
            "subject": row.subject,
            "details": orjson.loads(row.details),
        }
        for row in rows[:limit]
    ]
    return {"object": "list", "data": shown, "has_more": len(rows) > limit}
