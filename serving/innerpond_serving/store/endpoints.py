"""What replicas share about endpoints: drains, reports, and shares of rate limits.

Nothing here deletes a row, since SQLite would then rewrite its whole file.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from innerpond_router.state.rate_shares import ReplicaShare, next_share
from innerpond_router.state.registry import EVERY_COPY, Drain
from innerpond_serving.store import changes, locks
from innerpond_serving.store.database import upsert
from innerpond_serving.store.tables import drains, replicas

STAKE_S = 5.0  # after which a replica that has gone silent loses its shares

Report = dict[str, dict[str, Any]]  # one replica's facts, for each `report_key`


def report_key(name: str, address: str) -> str:
    return f"{name} {address}"


def drained(connection: sa.Connection) -> frozenset[Drain]:
    rows = connection.execute(sa.select(drains.c.endpoint, drains.c.address).where(drains.c.is_drained))
    return frozenset((name, address) for name, address in rows)


def set_enabled(
    connection: sa.Connection, label: str, target: Drain, addresses: Sequence[str], is_enabled: bool
) -> None:
    """Drains or restores one copy of an endpoint, or all. `addresses` are those of all its copies."""
    name, address = target
    if not is_enabled:
        _mark(connection, name, address, is_drained=True)
    elif address == EVERY_COPY:
        connection.execute(drains.update().where(drains.c.endpoint == name).values(is_drained=False))
    else:
        if (name, EVERY_COPY) in drained(connection):  # the other copies stay out
            for other in addresses:
                _mark(connection, name, other, is_drained=True)
            _mark(connection, name, EVERY_COPY, is_drained=False)
        _mark(connection, name, address, is_drained=False)
    action = "endpoint.restored" if is_enabled else "endpoint.drained"
    changes.record(connection, action, label, {"address": address} if address else {})


def _mark(connection: sa.Connection, name: str, address: str, is_drained: bool) -> None:
    insert = upsert(connection, drains).values(endpoint=name, address=address, is_drained=is_drained)
    keys = ["endpoint", "address"]
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_={"is_drained": is_drained}))


def publish(connection: sa.Connection, replica: str, report: Report) -> bool:
    """Stores the replica's report. False if it has no lease, and so no row to put that in."""
    update = replicas.update().where(replicas.c.id == replica)
    return bool(connection.execute(update.values(endpoint_report=orjson.dumps(report).decode())).rowcount)


def reports(connection: sa.Connection, but: str = "") -> list[Report]:
    """The reports of the live servers, leaving out the replica `but`."""
    query = sa.select(replicas.c.endpoint_report).where(
        replicas.c.expires_at > time.time(), replicas.c.endpoint_report.is_not(None), replicas.c.id != but
    )
    return [orjson.loads(report) for report in connection.scalars(query)]


def take_shares(
    connection: sa.Connection, replica: str, demands: Mapping[str, float]
) -> dict[str, tuple[float, int]]:
    """For each rate limit, this replica's share of it from now on, and how many replicas share it."""
    locks.hold(connection, locks.RATE_SHARES)  # or two replicas could both take what is free
    now = time.time()
    query = sa.select(replicas.c.rate_stakes).where(
        replicas.c.staked_at > now - STAKE_S, replicas.c.id != replica
    )
    others = [orjson.loads(stakes) for stakes in connection.scalars(query)]
    own = {}
    granted = {}
    for name, demand in demands.items():
        rivals = [ReplicaShare(*stakes[name]) for stakes in others if name in stakes]
        share = next_share(demand, rivals)
        own[name] = (demand, share)
        granted[name] = (share, len(rivals) + 1)
    update = replicas.update().where(replicas.c.id == replica)
    if not connection.execute(update.values(rate_stakes=orjson.dumps(own).decode(), staked_at=now)).rowcount:
        return {}  # with no lease, nobody would know of its shares
    return granted
