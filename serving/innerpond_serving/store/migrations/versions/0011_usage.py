"""The ledger of usage, filled from the stored receipts."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from innerpond.events import CallFinished
from innerpond_serving.store import codec, exact_usd, periods
from innerpond_serving.store.usage import panel_of, storable

revision = "0011"
down_revision = "0010"

_AMOUNTS = ("calls", "prompt_tokens", "completion_tokens", "dollars", "nanos", "attos")
_MOST = 2**53  # a larger figure is damage, and could make a sum overflow
_MOST_DECIMALS = 400
# Few at a time, since an event of version 1 holds its whole prompt.
_NEXT_EVENTS = sa.text("""
    SELECT debate_id, seq, at, data, tenant, key_id, label, panel, upkeep_for, has_text
    FROM events JOIN debates ON debates.id = events.debate_id
    WHERE (debate_id, seq) > (:debate_id, :seq) AND debates.id >= :debate_id
        AND version <= 2 AND data LIKE '%call.finished%'
    ORDER BY debate_id, seq LIMIT 200
""")
# Each rollup's number, and the time that it files a call under. No call so far has a user.
_ROLLUPS = {1: f"at - at % {periods.DAY}", 2: f"at - at % {periods.DAY}", 3: "month"}
_ROLL_UP = """
    INSERT INTO usage_totals (rollup, at, end_user, month, tenant, key_id, model, panel, depth, {amounts})
    SELECT {rollup}, {at}, end_user, month, tenant, key_id, model, panel, depth, {sums}
    FROM usage_calls GROUP BY 2, end_user, month, tenant, key_id, model, panel, depth
"""


def upgrade() -> None:
    op.add_column("debates", sa.Column("end_user", sa.String(256)))
    op.add_column("debates", sa.Column("label", sa.String(64)))
    calls = op.create_table("usage_calls", *_columns(is_keyed=False))
    op.create_table(
        "usage_totals",
        sa.Column("rollup", sa.Integer, primary_key=True),
        *_columns(is_keyed=True),
        sqlite_with_rowid=False,
    )
    connection = op.get_bind()
    _enter_receipts(connection, calls)
    op.create_index("ix_usage_calls_at", "usage_calls", ["at"])
    sums = ", ".join(f"sum({name})" for name in _AMOUNTS)
    for rollup, at in _ROLLUPS.items():
        statement = _ROLL_UP.format(rollup=rollup, at=at, amounts=", ".join(_AMOUNTS), sums=sums)
        connection.execute(sa.text(statement))


def _columns(is_keyed: bool) -> list[sa.Column[Any]]:
    groups: dict[str, Any] = {
        "at": sa.BigInteger,
        "tenant": sa.String(64),
        "key_id": sa.String(16),
        "end_user": sa.String(256),
        "model": sa.String(256),
        "panel": sa.String(64),
        "depth": sa.Integer,
    }
    return [
        *(sa.Column(name, kind, nullable=False, primary_key=is_keyed) for name, kind in groups.items()),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("month", *_AMOUNTS)),
    ]


def _enter_receipts(connection: sa.Connection, calls: sa.Table) -> None:
    after = {"debate_id": "", "seq": -1}
    while events := connection.execute(_NEXT_EVENTS, after).all():
        rows = []
        for event in events:
            try:
                rows += _rows_of(event)
            except (ArithmeticError, TypeError, ValueError):
                continue  # one damaged event must not keep the store from opening
        if rows:
            connection.execute(calls.insert(), rows)
        after = {"debate_id": events[-1].debate_id, "seq": events[-1].seq}


def _rows_of(stored: Any) -> list[dict[str, Any]]:
    event = codec.decode(stored.data)
    if not isinstance(event, CallFinished):
        return []
    receipt = event.receipt
    tokens = receipt.usage
    figures = (tokens.prompt_tokens, tokens.completion_tokens, float(receipt.cost_usd))
    if any(abs(figure) > _MOST for figure in figures) or receipt.cost_usd.adjusted() < -_MOST_DECIMALS:
        return []
    at = int(float(stored.at) * periods.SECOND)
    groups = {
        "at": at,
        "month": periods.start_of_month(at),
        "tenant": stored.tenant,
        "key_id": stored.key_id or "",
        "end_user": "",
        "model": storable(receipt.model),
        "panel": panel_of(stored),
    }
    counts = {
        "calls": 1,
        "prompt_tokens": tokens.prompt_tokens,
        "completion_tokens": tokens.completion_tokens,
    }
    first, *deeper = exact_usd.split(receipt.cost_usd)
    rows = [groups | counts | first._asdict()]
    return rows + [groups | dict.fromkeys(counts, 0) | part._asdict() for part in deeper]
