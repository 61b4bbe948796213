"""An upgrade fills the ledger of usage from the receipts that are stored."""

from dataclasses import replace
from decimal import Decimal

import alembic.command
import alembic.config
import sqlalchemy as sa

from innerpond.events import CallFinished, Degraded
from innerpond.model import Receipt, Usage
from innerpond_serving.config import load_config
from innerpond_serving.store import codec, tables
from innerpond_serving.store.database import Store
from innerpond_serving.store.usage_report import UsageQuery, report

COST = Decimal("0.000123456789012345678901")
RECEIPT = Receipt("t1", "critic", "large", "gpt", "large", "", "ok", Usage(100, 10), False, COST, 0, 0, 1)
CALLS = 150  # of each debate, so that they are read in several pages


def encoded(**changes):
    return codec.encode(CallFinished(replace(RECEIPT, **changes), (), "call.finished"))


def as_before_the_ledger(connection):
    tables.metadata.drop_all(connection)
    connection.exec_driver_sql("DROP TABLE alembic_version")
    settings = alembic.config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "innerpond_serving.store:migrations")
    alembic.command.upgrade(settings, "0010")

    log = [(1 + number % 2, encoded()) for number in range(CALLS)]
    log[70:70] = [
        (2, encoded()[:-30]),
        (2, '{"type":"call.finished"}'),
        (2, encoded(cost_usd=Decimal("1e999999"))),
        (2, encoded(cost_usd=Decimal("1e-999999"))),
        (2, encoded(usage=Usage(10**30))),
        (2, codec.encode(Degraded("call.finished"))),
        (99, encoded()),
    ]
    debates = sa.Table("debates", sa.MetaData(), autoload_with=connection)
    row = {"created_at": 0, "status": "completed", "title": "", "cost_usd": "0", "tokens": 0}
    for name, columns in {"a": {"panel": "pond"}, "b": {}, "c": {"upkeep_for": "a"}}.items():
        connection.execute(debates.insert(), row | columns | {"id": name, "tenant": "acme", "key_id": "k"})
        events = [
            {"debate_id": name, "seq": seq, "at": 1.8e9, "version": version, "data": data}
            for seq, (version, data) in enumerate(log)
        ]
        connection.execute(tables.events.insert(), events)


def test_both_formats_count_and_damaged_events_are_skipped(either_store, stack):
    url = load_config(stack.configure()).store
    with Store.open(url) as store:
        store.write_now(as_before_the_ledger)
    with Store.open(url) as store:
        lines = store.read_now(report, UsageQuery(("tenant", "key", "model", "day", "panel")))
    assert [tuple(line.values()) for line in lines] == [
        ("acme", "k", "gpt", "2027-01-15", panel, CALLS, 100 * CALLS, 10 * CALLS, COST * CALLS)
        for panel in ("direct", "memory", "pond")
    ]
