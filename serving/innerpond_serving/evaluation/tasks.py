"""Reads the user's tasks from JSONL, or from CSV however a spreadsheet saved it."""

import csv
import difflib
import hashlib
import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from innerpond.validation import ConfigError, decode, suggest

SAMPLES = Path(__file__).with_name("sample_tasks.jsonl")

_COLUMNS = ("question", "answer", "reference", "key_points", "panel")
_DELIMITERS = ",;\t|"

Row = tuple[int, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Task:
    question: str
    answer: str = ""  # graded by exact match; without it, by a judge
    reference: str = ""
    key_points: tuple[str, ...] = ()
    panel: str = ""

    @property
    def id(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


def load_tasks(path: Path) -> list[Task]:
    """A task that appears twice is run once."""
    text = _read(path).replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"(?s)\A```\w*(\n.*\n)```\s*\Z", r"\1", text)  # as pasted from a chat
    rows = _json_rows(text, path) if text.lstrip().startswith(("{", "[")) else _csv_rows(text, path)
    if not (tasks := list(dict.fromkeys(_task(fields, f"{path}, line {line}") for line, fields in rows))):
        raise ConfigError(f"{path} has no tasks.")
    return tasks


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ConfigError(f"{path} is a workbook. Save it as CSV.")
    try:
        text = decode(data, str(path))
    except ConfigError:
        if (guess := _code_page(data)) is None:
            raise
        text = data.decode(guess)
        sample = next(line for line in text.splitlines() if not line.isascii())[:60]
        print(f"{path} is not UTF-8. Reading it as {guess}, as in: {sample!r}", file=sys.stderr)
    if "\0" in text:
        raise ConfigError(f"{path} is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8.")
    return text


def _code_page(data: bytes) -> str | None:
    """Excel's plain CSV is in the system's code page, and does not say which. Two can be told apart."""
    with suppress(UnicodeDecodeError):
        if not re.search(r"[^\x00-\x7f]{4}", data.decode("cp1252")):  # accents come singly
            return "cp1252"
    with suppress(UnicodeDecodeError):
        characters = [character.encode("gbk") for character in data.decode("gbk") if not character.isascii()]
        # Other scripts decode too, but to rare characters.
        if sum(code[0] < 0xD8 and code[-1] > 0xA0 for code in characters) >= 0.95 * len(characters):
            return "gbk"
    return None


def _json_rows(text: str, path: Path) -> Iterator[Row]:
    """Objects one after another, on one line each or not, or in one array."""
    decoder, at = json.JSONDecoder(), 0
    while start := re.compile(r"\S").search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ConfigError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
        line = text.count("\n", 0, start.start()) + 1
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                raise ConfigError(f"{path}, line {line}: expected an object with a `question`.")
            yield line, {_column(key): field for key, field in item.items()}


def _csv_rows(text: str, path: Path) -> Iterator[Row]:
    start, delimiter, header = _find_header(text, path)
    reader = csv.reader(
        io.StringIO(text.split("\n", start + 1)[-1]), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = start + 2
    try:
        for cells in reader if text.count("\n") > start else ():
            if any(map(str.strip, cells[len(header) :])):
                raise ConfigError(
                    f"{path}, line {line}: more cells than columns. Quote text that holds `{delimiter}`."
                )
            if any(map(str.strip, cells)) and list(map(_column, cells)) != header:
                yield line, dict(zip(header, cells, strict=False))
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise ConfigError(f"{path}, line {line}: a quote is misplaced or never closed ({error}).") from None


def _find_header(text: str, path: Path) -> tuple[int, str, list[str]]:
    """The header may come after a title or Excel's `sep=` line, and tells which delimiter is in use."""

    def cells(line: str, delimiter: str) -> list[str]:
        return list(
            map(_column, next(csv.reader([line[:5000]], delimiter=delimiter, skipinitialspace=True), []))
        )

    lines = text.split("\n")[:20]
    found = [
        (n, d, header)
        for n, line in enumerate(lines)
        for d in _DELIMITERS
        if "question" in (header := cells(line, d))
    ]
    if not found:
        raise ConfigError(
            f"{path}: no header row has a `question` column. The columns are {', '.join(_COLUMNS)}."
        )
    number, delimiter, header = max(found, key=lambda entry: len(set(entry[2]) & set(_COLUMNS)))
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise ConfigError(f"{path}, line {number + 1}: there are two `{twice[0]}` columns.")
    # With one column nothing tells the delimiter, and a question's own commas must not split it.
    return number, delimiter if len(header) > 1 else "\x1f", header


def _column(name: str) -> str:
    name = re.sub(r"[\s_-]+", "_", name.strip().strip("\ufeff\u200b")).lower()
    return "key_points" if name == "keypoints" else name


def _task(fields: dict[str, Any], where: str) -> Task:
    def text(value: Any) -> str:
        return (
            ""
            if value is None
            else value.strip()
            if isinstance(value, str)
            else json.dumps(value, ensure_ascii=False)
        )

    # Other columns are the user's own notes, but a misspelt one would silently change the grading.
    for name in fields.keys() - set(_COLUMNS):
        if (near := difflib.get_close_matches(name, _COLUMNS, 1, 0.8)) and near[0] not in fields:
            raise ConfigError(f"{where}: unknown column `{name}`. {suggest(name, _COLUMNS)}")
    if not text(fields.get("question")):
        raise ConfigError(f"{where}: the `question` is missing.")
    points = fields.get("key_points")
    points = points if isinstance(points, list) else re.split("[;；|\n]", text(points))
    question, answer, reference, panel = (
        text(fields.get(name)) for name in ("question", "answer", "reference", "panel")
    )
    task = Task(question, answer, reference, tuple(filter(None, map(text, points))), panel)
    if re.search("[\ud800-\udfff]", "".join([question, answer, reference, *task.key_points])):
        raise ConfigError(f"{where}: it holds half of a surrogate pair, which is not text.")
    return task
