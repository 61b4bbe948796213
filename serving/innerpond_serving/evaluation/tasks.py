"""Reads the user's tasks from JSONL, or from CSV however a spreadsheet saved it."""

import csv
import difflib
import hashlib
import io
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import charset_normalizer

from innerpond.validation import ConfigError, decode, suggest

SAMPLES = Path(__file__).with_name("sample_tasks.jsonl")

# Excel's plain CSV is in the system's code page, and does not say which. With more code pages to choose
# from, short files in these two are often taken for another.
_CODE_PAGES = ["cp1252", "gbk"]
# How garbled a reading may look. Short French can score over 0.2; Russian read as Windows-1252, over 0.5.
_MOST_GARBLED = 0.4

_COLUMNS = ("question", "answer", "reference", "key_points", "panel")
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # a character that no task holds
_HEADER_SEARCH_LINES = 20
_LONGEST_HEADER = 5000
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls
_CODE_FENCE = re.compile(r"\A```\w*(\n.*\n)```\s*\Z", re.DOTALL)
_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile("[\ud800-\udfff]")

Row = tuple[int, dict[str, Any]]  # a line number, and the fields by column


@dataclass(frozen=True, slots=True)
class Task:
    """One question to evaluate, and what its answers are graded against."""

    question: str
    answer: str = ""  # graded by exact match; without it, by a judge
    reference: str = ""
    key_points: tuple[str, ...] = ()
    panel: str = ""

    @property
    def id(self) -> str:
        """Stored results are found by this, so the class's name and fields must not change."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class _Header:
    """A CSV's header row, which says how to read the rows below it."""

    line: int  # counted from 1
    delimiter: str
    columns: list[str]


def load_tasks(path: Path) -> list[Task]:
    """A task that appears twice is run once."""
    text = _read(path).replace("\r\n", "\n").replace("\r", "\n")
    text = _CODE_FENCE.sub(r"\1", text)  # as pasted from a chat
    is_json = text.lstrip().startswith(("{", "["))
    rows = _json_rows(text, path) if is_json else _csv_rows(text, path)
    tasks = [_task(fields, f"{path}, line {line}") for line, fields in rows]
    if not tasks:
        raise ConfigError(f"{path} has no tasks.")
    return list(dict.fromkeys(tasks))


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise ConfigError(f"{path} is a workbook. Save it as CSV.")
    try:
        text = decode(data, str(path))
    except ConfigError:
        match = charset_normalizer.from_bytes(
            data,
            cp_isolation=_CODE_PAGES,
            threshold=_MOST_GARBLED,
            steps=1,
            chunk_size=len(data),  # all of it, since samples could miss the only rows that are not ASCII
            preemptive_behaviour=False,  # a question may mention `charset=gbk`
        ).best()
        if match is None:
            raise
        text = str(match)
        notice = f"{path} is not UTF-8. Reading it as {match.encoding}, as in: {_sample(text)!r}"
        print(notice, file=sys.stderr)
    if "\0" in text:
        raise ConfigError(f"{path} is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8.")
    return text


def _sample(text: str) -> str:
    """The text around the first character that is not ASCII, which is where a wrong guess shows."""
    found = re.search(r".{0,20}[^\x00-\x7f].{0,40}", text.replace("\r", "\n"))
    return found[0] if found else ""


def _json_rows(text: str, path: Path) -> Iterator[Row]:
    """Objects one after another, on one line each or not, or in one array."""
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ConfigError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
        line = text.count("\n", 0, start.start()) + 1
        items = value if isinstance(value, list) else [value]
        for item in items:
            if not isinstance(item, dict):
                raise ConfigError(f"{path}, line {line}: expected an object with a `question`.")
            yield line, {_column(key): field for key, field in item.items()}


def _csv_rows(text: str, path: Path) -> Iterator[Row]:
    lines = text.split("\n")
    header = _find_header(lines, path)
    body = io.StringIO("\n".join(lines[header.line :]))
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            if _has_text(cells[len(header.columns) :]):
                raise ConfigError(
                    f"{path}, line {line}: more cells than columns. "
                    f"Quote text that holds `{header.delimiter}`."
                )
            repeats_header = [_column(cell) for cell in cells] == header.columns
            if _has_text(cells) and not repeats_header:
                yield line, dict(zip(header.columns, cells, strict=False))
            line = header.line + reader.line_num + 1  # a quoted cell may span several lines
    except csv.Error as error:
        raise ConfigError(f"{path}, line {line}: a quote is misplaced or never closed ({error}).") from None


def _has_text(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _find_header(lines: list[str], path: Path) -> _Header:
    """The header may come after a title or Excel's `sep=` line, and tells which delimiter is in use."""
    candidates = []
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES], start=1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True)
            columns = [_column(cell) for cell in next(reader, [])]
            if "question" in columns:
                candidates.append(_Header(number, delimiter, columns))
    if not candidates:
        raise ConfigError(
            f"{path}: no header row has a `question` column. The columns are {', '.join(_COLUMNS)}."
        )
    header = max(candidates, key=_known_column_count)
    for name in _COLUMNS:
        if header.columns.count(name) > 1:
            raise ConfigError(f"{path}, line {header.line}: there are two `{name}` columns.")
    if len(header.columns) == 1:
        # Nothing tells the delimiter, and a question's own commas must not split it.
        return replace(header, delimiter=_NO_DELIMITER)
    return header


def _known_column_count(header: _Header) -> int:
    return len(set(header.columns) & set(_COLUMNS))


def _column(heading: str) -> str:
    """The column that a heading means, however it is spaced or capitalised."""
    name = heading.strip().strip("\ufeff\u200b")
    name = re.sub(r"[\s_-]+", "_", name).lower()
    if name == "keypoints":
        return "key_points"
    return name


def _task(fields: dict[str, Any], where: str) -> Task:
    _refuse_misspelt_columns(fields, where)
    task = Task(
        question=_as_text(fields.get("question")),
        answer=_as_text(fields.get("answer")),
        reference=_as_text(fields.get("reference")),
        key_points=_key_points(fields.get("key_points")),
        panel=_as_text(fields.get("panel")),
    )
    if not task.question:
        raise ConfigError(f"{where}: the `question` is missing.")
    if _SURROGATE.search("".join([task.question, task.answer, task.reference, *task.key_points])):
        raise ConfigError(f"{where}: it holds half of a surrogate pair, which is not text.")
    return task


def _refuse_misspelt_columns(fields: dict[str, Any], where: str) -> None:
    """Other columns are the user's own notes, but a misspelt one would silently change the grading."""
    for name in fields.keys() - set(_COLUMNS):
        similar = difflib.get_close_matches(name, _COLUMNS, n=1, cutoff=0.8)
        if similar and similar[0] not in fields:
            raise ConfigError(f"{where}: unknown column `{name}`. {suggest(name, _COLUMNS)}")


def _key_points(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        value = re.split("[;；|\n]", _as_text(value))
    points = [_as_text(point) for point in value]
    return tuple(point for point in points if point)


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False)
