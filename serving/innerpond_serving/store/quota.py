"""A key's limits, and its tenant's. They are checked in the transaction that reserves a debate's money."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store.database import upsert
from innerpond_serving.store.keys import Key
from innerpond_serving.store.limits import Limits
from innerpond_serving.store.tables import NANO, debates, keys, spend, tenants

# No debate reserves more than this share of what is free, unless it needs to.
_SHARE = 20
KeyIds = Sequence[str] | sa.Select[Any]


class MoneyHeld(RequestError):
    """The key or its tenant has the money, but running debates have reserved it."""

    def __init__(self) -> None:
        message = (
            "The rest of this key's or its tenant's spending limit is reserved by running debates. "
            "Try again shortly."
        )
        super().__init__(429, "spend_reserved", message)


@dataclass(frozen=True, slots=True)
class Claim:
    """The money that a debate asks of its key."""

    least: Decimal  # for any answer at all
    wanted: Decimal  # for the debate in full
    most: Decimal  # its cap


@dataclass(frozen=True, slots=True)
class _Account:
    """A key or a tenant, as something that has limits."""

    noun: str
    limits: Limits
    table: sa.Table
    row: sa.ColumnElement[bool]
    key_ids: KeyIds  # whose debates and spending count against it


def nano(usd: Decimal) -> int:
    return math.ceil(usd * NANO)


def has_limits(key: Key) -> bool:
    return key.own.can_refuse or key.shared.can_refuse


def check(connection: sa.Connection, key: Key) -> None:
    """Refuses a key that could start no debate now. It takes nothing, so it can precede costly work."""
    for account in _accounts(key):
        running, _ = _running(connection, account)
        _check_running(account, running)
        if account.limits.per_minute:
            _paced(account, connection.scalar(_pace_of(account)) or 0)
        if account.limits.on_spend:
            _left(connection, account, least=1)


def reserve(connection: sa.Connection, key: Key | None, claim: Claim) -> Decimal:
    """What the debate may spend. The caller records that on its row, in the same transaction."""
    if key is None:
        return claim.most
    if not key.is_usable:  # it may have expired while its request waited
        raise RequestError(401, "invalid_api_key", f"This key is {key.state}.")
    # Reservations are read before spending, so a debate that ends in between counts twice and not never.
    reservations = [(account, _admit(connection, account)) for account in _accounts(key)]
    if not key.limits_spend:
        return claim.most
    return _grant(connection, claim, reservations)


def would_grant(connection: sa.Connection, key: Key, claim: Claim) -> Decimal:
    """What `reserve` would give once the running debates had given their money back. It takes nothing."""
    return _grant(connection, claim, [(account, 0) for account in _accounts(key)])


def _accounts(key: Key) -> list[_Account]:
    """Those with limits. The tenant's row is always locked before the key's, so replicas cannot deadlock."""
    accounts = []
    if key.shared.can_refuse:
        accounts.append(
            _Account("tenant", key.shared, tenants, tenants.c.name == key.tenant, _keys_of(key.tenant))
        )
    if key.own.can_refuse:
        accounts.append(_Account("key", key.own, keys, keys.c.id == key.id, [key.id]))
    return accounts


def _keys_of(tenant: str) -> KeyIds:
    """Revoked and expired ones too, or replacing a key would give its tenant money back."""
    return sa.select(keys.c.id).where(keys.c.tenant == tenant)


def _admit(connection: sa.Connection, account: _Account) -> int:
    """Counts one more debate against its rate. Returns the money that its running debates hold."""
    # The row's lock puts this account's admissions in a line, across replicas.
    paced_until = connection.scalar(_pace_of(account).with_for_update(key_share=True))
    running, reserved = _running(connection, account)
    _check_running(account, running)
    if account.limits.per_minute:
        paced_until = _paced(account, paced_until or 0)
        connection.execute(account.table.update().where(account.row).values(paced_until=paced_until))
    return reserved


def _check_running(account: _Account, running: int) -> None:
    most = account.limits.concurrent
    if most and running >= most:
        raise RequestError(
            429, "rate_limit_exceeded", f"This {account.noun} may run {_debates(most)} at once."
        )


def _grant(connection: sa.Connection, claim: Claim, reservations: Sequence[tuple[_Account, int]]) -> Decimal:
    wanted = nano(claim.wanted)
    # With a tenth of what it wants, what is left of a debate is not worth its name.
    least = max(nano(claim.least), wanted // 10)
    balances = [
        (_left(connection, account, least), reserved)
        for account, reserved in reservations
        if account.limits.on_spend
    ]
    free = max(0, min(left - reserved for left, reserved in balances))
    free_after_waiting = min(left for left, _ in balances)
    if free < min(wanted, free_after_waiting):
        raise MoneyHeld
    granted = min(free, max(wanted, free // _SHARE))
    return min(claim.most, Decimal(granted) / NANO)


def _left(connection: sa.Connection, account: _Account, least: int) -> int:
    """Of its tighter spending limit. Raises `RequestError` if that is less than `least`."""
    today, month = _totals(connection, account.key_ids, spend.c.amount + spend.c.unconfirmed)
    limits = account.limits
    allowances = []
    if limits.daily is not None:
        allowances.append((max(limits.daily - today, 0), "daily"))
    if limits.monthly is not None:
        allowances.append((max(limits.monthly - month, 0), "monthly"))
    left, period = min(allowances)
    if left < least:
        message = (
            f"This {account.noun} has ${left / NANO:.6f} of its {period} limit left, which is too little."
        )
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
    return _totals(connection, [key_id], spend.c.amount)


def unconfirmed(connection: sa.Connection, key_id: str) -> tuple[int, int]:
    """What counts against its limits beyond that."""
    return _totals(connection, [key_id], spend.c.unconfirmed)


def spending_of_key(connection: sa.Connection, key_id: str) -> dict[str, float]:
    return _spending(connection, [key_id])


def spending_of_tenant(connection: sa.Connection, tenant: str) -> dict[str, float]:
    return _spending(connection, _keys_of(tenant))


def standing(connection: sa.Connection, key: Key) -> dict[str, Any]:
    """What a key's holder may know of its limits and its tenant's: how much is used, and when they reset."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (today.replace(day=1) + timedelta(days=31)).replace(day=1)
    return {
        "key": key.settings() | _use_of(connection, [key.id]),
        "tenant": key.shared.shown() | _use_of(connection, _keys_of(key.tenant)),
        "daily_resets_at": (today + timedelta(days=1)).timestamp(),
        "monthly_resets_at": next_month.timestamp(),
    }


def _use_of(connection: sa.Connection, key_ids: KeyIds) -> dict[str, float]:
    """As the limits count it."""
    today, month = _totals(connection, key_ids, spend.c.amount + spend.c.unconfirmed)
    return {"used_today_usd": today / NANO, "used_month_usd": month / NANO}


def _spending(connection: sa.Connection, key_ids: KeyIds) -> dict[str, float]:
    """As the API shows it."""
    today, month = _totals(connection, key_ids, spend.c.amount)
    _, unsure = _totals(connection, key_ids, spend.c.unconfirmed)
    return {
        "spent_today_usd": today / NANO,
        "spent_month_usd": month / NANO,
        "unconfirmed_month_usd": unsure / NANO,
    }


def _totals(connection: sa.Connection, key_ids: KeyIds, column: sa.ColumnElement[int]) -> tuple[int, int]:
    today = datetime.now(UTC).date()
    query = sa.select(spend.c.day, sa.func.sum(column)).where(
        spend.c.key_id.in_(key_ids), spend.c.day >= today.replace(day=1)
    )
    days = {day: int(amount) for day, amount in connection.execute(query.group_by(spend.c.day))}
    return days.get(today, 0), sum(days.values())


def _running(connection: sa.Connection, account: _Account) -> tuple[int, int]:
    totals = sa.select(
        sa.func.count().filter(debates.c.upkeep_for.is_(None)),
        sa.func.coalesce(sa.func.sum(debates.c.reserved), 0),
    )
    count, reserved = connection.execute(
        totals.where(debates.c.status == "running", debates.c.key_id.in_(account.key_ids))
    ).one()
    return count, int(reserved)


def _pace_of(account: _Account) -> sa.Select[Any]:
    return sa.select(account.table.c.paced_until).where(account.row)


def _paced(account: _Account, paced_until: float) -> float:
    """A token bucket that holds one minute's requests. Gives its state after one more."""
    per_minute = account.limits.per_minute
    assert per_minute
    now = time.time()
    paced_until = max(paced_until, now) + 60 / per_minute
    wait_s = paced_until - now - 60
    if wait_s > 0.001:
        message = f"This {account.noun} may start {_debates(per_minute)} a minute."
        raise RequestError(429, "rate_limit_exceeded", message, retry_after_s=wait_s)
    return paced_until


def _debates(count: int) -> str:
    return "1 debate" if count == 1 else f"{count} debates"
