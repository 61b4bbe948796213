"""Administers keys. Each query gives the API's reply, which the commands also print from."""

from typing import Any

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store import changes, keys, quota, tables
from innerpond_serving.store.keys import Key
from innerpond_serving.store.settings import KeySettings, NewKey, Rotation


def create(connection: sa.Connection, new: NewKey) -> dict[str, Any]:
    key = Key(keys.new_id(), new.tenant, **new.columns())
    secret = keys.create(connection, key)
    return _shown(connection, key) | {"key": secret}


def listed(connection: sa.Connection, tenant: str | None = None) -> dict[str, Any]:
    found = [key for key in keys.every(connection) if tenant in (None, key.tenant)]
    return {"object": "list", "data": [_shown(connection, key) for key in found]}


def edit(connection: sa.Connection, key_id: str, given: KeySettings) -> dict[str, Any]:
    before = _locked(connection, key_id)
    if "tenant" in given.model_fields_set and given.tenant != before.tenant:
        message = "A key cannot move to another tenant, since its spending would go with it. Make a new one."
        raise RequestError(400, "invalid_value", message, "tenant")
    columns = given.columns()
    if columns.get("per_minute", before.per_minute) != before.per_minute:
        columns["paced_until"] = 0  # what it owed at the old rate says nothing of the new one
    if columns:
        connection.execute(tables.keys.update().where(tables.keys.c.id == key_id).values(columns))
    after = keys.with_id(connection, key_id)
    changed = changes.between(before.settings(), after.settings())
    if changed:
        changes.record(connection, "key.edited", key_id, changed)
    return _shown(connection, after)


def rotate(connection: sa.Connection, key_id: str, rotation: Rotation) -> dict[str, Any]:
    key = _locked(connection, key_id)
    if not key.is_usable:
        raise RequestError(409, "key_not_usable", f"That key is {key.state}, so a new secret would not work.")
    secret = keys.rotate(connection, key_id, rotation.overlap_s)
    return _shown(connection, key) | {"key": secret}


def revoke(connection: sa.Connection, key_id: str) -> dict[str, Any]:
    _locked(connection, key_id)
    keys.revoke(connection, key_id)
    return _shown(connection, keys.with_id(connection, key_id))


def check_id(key_id: str) -> None:
    if not (key_id.isascii() and key_id.isalnum()):
        raise _not_found()


def _locked(connection: sa.Connection, key_id: str) -> Key:
    check_id(key_id)
    column = tables.keys.c.id
    if connection.scalar(sa.select(column).where(column == key_id).with_for_update()) is None:
        raise _not_found()
    return keys.with_id(connection, key_id)


def _not_found() -> RequestError:
    """It does not repeat the id, in case that was a secret."""
    return RequestError(404, "key_not_found", "There is no such key. See `innerpond keys list`.")


def _shown(connection: sa.Connection, key: Key) -> dict[str, Any]:
    return {
        "id": key.id,
        "object": "key",
        "state": key.state,
        **key.settings(),
        "created_at": int(key.created_at),
        "revoked_at": key.revoked_at,
        "overlap_ends_at": keys.overlap_ends_at(connection, key.id) if key.is_usable else None,
        **quota.spending_of_key(connection, key.id),
    }
