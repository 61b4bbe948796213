"""A key's limits. They are checked, and money is reserved, in the transaction that starts a debate."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store.database import upsert
from innerpond_serving.store.keys import Key
from innerpond_serving.store.tables import NANO, debates, keys, spend

# No debate reserves more than this share of what is free, unless it needs to.
_SHARE = 20


class MoneyHeld(RequestError):
    """The key has the money, but its running debates have reserved it."""

    def __init__(self) -> None:
        message = (
            "The rest of this key's spending limit is reserved by its running debates. Try again shortly."
        )
        super().__init__(429, "spend_reserved", message)


@dataclass(frozen=True, slots=True)
class Claim:
    """The money that a debate asks of its key."""

    least: Decimal  # for any answer at all
    wanted: Decimal  # for the debate in full
    most: Decimal  # its cap


def nano(usd: Decimal) -> int:
    return math.ceil(usd * NANO)


def has_limits(key: Key) -> bool:
    return bool(key.limits_spend or key.per_minute or key.concurrent)


def check(connection: sa.Connection, key: Key) -> None:
    """Refuses a key that could start no debate now. It takes nothing, so it can precede costly work."""
    running, _ = _running(connection, key.id)
    _check_running(key, running)
    if key.per_minute:
        paced_until = connection.scalar(sa.select(keys.c.paced_until).where(keys.c.id == key.id))
        _paced(key.per_minute, paced_until or 0)
    if key.limits_spend:
        _left(connection, key, least=1)


def reserve(connection: sa.Connection, key: Key | None, claim: Claim) -> Decimal:
    """What the debate may spend. The caller records that on its row, in the same transaction."""
    if key is None or not has_limits(key):
        return claim.most
    # The row's lock puts this key's admissions in a line, across replicas.
    paced_until = connection.scalar(
        sa.select(keys.c.paced_until).where(keys.c.id == key.id).with_for_update()
    )
    # Reservations are read before spending, so a debate that ends in between counts twice and not never.
    running, reserved = _running(connection, key.id)
    _check_running(key, running)
    if key.per_minute:
        paced_until = _paced(key.per_minute, paced_until or 0)
        connection.execute(keys.update().where(keys.c.id == key.id).values(paced_until=paced_until))
    if not key.limits_spend:
        return claim.most
    return _grant(connection, key, claim, reserved)


def _check_running(key: Key, running: int) -> None:
    if key.concurrent and running >= key.concurrent:
        raise RequestError(429, "rate_limit_exceeded", f"This key may run {key.concurrent} debates at once.")


def _grant(connection: sa.Connection, key: Key, claim: Claim, reserved: int) -> Decimal:
    wanted = nano(claim.wanted)
    # With a tenth of what it wants, what is left of a debate is not worth its name.
    left = _left(connection, key, least=max(nano(claim.least), wanted // 10))
    free = max(0, left - reserved)
    if free < wanted and reserved:
        raise MoneyHeld
    granted = min(free, max(wanted, free // _SHARE))
    return min(claim.most, Decimal(granted) / NANO)


def _left(connection: sa.Connection, key: Key, least: int) -> int:
    """Of its tighter spending limit. Raises `RequestError` if that is less than `least`."""
    today, month = _totals(connection, key.id, spend.c.amount + spend.c.unconfirmed)
    allowances = []
    if key.daily is not None:
        allowances.append((max(key.daily - today, 0), "daily"))
    if key.monthly is not None:
        allowances.append((max(key.monthly - month, 0), "monthly"))
    left, period = min(allowances)
    if left < least:
        message = f"This key has ${left / NANO:.6f} of its {period} limit left, which is too little."
        raise RequestError(429, "insufficient_quota", message)
    return left


def bill(connection: sa.Connection, key_id: str, amount: int, unconfirmed: int = 0) -> None:
    """`unconfirmed` is the most that calls with no known usage may have cost beyond their estimates."""
    day = datetime.now(UTC).date()
    row = upsert(connection, spend).values(key_id=key_id, day=day, amount=amount, unconfirmed=unconfirmed)
    added = {"amount": spend.c.amount + amount, "unconfirmed": spend.c.unconfirmed + unconfirmed}
    connection.execute(row.on_conflict_do_update(index_elements=["key_id", "day"], set_=added))


def spent(connection: sa.Connection, key_id: str) -> tuple[int, int]:
    """Today and this month, in UTC."""
    return _totals(connection, key_id, spend.c.amount)


def unconfirmed(connection: sa.Connection, key_id: str) -> tuple[int, int]:
    """What counts against its limits beyond that."""
    return _totals(connection, key_id, spend.c.unconfirmed)


def _totals(connection: sa.Connection, key_id: str, column: sa.ColumnElement[int]) -> tuple[int, int]:
    today = datetime.now(UTC).date()
    query = sa.select(spend.c.day, column.label("amount")).where(
        spend.c.key_id == key_id, spend.c.day >= today.replace(day=1)
    )
    days = {row.day: row.amount for row in connection.execute(query)}
    return days.get(today, 0), sum(days.values())


def _running(connection: sa.Connection, key_id: str) -> tuple[int, int]:
    totals = sa.select(
        sa.func.count().filter(debates.c.upkeep_for.is_(None)),
        sa.func.coalesce(sa.func.sum(debates.c.reserved), 0),
    )
    count, reserved = connection.execute(
        totals.where(debates.c.status == "running", debates.c.key_id == key_id)
    ).one()
    return count, int(reserved)


def _paced(per_minute: int, paced_until: float) -> float:
    """A token bucket that holds one minute's requests. Gives its state after one more."""
    now = time.time()
    paced_until = max(paced_until, now) + 60 / per_minute
    wait_s = paced_until - now - 60
    if wait_s > 0.001:
        message = f"This key may start {per_minute} debates a minute."
        raise RequestError(429, "rate_limit_exceeded", message, retry_after_s=wait_s)
    return paced_until
