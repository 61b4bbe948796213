"""Tells replicas that the configuration is to be read again, and hears how that went."""

import time
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import TypeAdapter

from innerpond_serving.store import changes
from innerpond_serving.store.tables import reloads, replicas


@dataclass(frozen=True, slots=True)
class Reload:
    """An order to run on the files that have this digest."""

    id: int
    at: float
    digest: str


@dataclass(frozen=True, slots=True)
class ReloadStatus:
    """How a reload went on one replica."""

    reload_id: int = 0
    fault: str = ""  # why it still runs on its earlier configuration
    needs_restart: tuple[str, ...] = ()


_STATUS = TypeAdapter(ReloadStatus)
_LATEST = reloads.select().order_by(reloads.c.id.desc()).limit(1)
_REPORTED = sa.select(replicas.c.following).where(replicas.c.id == sa.bindparam("replica"))


def order(connection: sa.Connection, digest: str) -> Reload:
    row = connection.execute(
        reloads.insert().returning(*reloads.c), {"at": time.time(), "digest": digest}
    ).one()
    changes.record(connection, "config.reloaded", "", {"digest": digest[:12]})
    return Reload(*row)


def news(connection: sa.Connection, replica: str) -> tuple[Reload | None, ReloadStatus | None]:
    """The latest reload, and the status that this replica last reported."""
    latest = connection.execute(_LATEST).first()
    reported = connection.scalar(_REPORTED, {"replica": replica})
    reload = Reload(*latest) if latest else None
    status = _STATUS.validate_json(reported) if reported else None
    return reload, status


def report(connection: sa.Connection, replica: str, status: ReloadStatus) -> None:
    own = replicas.update().where(replicas.c.id == replica)
    connection.execute(own.values(following=_STATUS.dump_json(status).decode()))


def followers(connection: sa.Connection) -> dict[str, ReloadStatus]:
    """The status of each live replica of a server, by its id."""
    alive = sa.select(replicas.c.id, replicas.c.following).where(
        replicas.c.expires_at > time.time(), replicas.c.following.is_not(None)
    )
    rows = connection.execute(alive.order_by(replicas.c.id))
    return {row.id: _STATUS.validate_json(row.following) for row in rows}
