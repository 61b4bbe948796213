"""API keys. Only a digest is stored: a key is random enough to need no salt or stretching."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import sqlalchemy as sa

from innerpond_serving.store import changes, limits
from innerpond_serving.store.limits import Limits
from innerpond_serving.store.tables import keys, old_secrets, tenants

PREFIX = "ipk_"


@dataclass(frozen=True, slots=True)
class Key:
    """An API key's tenant and limits. None is no limit, and money is in billionths of a dollar."""

    id: str
    tenant: str
    per_minute: int | None = None
    concurrent: int | None = None
    daily: int | None = None
    monthly: int | None = None
    is_local: bool = False  # its own setting: `forces_local` also minds its tenant's
    revoked_at: float | None = None
    label: str = ""
    expires_at: float | None = None
    created_at: float = field(default_factory=time.time)
    shared: Limits = field(default_factory=Limits)  # its tenant's, as they were when it was read

    @property
    def own(self) -> Limits:
        return Limits(self.per_minute, self.concurrent, self.daily, self.monthly, self.is_local)

    @property
    def limits_spend(self) -> bool:
        return self.own.on_spend or self.shared.on_spend

    @property
    def forces_local(self) -> bool:
        return self.is_local or self.shared.is_local

    @property
    def state(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at is not None:
            return "revoked"
        if self.expires_at is not None and self.expires_at <= time.time():
            return "expired"
        return "active"

    @property
    def is_usable(self) -> bool:
        """Whether it may still call the API, and pay for anything new."""
        return self.state == "active"

    def for_upkeep(self) -> Self:
        """Work on memory is held to the spending limits alone. The others are on debates."""
        shared = replace(self.shared, per_minute=None, concurrent=None)
        return replace(self, per_minute=None, concurrent=None, shared=shared)

    def settings(self) -> dict[str, Any]:
        """What an administrator can set, as the API names it."""
        return {"tenant": self.tenant, "label": self.label, "expires_at": self.expires_at, **self.own.shown()}


_COLUMNS = [field.name for field in fields(Key) if field.name != "shared"]
_KEYS = sa.select(
    *(keys.c[name] for name in _COLUMNS), *(tenants.c[name] for name in limits.COLUMNS)
).select_from(keys.outerjoin(tenants, tenants.c.name == keys.c.tenant))
_BY_DIGEST = _KEYS.where(keys.c.digest == sa.bindparam("digest"))
_BY_OLD_DIGEST = _KEYS.join(old_secrets, old_secrets.c.key_id == keys.c.id).where(
    old_secrets.c.digest == sa.bindparam("digest"), old_secrets.c.works_until > sa.bindparam("now")
)
_ANY = sa.select(keys.c.id).limit(1)


def new_id() -> str:
    return secrets.token_hex(4)


def create(connection: sa.Connection, key: Key) -> str:
    """Returns the secret, which cannot be had again."""
    secret = _new_secret(key.id)
    row = {name: getattr(key, name) for name in _COLUMNS}
    connection.execute(keys.insert(), row | {"digest": _digest(secret), "paced_until": 0})
    changes.record(connection, "key.created", key.id, key.settings())
    return secret


def look_up(connection: sa.Connection, secret: str) -> Key | None:
    """None unless the key is usable."""
    digest = _digest(secret)
    found = connection.execute(_BY_DIGEST, {"digest": digest}).first()
    if found is None:
        found = connection.execute(_BY_OLD_DIGEST, {"digest": digest, "now": time.time()}).first()
    if found is None:
        return None
    key = _key(found)
    return key if key.is_usable else None


def with_id(connection: sa.Connection, key_id: str) -> Key:
    return _key(connection.execute(_KEYS.where(keys.c.id == key_id)).one())


def exist(connection: sa.Connection) -> bool:
    """Revoked ones count, or revoking the last key would open the server."""
    return connection.scalar(_ANY) is not None


def every(connection: sa.Connection) -> list[Key]:
    return [_key(row) for row in connection.execute(_KEYS.order_by(keys.c.created_at))]


def revoke(connection: sa.Connection, key_id: str) -> bool:
    """False if there is no such key."""
    is_it = keys.c.id == key_id
    update = keys.update().where(is_it, keys.c.revoked_at.is_(None)).values(revoked_at=time.time())
    if connection.execute(update).rowcount:
        changes.record(connection, "key.revoked", key_id, {})
    return connection.scalar(_ANY.where(is_it)) is not None


def rotate(connection: sa.Connection, key_id: str, overlap_s: float) -> str:
    """Returns the new secret. No earlier one outlasts the overlap, so an overlap of 0 ends them all."""
    is_it = keys.c.id == key_id
    old_digest = connection.scalar(sa.select(keys.c.digest).where(is_it).with_for_update())
    # Not the present moment, which another node's clock may not have reached.
    works_until = time.time() + overlap_s if overlap_s else 0
    outlasts = (old_secrets.c.key_id == key_id) & (old_secrets.c.works_until > works_until)
    connection.execute(old_secrets.update().where(outlasts).values(works_until=works_until))
    connection.execute(
        old_secrets.insert(), {"digest": old_digest, "key_id": key_id, "works_until": works_until}
    )
    secret = _new_secret(key_id)
    connection.execute(keys.update().where(is_it).values(digest=_digest(secret)))
    changes.record(connection, "key.rotated", key_id, {"overlap_s": overlap_s})
    return secret


def overlap_ends_at(connection: sa.Connection, key_id: str) -> float | None:
    """When the last of its earlier secrets stops working. None if they all have."""
    latest = sa.select(sa.func.max(old_secrets.c.works_until))
    ends_at: float | None = connection.scalar(
        latest.where(old_secrets.c.key_id == key_id, old_secrets.c.works_until > time.time())
    )
    return ends_at


def _key(row: sa.Row[Any]) -> Key:
    own = dict(zip(_COLUMNS, row, strict=False))
    per_minute, concurrent, daily, monthly, is_local = row[len(_COLUMNS) :]  # null if its tenant has no row
    return Key(**own, shared=Limits(per_minute, concurrent, daily, monthly, bool(is_local)))


def _new_secret(key_id: str) -> str:
    return f"{PREFIX}{key_id}_{secrets.token_hex(24)}"


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
