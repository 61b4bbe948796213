"""Lists the files that a folder or a pattern stands for."""

import os
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from innerpond.text.credentials import is_named_as_credentials
from innerpond_serving.cli.gitignore import GitIgnore

Pattern = tuple[str, ...]  # a glob's parts. An empty one has matched, and takes in all that lies below.

CREDENTIALS = "likely to hold credentials"
_VERSION_CONTROL = {".git", ".hg", ".svn"}


def is_pattern(path: Path) -> bool:
    return _has_wildcard(str(path)) and not os.path.lexists(path)  # a file may be called `[id].tsx`


class Walk:
    """Finds the files of a folder or a pattern. It gives `leave_out` each path that it skips, and why."""

    def __init__(self, wanted: Path, leave_out: Callable[[Path, str], None]) -> None:
        self._folder, self._pattern = _folder_and_pattern(wanted.expanduser())
        self._root = self._folder.resolve()
        self._gitignore = GitIgnore(self._root)
        self._leave_out = leave_out

    def files(self) -> Iterator[Path]:
        if self._folder.is_dir():
            yield from self._under(self._folder, {self._pattern})

    def _under(self, folder: Path, patterns: set[Pattern]) -> Iterator[Path]:
        try:
            entries = [(path, path.is_dir()) for path in sorted(folder.iterdir())]
        except OSError as error:
            self._leave_out(folder, str(error.strerror).lower())
            return
        for path, is_folder in entries:
            remaining = {rest for pattern in patterns for rest in _after(pattern, path.name)}
            if not remaining or not (is_folder or () in remaining):
                continue
            reason = self._reason_to_skip(path)
            if reason:
                self._leave_out(path, reason)
            elif is_folder:
                yield from self._under(path, remaining)
            else:
                yield path

    def _reason_to_skip(self, path: Path) -> str | None:
        place = self._root / path.relative_to(self._folder)
        target = Path(os.path.realpath(place))  # `resolve` raises on a loop of links
        if not target.is_relative_to(self._root):
            return "a link that leads outside"
        for candidate in (place, target):
            if _VERSION_CONTROL.intersection(candidate.parts):
                return "version control"
            if is_named_as_credentials(candidate):
                return CREDENTIALS
            if self._gitignore.ignores(candidate):
                return "in .gitignore"
        if path.is_symlink() and path.is_dir():
            return "a link to a folder"
        if not path.is_dir() and not path.is_file():
            return "not a regular file"
        return None


def _has_wildcard(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _folder_and_pattern(wanted: Path) -> tuple[Path, Pattern]:
    folder = Path()
    for index, part in enumerate(wanted.parts):
        if is_pattern(folder / part):
            return folder, wanted.parts[index:]
        folder /= part
    return folder, ()


def _after(pattern: Pattern, name: str) -> list[Pattern]:
    """What may be left to match below an entry of this name."""
    if not pattern:
        return [pattern]
    first, rest = pattern[0], pattern[1:]
    if first == "**":
        return [pattern, *_after(rest, name)]
    if fnmatchcase(name, first):
        return [rest]
    return []
