"""Copies a SQLite store while it is in use. It is not opened as a store, which would migrate it."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.store.database import SQLITE

_SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal", "-reserve", ".lock")
_WAIT_S = 30


def back_up(url: str, target: Path, may_replace: bool = False) -> int:
    """Returns the size of the copy. Raises `ConfigError`, and then leaves the target as it was."""
    if not url.startswith(SQLITE):
        raise ConfigError(
            "The store is on PostgreSQL. Back it up with `pg_dump --format=custom --file FILE DATABASE_URL`."
        )
    source = Path(url.removeprefix(SQLITE))
    try:
        if not source.is_file() or not source.stat().st_size:
            raise ConfigError(f"There is no store at {source}. Give the server's --config or INNERPOND_HOME.")
        _check_target(source, target, may_replace)
        # Beside the target, so that it can be renamed.
        with tempfile.TemporaryDirectory(prefix=".innerpond-backup-", dir=target.parent) as folder:
            copy = Path(folder).absolute() / "copy"
            _copy(source, copy)
            _put_in_place(copy, target, may_replace)
        _fsync(target.parent)
        return target.stat().st_size
    except OSError as error:
        raise ConfigError(f"Cannot back up {source} to {target}: {error.strerror}.") from None
    except sqlite3.Error as error:
        raise ConfigError(f"Cannot back up {source} to {target}: {error}.") from None


def _check_target(source: Path, target: Path, may_replace: bool) -> None:
    own_files = set()
    for path in (source, source.resolve()):
        own_files |= {Path(f"{path}{suffix}").resolve() for suffix in _SIDECAR_SUFFIXES}
    if target.resolve() in own_files or (target.exists() and target.samefile(source)):
        raise ConfigError(f"{target} is the store itself, or one of its files. Name another file.")
    if target.exists() and not target.is_file():
        raise ConfigError(f"{target} is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise ConfigError(f"There is no folder {target.parent}.")
    if os.path.lexists(target) and not may_replace:
        raise _exists(target)
    if Path(f"{target}-wal").exists():  # SQLite would apply that log to the copy
        raise ConfigError(f"{target}-wal belongs to another database of that name. Name another file.")


def _copy(source: Path, copy: Path) -> None:
    """One read transaction, so writers go on. What deleted rows left behind is not copied."""
    copy.touch(mode=0o600)  # transcripts are private
    with closing(sqlite3.connect(source, timeout=_WAIT_S)) as database:
        database.execute("VACUUM INTO ?", [str(copy)])
    _fsync(copy)


def _put_in_place(copy: Path, target: Path, may_replace: bool) -> None:
    if may_replace:
        copy.replace(target)
        return
    try:
        target.hardlink_to(copy)  # unlike renaming, this fails if a file has appeared there meanwhile
    except OSError:
        if os.path.lexists(target):
            raise _exists(target) from None
        copy.replace(target)  # some file systems have no links


def _exists(target: Path) -> ConfigError:
    return ConfigError(f"{target} already exists. Name another file, or add --force to replace it.")


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
