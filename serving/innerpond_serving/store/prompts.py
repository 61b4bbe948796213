"""Keeps prompts apart from the event log, and each of their parts once.

Every prompt of a debate repeats the question and the turns so far. A stored call therefore holds only the
digest of each part, and the text is read only by whoever asks for prompts. A long question is in the debate's
first event already, so a part is kept as the pieces of text around it.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from innerpond.events import CallFinished, Event
from innerpond_serving.store.tables import prompt_parts

FIRST_VERSION = 2  # of the events that are stored this way
_LONG_QUESTION = 200  # characters; a shorter one may match all over the place
# Built once, since that takes longer than running it.
_INSERT_NEW: dict[str, sa.Insert] = {
    "sqlite": sqlite.insert(prompt_parts).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(prompt_parts).on_conflict_do_nothing(),
}


def parts_of(events: Iterable[Event]) -> set[str]:
    calls = [event for event in events if isinstance(event, CallFinished)]
    return {part for call in calls for message in call.input for part in message.parts}


def with_digests(call: CallFinished) -> CallFinished:
    return _map_parts(call, _digest)


def with_text(call: CallFinished, texts: Mapping[str, str]) -> CallFinished:
    return _map_parts(call, texts.__getitem__)


def rows_for(debate_id: str, parts: Iterable[str], question: str) -> list[dict[str, str]]:
    rows = []
    for part in parts:
        pieces = part.split(question) if len(question) >= _LONG_QUESTION else [part]
        rows.append({"debate_id": debate_id, "digest": _digest(part), "data": orjson.dumps(pieces).decode()})
    return rows


def save(connection: sa.Connection, rows: list[dict[str, str]]) -> None:
    if rows:  # a resumed debate has some of them already
        connection.execute(_INSERT_NEW[connection.dialect.name], rows)


def load(connection: sa.Connection, debate_id: str, question: str) -> dict[str, str]:
    """The text of each digest."""
    rows = connection.execute(prompt_parts.select().where(prompt_parts.c.debate_id == debate_id))
    return {row.digest: question.join(orjson.loads(row.data)) for row in rows}


def _map_parts(call: CallFinished, convert: Callable[[str], str]) -> CallFinished:
    messages = [replace(message, parts=tuple(map(convert, message.parts))) for message in call.input]
    return replace(call, input=tuple(messages))


def _digest(part: str) -> str:
    return hashlib.sha256(part.encode()).hexdigest()[:32]
