"""Adds, finds and deletes the files of the Files API."""

import re
import secrets
import time
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from innerpond_serving.errors import RequestError
from innerpond_serving.store import file_texts
from innerpond_serving.store.file_texts import IndexedText
from innerpond_serving.store.tables import UNDER_WAY, debates, queued_uploads, uploads

ID_PATTERN = "file-[0-9a-f]{32}"
_DELETED_AT_ONCE = 20
column = uploads.c


@dataclass(frozen=True, slots=True, kw_only=True)
class Upload:
    """A file that a tenant has uploaded. Its text is stored apart."""

    id: str
    tenant: str
    text_id: str
    name: str
    purpose: str
    size: int  # in bytes, as it was sent
    details: str  # what could not be read
    is_local: bool  # it came from a key whose text must stay local
    created_at: float
    expires_at: float | None


def new_id() -> str:
    """Ids sort by age, so a listing can go on from a file that has since been deleted."""
    return f"file-{time.time_ns():016x}{secrets.token_hex(8)}"


def is_id(name: str) -> bool:
    return bool(re.fullmatch(ID_PATTERN, name))


def not_found(file_id: str) -> RequestError:
    return RequestError(404, "file_not_found", f"There is no file `{file_id[:64]}`.")


def add(connection: sa.Connection, upload: Upload, text: IndexedText) -> None:
    file_texts.keep(connection, text)
    connection.execute(uploads.insert(), asdict(upload))


def look_up(connection: sa.Connection, file_id: str, tenant: str | None) -> Upload | None:
    """Another tenant's file looks like one that does not exist. With no `tenant`, all are visible."""
    if not is_id(file_id):
        return None
    found = connection.execute(_visible_to(tenant).where(column.id == file_id)).mappings().first()
    return Upload(**found) if found else None


def find(connection: sa.Connection, file_id: str, tenant: str | None) -> Upload:
    upload = look_up(connection, file_id, tenant)
    if upload is None:
        raise not_found(file_id)
    return upload


def listed(
    connection: sa.Connection, tenant: str | None, limit: int, after: str, purpose: str, newest_first: bool
) -> list[Upload]:
    """From just after the file `after`."""
    query = _visible_to(tenant).order_by(column.id.desc() if newest_first else column.id).limit(limit)
    if purpose:
        query = query.where(column.purpose == purpose)
    if after:
        query = query.where(column.id < after if newest_first else column.id > after)
    return [Upload(**row) for row in connection.execute(query).mappings()]


def delete(connection: sa.Connection, file_id: str, tenant: str | None) -> None:
    upload = find(connection, file_id, tenant)
    connection.execute(uploads.delete().where(column.id == file_id))
    file_texts.delete_unused(connection, [upload.text_id])


def expire(connection: sa.Connection, before: float) -> bool:
    """Deletes some that have expired, or were uploaded before this time. True if there may be more."""
    is_awaited = sa.exists().where(
        queued_uploads.c.upload_id == column.id,
        queued_uploads.c.debate_id == debates.c.id,
        debates.c.status.in_(UNDER_WAY),
    )
    is_old = (column.expires_at <= time.time()) | ((column.created_at < before) & ~is_awaited)
    old = connection.execute(sa.select(column.id, column.text_id).where(is_old).limit(_DELETED_AT_ONCE)).all()
    if old:
        connection.execute(uploads.delete().where(column.id.in_([row.id for row in old])))
        file_texts.delete_unused(connection, {row.text_id for row in old})
    return len(old) == _DELETED_AT_ONCE


def _visible_to(tenant: str | None) -> sa.Select[Any]:
    query = uploads.select().where(column.expires_at.is_(None) | (column.expires_at > time.time()))
    if tenant is None:
        return query
    return query.where(column.tenant == tenant)
