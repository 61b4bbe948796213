"""Reads a debate's stored events, in any format that a release has written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from innerpond.events import CallFinished, DebateStarted, Event
from innerpond_serving.errors import RequestError
from innerpond_serving.store import codec, prompts, tables


class TimedEvent(NamedTuple):
    """An event, and when it happened."""

    at: float
    event: Event


class UnreadableDebate(RequestError):
    """One debate's log is damaged or too new. It says nothing about the store or any other debate."""

    def __init__(self, debate_id: str) -> None:
        message = f"Debate {debate_id} cannot be read: a newer InnerPond wrote it, or its record is damaged."
        super().__init__(409, "unreadable_debate", message)


def read(connection: sa.Connection, debate_id: str, first: int = 0) -> list[TimedEvent]:
    """From the event numbered `first`, without prompts. One of an unknown kind is `UNKNOWN_EVENT`."""
    log = []
    for _, at, event in _decoded(connection, debate_id, first):
        if isinstance(event, CallFinished):
            event = replace(event, input=())
        log.append(TimedEvent(at, event))
    return log


def read_with_prompts(connection: sa.Connection, debate_id: str) -> list[Event]:
    log: list[Event] = []
    texts: dict[str, str] = {}
    try:
        for version, _, event in _decoded(connection, debate_id, first=0):
            if isinstance(event, DebateStarted):
                # Read after the events were, so that a running debate's newest call finds its parts.
                texts = prompts.load(connection, debate_id, event.request.question)
            elif isinstance(event, CallFinished) and version >= prompts.FIRST_VERSION:
                event = prompts.with_text(event, texts)
            log.append(event)
    except (KeyError, TypeError, ValueError):
        raise UnreadableDebate(debate_id) from None
    return log


def _decoded(connection: sa.Connection, debate_id: str, first: int) -> Iterator[tuple[int, float, Event]]:
    """Each event, after its format's version and its time."""
    columns = tables.events.c
    query = sa.select(columns.seq, columns.version, columns.at, columns.data).order_by(columns.seq)
    rows = connection.execute(query.where(columns.debate_id == debate_id, columns.seq >= first)).all()
    for number, row in enumerate(rows, first):
        if row.seq != number or row.version > codec.VERSION:
            raise UnreadableDebate(debate_id)
        try:
            event = codec.decode(row.data)
        except ValueError:
            raise UnreadableDebate(debate_id) from None
        if number == 0 and not isinstance(event, DebateStarted):
            raise UnreadableDebate(debate_id)
        yield row.version, row.at, event
