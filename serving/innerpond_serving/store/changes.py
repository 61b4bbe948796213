"""The record of administrative changes. Each is written in the transaction that makes it."""

import time
from collections.abc import Mapping

import orjson
import sqlalchemy as sa

from innerpond_serving.store.tables import changes


def record(connection: sa.Connection, action: str, subject: str, details: Mapping[str, object]) -> None:
    """`action` is such as `key.created`. The details must hold no secret."""
    row = {"at": time.time(), "action": action, "subject": subject, "details": orjson.dumps(details).decode()}
    connection.execute(changes.insert(), row)
