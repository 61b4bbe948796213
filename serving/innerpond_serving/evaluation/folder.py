"""The folder in which `eval` or `tune` keeps what it has paid for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from innerpond.validation import ConfigError


@contextmanager
def hold_folder(folder: Path, kind_of_run: str) -> Iterator[None]:
    """Gives one run sole use of the folder, since two would pay for the same calls."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ConfigError(f"Another {kind_of_run} is using {folder}.") from None
    except OSError as error:
        raise unwritable(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def whole_lines(path: Path) -> list[bytes]:
    """Leaves out a last line with no line feed, which a crash cut short."""
    *lines, _torn = path.read_bytes().split(b"\n")
    return lines


def drop_torn_line(path: Path) -> None:
    """Cuts such a line from the file, so that the next one is not joined to it."""
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def unwritable(folder: Path, error: OSError) -> ConfigError:
    return ConfigError(f"Cannot write to {folder}: {error.strerror}.")
