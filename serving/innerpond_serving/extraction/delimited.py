"""Reads CSV and TSV as a Markdown table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from innerpond_serving.extraction.outcome import Unreadable
from innerpond_serving.extraction.tables import markdown_table

# Of those that fit equally well, the first wins: commas also turn up in numbers.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r"sep=([\t;,|])\r?\n")
_SAMPLE_ROWS = 50


def read_delimited(name: str, text: str) -> str:
    hint = _EXCEL_HINT.match(text)
    if hint:
        text = text[hint.end() :]
    delimiter = hint[1] if hint else _delimiter_of(text)
    try:
        rows = list(_rows(text, delimiter))
    except csv.Error as error:
        raise Unreadable(f"{name} is not a valid CSV file: {error}.") from None

    header_at = _header_index(rows)
    titles = [f"{row[0].strip()}\n\n" for row in rows[:header_at]]
    return "".join(titles) + markdown_table(rows[header_at:])


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
        if any(cell.strip() for cell in row):
            yield row


def _delimiter_of(text: str) -> str:
    fits = {delimiter: _even_rows(text, delimiter) for delimiter in _DELIMITERS}
    best = max(fits, key=lambda delimiter: fits[delimiter])
    return best if fits[best] else ","


def _even_rows(text: str, delimiter: str) -> int:
    """How many of the first rows it cuts into the same number of cells."""
    try:
        widths = Counter(len(row) for row in islice(_rows(text, delimiter), _SAMPLE_ROWS) if len(row) > 1)
    except csv.Error:
        return 0
    return max(widths.values(), default=0)


def _header_index(rows: list[list[str]]) -> int:
    """The first row that fills more than its first cell. Any rows above it are titles."""
    for index, row in enumerate(rows):
        if any(cell.strip() for cell in row[1:]):
            return index
    return 0
