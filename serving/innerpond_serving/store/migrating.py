"""Brings a store's schema up to date, one process and one thread at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from innerpond.validation import ConfigError
from innerpond_serving.store import locks

_ALEMBIC = threading.Lock()  # it keeps the migration under way in globals


@contextmanager
def exclusively(sqlite_file: Path | None) -> Iterator[None]:
    """Keeps out other threads and, on SQLite, other processes. On PostgreSQL, `upgrade` sees to those."""
    file_lock = FileLock(f"{sqlite_file}.lock") if sqlite_file else nullcontext()
    with _ALEMBIC, file_lock:
        yield


def upgrade(connection: sa.Connection) -> None:
    """Raises `ConfigError` if the store is newer than this code."""
    import alembic.command
    import alembic.config
    from alembic.util import CommandError

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
    locks.hold(connection, locks.MIGRATION)
    settings = alembic.config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "innerpond_serving.store:migrations")
    try:
        alembic.command.upgrade(settings, "head")
    except CommandError as error:
        raise ConfigError("The store was written by a newer InnerPond. Upgrade to open it.") from error
