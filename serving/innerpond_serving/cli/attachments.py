"""Gathers what `--file` names, as the parts of a chat message."""

import asyncio
import base64
import mimetypes
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerpond.text.credentials import holds_private_key
from innerpond.validation import ConfigError
from innerpond_serving.cli.folders import CREDENTIALS, Walk, is_pattern
from innerpond_serving.cli.output import path_as_text, printable, short_list
from innerpond_serving.extraction.extract import Extractor, Unreadable
from innerpond_serving.extraction.kinds import kind_of
from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.reading import read

MOST_FILES = 500
_MOST_FOUND_BYTES = 32 << 20  # in one file of a folder: all that a server takes by default


@dataclass(frozen=True, slots=True)
class Attached:
    """A file to send."""

    name: str
    data: bytes
    is_named: bool = False  # by its own name, and not found in a folder or by a pattern

    @property
    def is_plain(self) -> bool:
        return kind_of(self.name, self.data).is_plain

    def check_if_plain(self) -> None:
        """Raises `Unreadable` for a plain text file that is faulty. Other kinds need a child process."""
        if self.is_plain:
            read(self.name, self.data, ExtractionLimits())

    def as_part(self) -> dict[str, Any]:
        media_type = mimetypes.guess_type(self.name)[0] or "application/octet-stream"
        url = f"data:{media_type};base64,{base64.b64encode(self.data).decode()}"
        return {"type": "file", "file": {"filename": self.name, "file_data": url}}


def gather(wanted: Sequence[Path]) -> list[Attached]:
    """Reads each file once, and lists on standard error those that are left out."""
    files: dict[str, Attached] = {}  # by real path
    left_out = _LeftOut()
    try:
        for path in wanted:
            for real_path, file in _files_of(path, left_out).items():
                files.setdefault(real_path, file)
            _check_count(len(files))
    finally:
        left_out.report(sent={file.name for file in files.values()})
    return list(files.values())


class _LeftOut:
    """The files and folders that were passed over, and why."""

    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}  # by name

    def add(self, path: Path, reason: str) -> None:
        self._reasons[path_as_text(path)] = reason

    def report(self, sent: set[str]) -> None:
        """Prints a line for each reason. A file that another `--file` brought in is not listed."""
        by_reason = defaultdict(list)
        for name, reason in self._reasons.items():
            if name not in sent:
                by_reason[reason].append(name)
        for reason, names in by_reason.items():
            print(printable(f"Left out ({reason}): {short_list(names)}"), file=sys.stderr)


def _files_of(wanted: Path, left_out: _LeftOut) -> dict[str, Attached]:
    try:
        if not is_pattern(wanted) and not wanted.is_dir():
            return {os.path.realpath(wanted): _named_file(wanted)}
        found = _found_files(wanted, left_out)
    except OSError as error:
        raise ConfigError(f"Cannot read {wanted}: {error.strerror}.") from None
    if not found:
        raise ConfigError(f"{wanted} matches no file that can be sent.")
    return {os.path.realpath(path): file for path, file in found.items()}


def _named_file(path: Path) -> Attached:
    file = Attached(path_as_text(path), path.read_bytes(), is_named=True)
    try:
        file.check_if_plain()  # a wrong file should not wait for a model to load
    except Unreadable as refusal:
        raise ConfigError(str(refusal)) from None
    return file


def _found_files(wanted: Path, left_out: _LeftOut) -> dict[Path, Attached]:
    """Only those that can be read, since a server refuses the whole request for one that cannot."""
    found = {}
    for path in Walk(wanted, left_out.add).files():
        file = _load(path, left_out)
        if file:
            found[path] = file
            _check_count(len(found))
    for path, refusal in asyncio.run(_unreadable_documents(found)).items():
        left_out.add(path, _cause(path, refusal))
        del found[path]
    return found


def _load(path: Path, left_out: _LeftOut) -> Attached | None:
    try:
        if path.stat().st_size > _MOST_FOUND_BYTES:
            left_out.add(path, f"larger than {_MOST_FOUND_BYTES >> 20} MiB")
            return None
        file = Attached(path_as_text(path), path.read_bytes())
        if holds_private_key(file.data):
            left_out.add(path, CREDENTIALS)
            return None
        file.check_if_plain()
        return file
    except OSError as error:
        left_out.add(path, str(error.strerror).lower())
    except Unreadable as refusal:
        left_out.add(path, _cause(path, refusal))
    return None


async def _unreadable_documents(files: dict[Path, Attached]) -> dict[Path, Unreadable]:
    """Tries the files that are not plain text, each in a child process, and returns the failures."""
    extractor = Extractor(most_children=min(os.cpu_count() or 1, 8))
    refusals = {}

    async def check(path: Path, file: Attached) -> None:
        try:
            await extractor.extract(file.name, file.data)
        except Unreadable as refusal:
            refusals[path] = refusal

    await asyncio.gather(*(check(path, file) for path, file in files.items() if not file.is_plain))
    return refusals


def _cause(path: Path, refusal: Unreadable) -> str:
    """Without the file's name or the remedy, so that files with one cause share a line."""
    first_sentence = str(refusal).removeprefix(path_as_text(path)).split(". ")[0]
    return first_sentence.strip(" ,.").removeprefix("is ")


def _check_count(count: int) -> None:
    if count > MOST_FILES:
        raise ConfigError(f"That is more than {MOST_FILES} files. Name a smaller folder, or a pattern.")
