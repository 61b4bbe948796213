"""PostgreSQL's advisory locks. SQLite needs none, since it runs one write at a time."""

import sqlalchemy as sa

# Replicas of different releases may share a store, so these numbers must not change.
MIGRATION = 0x706F6E64
RATE_SHARES = 0x72617465
TENANT_QUEUE = 0x71756575


def hold(connection: sa.Connection, lock: int, name: str | None = None) -> None:
    """Waits for the lock, and keeps it until the transaction ends. Each `name` has a lock of its own."""
    if connection.dialect.name != "postgresql":
        return
    if name is None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock)))
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock, sa.func.hashtext(name))))
