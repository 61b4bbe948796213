"""Times reports over a month of a million made-up calls, from the question to the JSON.

SQLite's ledger is written by the product's code. PostgreSQL's is a bulk copy of it, to save minutes, so it
has none of the dead rows that a live one has until it is vacuumed.
"""

import random
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from innerpond_serving.api.usage_request import parse_usage_query
from innerpond_serving.store import tables, usage
from innerpond_serving.store.database import Store
from innerpond_serving.store.usage_report import report
from innerpond_serving.views.usage import as_json

CALLS = 1_000_000
DAYS = 30
TENANTS = 20
KEYS = 4  # of each tenant
USERS = 250  # of each tenant
_BEGAN = datetime(2026, 11, 1, tzinfo=UTC).timestamp()
_PANELS = ("pond", "decide", "review", "council", "brainstorm")
_USD_A_TOKEN = {f"model-{n}": Decimal(usd) / 10**6 for n, usd in enumerate(("0", "0.15", "0.4", "1.25", "3"))}
_RANGES = {
    "the month": ("2026-11-01", "2026-12-01"),
    "odd bounds": ("2026-11-01T00:00:01", "2026-11-30T23:59:59"),  # the worst case: two days of single calls
}
_GROUPINGS = ("", "tenant,model", "tenant,key,model,panel", "tenant,day", "tenant,user", "user,model")
_REPEATS = 3


def measure(urls: dict[str, str]) -> bool:
    with ExitStack() as exits:
        stores = {kind: exits.enter_context(Store.open(url)) for kind, url in urls.items()}
        rng = random.Random(0)
        total_usd = Decimal(0)
        for day in range(DAYS):
            entries = list(_day_of_calls(day, rng))
            total_usd += sum(entry.cost_usd for entry in entries)
            stores["SQLite"].write_now(usage.add, entries)
        if "PostgreSQL" in stores:
            stores["PostgreSQL"].write_now(_copy_from, stores["SQLite"])

        is_exact = True
        for kind, store in stores.items():
            (total,) = store.read_now(report, parse_usage_query(*_RANGES["the month"], [], None))
            is_exact &= (total["calls"], total["cost_usd"]) == (CALLS, total_usd)
            print(f"\n{kind}: {total['calls']:,} calls. Median and worst of {_REPEATS} reports")
            for name, bounds in _RANGES.items():
                for groups in _GROUPINGS:
                    print(f"{name:10}  {groups or '(total)':24}  {_time_report(store, bounds, groups)}")
            print(f"Entering one call by itself takes {store.write_now(_time_entry, entries[:300]):.2f} ms")
    return is_exact


def _day_of_calls(day: int, rng: random.Random) -> Iterator[usage.CallUsage]:
    """Half of the requests are one call, and the rest are debates of 8 to 20 calls on three models."""
    wanted = CALLS * (day + 1) // DAYS - CALLS * day // DAYS
    made = 0
    while made < wanted:
        tenant = rng.randrange(TENANTS)
        user = rng.randrange(USERS)
        is_direct = rng.random() < 0.5
        panel = "direct" if is_direct else rng.choice(_PANELS)
        models = rng.sample(list(_USD_A_TOKEN), 3)
        calls = 1 if is_direct else rng.randint(8, 20)
        for _ in range(min(calls, wanted - made)):
            model = rng.choice(models)
            prompt_tokens = rng.randrange(200, 6000)
            completion_tokens = rng.randrange(20, 600)
            yield usage.CallUsage(
                at=_BEGAN + (day + made / wanted) * 86_400,
                tenant=f"team-{tenant:02}",
                key_id=f"{tenant:04}{user % KEYS:04}",
                model=model,
                panel=panel,
                user=f"user-{user}@team-{tenant:02}.example",
                prompt_tokens=prompt_tokens,
                completion_tokens=completion_tokens,
                cost_usd=_USD_A_TOKEN[model] * (prompt_tokens + 4 * completion_tokens),
            )
            made += 1


def _copy_from(connection: sa.Connection, source: Store) -> None:
    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    driver: Any = connection.connection.driver_connection
    with source.engine.connect() as reading:
        for table in (tables.usage_calls, tables.usage_totals):
            with driver.cursor().copy(f"COPY {table.name} FROM STDIN") as copy:
                for row in reading.execute(table.select().order_by(table.c.at)):
                    copy.write_row(row)
            connection.exec_driver_sql(f"ANALYZE {table.name}")


def _time_report(store: Store, bounds: tuple[str, str], groups: str) -> str:
    seconds = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        lines = store.read_now(report, parse_usage_query(*bounds, [groups], None))
        as_json(lines)
        seconds.append(time.perf_counter() - began)
    return f"{len(lines):6,} rows  {statistics.median(seconds):.3f} s  {max(seconds):.3f} s"


def _time_entry(connection: sa.Connection, entries: list[usage.CallUsage]) -> float:
    """The median, in milliseconds. A call's transaction is committed anyway, so that is left out."""
    seconds = []
    for entry in entries:
        later = replace(entry, at=entry.at + 86_000)
        began = time.perf_counter()
        usage.add(connection, [later])
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)
