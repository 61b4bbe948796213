"""Looks after SQLite's files: takes deleted text out of them, and keeps the room that deleting needs.

SQLite writes each change to its log first, so even a deletion fails on a full disk. A file of filler is kept
beside the store, and is given up for as long as a deletion takes.
"""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_MIB = 1 << 20
_LEAST_ROOM = _MIB // 4  # about what one debate needs
_MOST_RESERVED = 32 * _MIB
_PAGES_RETURNED_AT_ONCE = 2000
_MOST_REWRITTEN = 32 * _MIB  # all writers wait during a rewrite
_READERS_WAIT_S = 0.25  # all writers wait meanwhile


class SqliteFiles:
    """The database, its write-ahead log, and the file of filler that reserves disk space for them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._log = Path(f"{path}-wal")
        self._reserve = Path(f"{path}-reserve")

    def has_room(self) -> bool:
        free = shutil.disk_usage(self.path.parent).free
        if free >= _LEAST_ROOM:
            return True
        with suppress(sqlite3.Error), self._connect() as database:
            free += _pragma(database, "freelist_count") * _pragma(database, "page_size")
        return free >= _LEAST_ROOM

    def scrub(self) -> bool:
        """Empties the log, which has old copies of pages, and shrinks the file. False if not yet done."""
        with suppress(sqlite3.Error), self._connect() as database:
            _empty_log(database)
            # A store from an earlier release cannot shrink until it is rewritten. It reuses its free pages.
            if not (_pragma(database, "auto_vacuum") and _pragma(database, "freelist_count")):
                return _empty_log(database)
            database.executescript(f"PRAGMA incremental_vacuum({_PAGES_RETURNED_AT_ONCE})")
            return _empty_log(database) and not _pragma(database, "freelist_count")
        return False

    def rewrite(self) -> bool:
        """SQLite wipes a deleted row, but not the copy that it left when it moved the row to another page.

        Only a rewrite removes that, and only a small store can afford one. False if it is worth another try.
        """
        with suppress(sqlite3.Error, OSError), self._connect() as database:
            pages = _pragma(database, "page_count") - _pragma(database, "freelist_count")
            size = pages * _pragma(database, "page_size")
            if size > _MOST_REWRITTEN:
                return True
            if shutil.disk_usage(self.path.parent).free > 2 * size + _LEAST_ROOM:
                database.executescript("PRAGMA temp_store=MEMORY; PRAGMA auto_vacuum=INCREMENTAL; VACUUM")
                return True
        return False

    def keep_reserve(self) -> None:
        """Tops up the filler, unless another process is using its room."""
        with suppress(OSError), self._open_reserve(fcntl.LOCK_NB) as reserve:
            self._fill(reserve)

    @contextmanager
    def reserve_released(self) -> Iterator[None]:
        """Gives the filler's room to the block."""
        with self._open_reserve() as reserve:
            reserve.truncate(0)
            try:
                self.scrub()
                yield
            finally:
                self.scrub()
                with suppress(OSError):
                    self._fill(reserve)

    def _fill(self, reserve: BinaryIO) -> None:
        """No deletion rewrites more than the store holds. Some room is always left for ordinary writes."""
        stored = sum(path.stat().st_size for path in (self.path, self._log) if path.exists())
        size = reserve.seek(0, os.SEEK_END)
        room = size + shutil.disk_usage(self.path.parent).free
        wanted = min(stored + _LEAST_ROOM, _MOST_RESERVED, room - min(room // 4, _MIB))
        while size < wanted:
            size += reserve.write(os.urandom(min(wanted - size, _MIB)))  # zeros might be compressed away

    @contextmanager
    def _open_reserve(self, lock_flags: int = 0) -> Iterator[BinaryIO]:
        """It is locked, so that no other process fills it while this one needs the room."""
        with self._reserve.open("ab", buffering=0) as reserve:
            fcntl.flock(reserve, fcntl.LOCK_EX | lock_flags)
            yield reserve

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=_READERS_WAIT_S, isolation_level=None)) as database:
            database.execute("PRAGMA secure_delete=ON")
            yield database


def _empty_log(database: sqlite3.Connection) -> bool:
    _pragma(database, "wal_checkpoint(PASSIVE)")  # does most of the work, and holds up no other process
    is_busy = _pragma(database, "wal_checkpoint(TRUNCATE)")
    return not is_busy


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchall()[0][0])
