"""Opens the store, on SQLite or PostgreSQL, and runs queries off the event loop."""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from innerpond.validation import ConfigError
from innerpond_serving.errors import RequestError
from innerpond_serving.store import migrating
from innerpond_serving.store.connecting import postgres_engine, sqlite_engine
from innerpond_serving.store.sqlite_files import SqliteFiles
from innerpond_serving.store.tables import outbox, queue, replicas

log = logging.getLogger("innerpond")
P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[[sa.Connection], object]
SQLITE = "sqlite:///"
_THREADS = 4
_TRIES = 3  # of a query whose connection is dropped
_SCRUB_S = 20  # at the latest, for text that was overwritten, or that another process deleted
_FULL_S = 5  # for which a write that found no room means that the disk is full
_NO_OWN_TEXT = (replicas, queue, outbox)  # so deleting from them calls for no scrubbing
_DELETIONS = "deletions"  # a key of `connection.info`, where the current write notes that it has deleted text
_POSTGRES_DISK_FULL = "53100"


class StoreError(RequestError):
    """The database cannot be reached or written."""

    def __init__(self, cause: str) -> None:
        super().__init__(503, "store_error", f"The debate store is not available: {cause}.")
        self.cause = cause


class Store:
    """Runs queries on threads of its own. A query is a function whose first argument is a connection."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        sa.event.listen(engine, "before_execute", _note_deletion)
        self._is_sqlite = engine.dialect.name == "sqlite"
        self._has_deleted = False  # since the file was last rewritten
        # These four are on the monotonic clock.
        self.written_at = -math.inf
        self._full_at = -math.inf  # when a write last found the disk full
        self._scrub_at = time.monotonic() + _SCRUB_S  # when the next scrub is due
        self._rewrite_at = -math.inf  # the soonest that the file may be rewritten again
        self._files = SqliteFiles(Path(engine.url.database or "")) if self._is_sqlite else None
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")
        self._writers = ThreadPoolExecutor(1 if self._is_sqlite else _THREADS, "store-write")

    @classmethod
    def open(cls, url: str) -> Self:
        """Creates the store, or brings its schema up to date."""
        path = Path(url.removeprefix(SQLITE)) if url.startswith(SQLITE) else None
        store = cls(sqlite_engine(path) if path else postgres_engine(url, pool_size=2 * _THREADS))
        try:
            if path:
                _create_if_missing(path)
            with migrating.exclusively(path):
                store._write(migrating.upgrade, may_use_reserve=True)
        except (OSError, sa.exc.DBAPIError) as error:
            store.engine.dispose()
            cause = str(getattr(error, "orig", None) or getattr(error, "strerror", error)).partition("\n")[0]
            raise ConfigError(
                f"Cannot open the store {path or 'on PostgreSQL'}: {cause}. Set `store` or INNERPOND_HOME."
            ) from None
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._readers.shutdown(cancel_futures=True)
        self._writers.shutdown(cancel_futures=True)
        self._rewrite_at = -math.inf
        self._tidy()
        self.engine.dispose()

    async def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs a query that changes nothing. Raises `StoreError`."""
        work = self._readers.submit(lambda: self.read_now(query, *args, **kwargs))
        return await asyncio.wrap_future(work)

    async def write(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Runs the query in one transaction, which is rolled back if the caller has stopped waiting.

        After an error or a cancellation, a commit that was already on its way may still have landed.
        """
        has_left = threading.Event()

        def unless_abandoned(connection: sa.Connection) -> T:
            result = query(connection, *args, **kwargs)
            if has_left.is_set():
                raise StoreError("the write came too late")
            return result

        try:
            return await asyncio.wrap_future(self._writers.submit(self.write_now, unless_abandoned))
        finally:
            has_left.set()

    def read_now(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `read`, on the caller's own thread."""
        with _as_store_error():
            return self._run(lambda connection: query(connection, *args, **kwargs), is_write=False)

    def write_now(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `write`, on the caller's own thread."""
        with _as_store_error():
            return self._write(lambda connection: query(connection, *args, **kwargs))

    async def has_room(self) -> bool:
        if time.monotonic() < self._full_at + _FULL_S:
            return False
        return self._files is None or await asyncio.to_thread(self._files.has_room)

    async def tidy(self) -> None:
        """Clears deleted text out of SQLite's files, and tops up their reserve. Cheap if nothing is due."""
        if self._files:
            await asyncio.wrap_future(self._writers.submit(self._tidy))

    def _tidy(self) -> None:
        if self._files is None:
            return
        if self._has_deleted and time.monotonic() >= self._rewrite_at:
            self._has_deleted = not self._files.rewrite()
            self._rewrite_at = time.monotonic() + _SCRUB_S
            self._scrub_at = -math.inf
        if time.monotonic() >= self._scrub_at and self._files.scrub():
            self._scrub_at = time.monotonic() + _SCRUB_S
        self._files.keep_reserve()

    def _write(self, query: Callable[[sa.Connection], T], may_use_reserve: bool = False) -> T:
        deletions: list[bool] = []

        def watched(connection: sa.Connection) -> T:
            connection.info[_DELETIONS] = deletions
            return query(connection)

        try:
            result = self._run(watched, is_write=True)
        except sa.exc.DBAPIError as error:
            if not _is_out_of_room(error):
                raise
            result = self._write_on_full_disk(watched, may_use_reserve or bool(deletions))
        self.written_at = time.monotonic()
        if deletions:
            self._has_deleted = True
            self._scrub_at = -math.inf
            self._full_at = -math.inf
        return result

    def _write_on_full_disk(self, query: Callable[[sa.Connection], T], may_use_reserve: bool) -> T:
        """Tries once more, after making what room it can. The reserve is for deletions and migrations."""
        try:
            if self._files and may_use_reserve:
                with self._files.reserve_released():
                    return self._run(query, is_write=True)
            if self._files:
                self._files.scrub()  # an empty log may be room enough
            return self._run(query, is_write=True)
        except sa.exc.DBAPIError as error:
            if _is_out_of_room(error):
                self._full_at = time.monotonic()
            raise

    def _run(self, query: Callable[[sa.Connection], T], is_write: bool, tries: int = _TRIES) -> T:
        """A query that loses its connection is run again. A commit is not, since it may have landed."""
        with self.engine.connect() as connection:
            try:
                if is_write and self._is_sqlite:  # or what was read could be stale by the first write
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                result = query(connection)
            except sa.exc.DBAPIError as error:
                if tries == 1 or not error.connection_invalidated:
                    raise
            else:
                if is_write:
                    connection.commit()
                else:
                    with suppress(sa.exc.DBAPIError):  # what was read is good, whatever happens now
                        connection.rollback()
                return result
        return self._run(query, is_write, tries - 1)


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT in the connection's dialect, which can take an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _note_deletion(connection: sa.Connection, statement: object, *_: object) -> None:
    if isinstance(statement, sa.Delete) and statement.table not in _NO_OWN_TEXT:
        connection.info.get(_DELETIONS, []).append(True)


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, OSError) as error:
        driver = getattr(error, "orig", None) or error
        # PostgreSQL's messages name hosts and users, which callers need not learn.
        cause = str(driver).partition("\n")[0]
        log.error("store failed", extra={"fields": {"cause": cause}})
        raise StoreError(cause if hasattr(driver, "sqlite_errorcode") else type(driver).__name__) from None


def _is_out_of_room(error: sa.exc.DBAPIError) -> bool:
    """Then nothing was committed. To SQLite, a quota or no room for its index is an I/O error."""
    codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
    if getattr(error.orig, "sqlite_errorcode", None) in codes:
        return True
    return getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL


def _create_if_missing(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)  # transcripts are private
