"""Adds up the ledger of usage. Whole months and days come from its totals, and the rest from its calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store import exact_usd, periods, usage
from innerpond_serving.store.tables import usage_calls, usage_totals

GROUPS = ("tenant", "key", "model", "panel", "user", "day", "month")
FIGURES = ("calls", "prompt_tokens", "completion_tokens", "cost_usd")
MOST_ROWS = 50_000
_COLUMN_OF = {"key": "key_id", "user": "end_user"}
_DATE_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m"}
UsageLine = dict[str, Any]  # its groups, and then its figures


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """Which calls to add up, and by what. Times are in Unix microseconds, and `until` is left out."""

    groups: tuple[str, ...] = ()
    since: int = 0
    until: int = periods.END
    tenant: str | None = None  # None for all


def report(connection: sa.Connection, usage_query: UsageQuery) -> list[UsageLine]:
    """In the order of the groups' values. With no groups there is always one line."""
    rows: Sequence[Sequence[Any]] = connection.execute(_query(usage_query)).all()
    if len(rows) > MOST_ROWS:
        message = f"This report has over {MOST_ROWS} rows. Ask for a shorter time, or for fewer groups."
        raise RequestError(400, "too_many_rows", message, "group_by")

    lines: dict[tuple[Any, ...], UsageLine] = {}
    if not usage_query.groups:
        lines[()] = _empty_line((), ())
    for *values, depth, calls, prompt_tokens, completion_tokens, dollars, nanos, attos in rows:
        key = tuple(values)
        if key not in lines:
            lines[key] = _empty_line(usage_query.groups, key)
        line = lines[key]
        line["calls"] += calls
        line["prompt_tokens"] += prompt_tokens
        line["completion_tokens"] += completion_tokens
        cost_usd = exact_usd.value(depth, dollars, nanos, attos)
        line["cost_usd"] = exact_usd.EXACT.add(line["cost_usd"], cost_usd)
    return [lines[key] for key in sorted(lines)]


def _empty_line(groups: Sequence[str], values: Sequence[Any]) -> UsageLine:
    line = {}
    for group, value in zip(groups, values, strict=True):
        line[group] = _date(value, group) if group in _DATE_FORMATS else value
    return line | {"calls": 0, "prompt_tokens": 0, "completion_tokens": 0, "cost_usd": Decimal(0)}


@lru_cache(maxsize=1024)
def _date(moment: int, group: str) -> str:
    return periods.time_of(moment).strftime(_DATE_FORMATS[group])


def _query(usage_query: UsageQuery) -> sa.Select[Any]:
    """One statement, so that it sees one state of the ledger."""
    stretches = _stretches(usage_query.since, usage_query.until, _rollups_for(usage_query.groups))
    rows = sa.union_all(*(_rows_in(usage_query, *stretch) for stretch in stretches)).subquery()
    groups = [rows.c[name] for name in (*usage_query.groups, "depth")]
    sums = [sa.cast(sa.func.sum(rows.c[name]), sa.BigInteger) for name in usage.AMOUNTS]
    return sa.select(*groups, *sums).group_by(*groups).limit(MOST_ROWS + 1)


def _rollups_for(groups: Sequence[str]) -> list[usage.Rollup]:
    """Those that can tell the groups apart, the coarsest first."""
    if "user" not in groups:
        return [usage.DAILY]
    if "day" in groups:
        return [usage.DAILY_BY_USER]
    return [usage.MONTHLY_BY_USER, usage.DAILY_BY_USER]


def _stretches(
    since: int, until: int, rollups: Sequence[usage.Rollup]
) -> Iterator[tuple[int, int, usage.Rollup | None]]:
    """Cuts a range into stretches, each with the coarsest rollup that fits it, or else with None."""
    if not rollups:
        yield since, until, None
        return
    rollup, *finer = rollups
    first, end = rollup.period.whole_ones(since, until)
    if first >= end:
        yield from _stretches(since, until, finer)
        return
    yield first, end, rollup
    if since < first:
        yield from _stretches(since, first, finer)
    if end < until:
        yield from _stretches(end, until, finer)


def _rows_in(usage_query: UsageQuery, since: int, until: int, rollup: usage.Rollup | None) -> sa.Select[Any]:
    table = usage_totals if rollup else usage_calls
    groups = [_column(table, group).label(group) for group in usage_query.groups]
    rows = sa.select(*groups, table.c.depth, *(table.c[name] for name in usage.AMOUNTS))
    rows = rows.where(table.c.at >= since, table.c.at < until)
    if rollup:
        rows = rows.where(table.c.rollup == rollup.id)
    if usage_query.tenant is not None:
        rows = rows.where(table.c.tenant == usage_query.tenant)
    return rows


def _column(table: sa.Table, group: str) -> sa.ColumnElement[Any]:
    if group == "day":
        return table.c.at - table.c.at % periods.DAY
    return table.c[_COLUMN_OF.get(group, group)]
