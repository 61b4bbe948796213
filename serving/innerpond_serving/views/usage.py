"""A report of usage as JSON or CSV. Costs keep every digit."""

import csv
import io
import re
from collections.abc import Sequence
from decimal import Decimal

import orjson

from innerpond_serving.store.exact_usd import EXACT
from innerpond_serving.store.usage_report import FIGURES, UsageLine

# How a formula starts, what a spreadsheet may skip before one, and the mark that keeps it text.
_NEEDS_A_MARK = re.compile(r"[=+\-@＝＋－＠\s\x00-\x1f\x7f-\x9f\ufeff']")


def digits(usd: Decimal) -> str:
    return f"{usd.normalize(EXACT):f}"


def as_json(lines: Sequence[UsageLine]) -> bytes:
    return orjson.dumps({"data": lines}, default=lambda usd: orjson.Fragment(digits(usd)))


def as_csv(groups: Sequence[str], lines: Sequence[UsageLine]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow([*groups, *FIGURES])
    # All is quoted, since some spreadsheets also split a line at semicolons or tabs.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for line in lines:
        names = [_as_text(line[group]) for group in groups]
        counts = [line["calls"], line["prompt_tokens"], line["completion_tokens"]]
        writer.writerow([*names, *counts, digits(line["cost_usd"])])
    return text.getvalue()


def _as_text(name: str) -> str:
    return f"'{name}" if _NEEDS_A_MARK.match(name) else name
