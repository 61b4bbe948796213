"""The replies that tuning has paid for, on disk, so that none is bought twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from innerpond.model import Usage
from innerpond.validation import ConfigError
from innerpond_serving.evaluation.folder import drop_torn_line, hold_folder, unwritable, whole_lines


@dataclass(frozen=True, slots=True)
class StoredReply:
    """One endpoint's reply to one question. Its tokens are kept, since prices change."""

    key: str
    text: str
    is_cut: bool
    usage: Usage


@dataclass(frozen=True, slots=True)
class _Line:
    """A change in what has been spent, and the reply that it bought, if any."""

    usd: Decimal
    reply: StoredReply | None = None


_LINE = TypeAdapter(_Line)


class Replies:
    """A file that only grows, by a line before each call and a line after it."""

    def __init__(self, path: Path) -> None:
        self.spent = Decimal(0)
        self._path = path
        self._by_key: dict[str, StoredReply] = {}
        path.touch()
        drop_torn_line(path)
        for number, line in enumerate(whole_lines(path), start=1):
            try:
                self._count(_LINE.validate_json(line))
            except ValidationError:
                raise ConfigError(f"{path}, line {number}: it is damaged. Delete that line.") from None

    def get(self, key: str) -> StoredReply | None:
        return self._by_key.get(key)

    def add(self, usd: Decimal, reply: StoredReply | None = None) -> None:
        line = _Line(usd, reply)
        with self._path.open("ab") as file:
            file.write(_LINE.dump_json(line) + b"\n")
        self._count(line)

    def _count(self, line: _Line) -> None:
        self.spent += line.usd
        if line.reply:
            self._by_key[line.reply.key] = line.reply


@contextmanager
def open_replies(folder: Path) -> Iterator[Replies]:
    with hold_folder(folder, "`innerpond tune`"):
        try:
            replies = Replies(folder / "replies.jsonl")
        except OSError as error:
            raise unwritable(folder, error) from None
        yield replies
