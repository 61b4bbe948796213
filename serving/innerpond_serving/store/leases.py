"""Which replicas are alive, and which debates have lost theirs."""

import time

import sqlalchemy as sa

from innerpond_serving.store.debates import ROWS, Row
from innerpond_serving.store.tables import debates, replicas

_MOST_ORPHANS = 500  # at a time
_KEPT_S = 3600  # for which an expired lease's row stays


def renew(connection: sa.Connection, replica: str, seconds: float) -> None:
    """Extends the replica's lease, or takes a new one."""
    lease = {"expires_at": time.time() + seconds}
    if not connection.execute(replicas.update().where(replicas.c.id == replica), lease).rowcount:
        connection.execute(replicas.delete().where(replicas.c.expires_at < time.time() - _KEPT_S))
        connection.execute(replicas.insert(), {"id": replica, **lease})


def release(connection: sa.Connection, replica: str) -> None:
    connection.execute(replicas.delete().where(replicas.c.id == replica))


def orphans(connection: sa.Connection, replica: str, active: frozenset[str]) -> list[Row]:
    """Running debates whose replica is dead, or is this one and has let go of them."""
    others = sa.select(replicas.c.id).where(replicas.c.expires_at > time.time(), replicas.c.id != replica)
    unowned = debates.c.replica.is_(None) | debates.c.replica.not_in(others)
    ids = connection.scalars(sa.select(debates.c.id).where(debates.c.status == "running", unowned))
    lost = [debate_id for debate_id in ids if debate_id not in active][:_MOST_ORPHANS]
    if not lost:
        return []
    query = ROWS.where(debates.c.id.in_(lost), debates.c.status == "running", unowned)
    return [Row(*row) for row in connection.execute(query.order_by(debates.c.created_at))]


def ask_to_cancel(connection: sa.Connection, debate_id: str) -> None:
    running = debates.update().where(debates.c.id == debate_id, debates.c.status == "running")
    connection.execute(running.values(must_cancel=True))


def to_cancel(connection: sa.Connection, replica: str) -> list[str]:
    """The replica's debates that someone has asked to cancel."""
    query = sa.select(debates.c.id).where(debates.c.replica == replica, debates.c.must_cancel)
    return list(connection.scalars(query))
