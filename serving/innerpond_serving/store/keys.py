"""API keys. Only a digest is stored: a key is random enough to need no salt or stretching."""

import hashlib
import secrets
import time
from dataclasses import asdict, dataclass, fields

import sqlalchemy as sa

from innerpond_serving.store.tables import keys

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
    is_local: bool = False  # forces `privacy: local`
    revoked_at: float | None = None

    @property
    def limits_spend(self) -> bool:
        return self.daily is not None or self.monthly is not None


_KEYS = sa.select(*(keys.c[field.name] for field in fields(Key)))
_BY_DIGEST = _KEYS.where(keys.c.digest == sa.bindparam("digest"), keys.c.revoked_at.is_(None))
_ANY = sa.select(keys.c.id).limit(1)


def new_id() -> str:
    return secrets.token_hex(4)


def create(connection: sa.Connection, key: Key) -> str:
    """Returns the secret, which cannot be had again."""
    secret = f"{PREFIX}{key.id}_{secrets.token_hex(24)}"
    row = asdict(key) | {"digest": _digest(secret), "created_at": time.time(), "paced_until": 0}
    connection.execute(keys.insert(), row)
    return secret


def look_up(connection: sa.Connection, secret: str) -> Key | None:
    found = connection.execute(_BY_DIGEST, {"digest": _digest(secret)}).first()
    return Key(*found) if found else None


def with_id(connection: sa.Connection, key_id: str) -> Key:
    return Key(*connection.execute(_KEYS.where(keys.c.id == key_id)).one())


def exist(connection: sa.Connection) -> bool:
    """Revoked ones count, or revoking the last key would open the server."""
    return connection.scalar(_ANY) is not None


def every(connection: sa.Connection) -> list[Key]:
    return [Key(*row) for row in connection.execute(_KEYS.order_by(keys.c.created_at))]


def revoke(connection: sa.Connection, key_id: str) -> bool:
    now = sa.func.coalesce(keys.c.revoked_at, time.time())
    return bool(connection.execute(keys.update().where(keys.c.id == key_id).values(revoked_at=now)).rowcount)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
