"""Reuses the answer, or else the brief, of a recent debate of the same tenant.

The stored debates are the cache, so every replica shares it, and deleting a debate takes it out.
"""

import time
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.config import Config
from innerpond_serving.request import RunRequest, digest
from innerpond_serving.store import debates, tables

_COPIED = events.ModeChosen | events.TurnStarted | events.TurnFinished | events.TurnLost | events.RoundJudged
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Found:
    opening: list[events.Event] = field(default_factory=list)  # to begin the new debate with
    keys: dict[str, str] = field(
        default_factory=dict
    )  # for its row; a copy has none, or it would never expire


def look_up(
    connection: sa.Connection, config: Config, run_request: RunRequest, start: events.DebateStarted
) -> Found:
    request, panel, since = start.request, start.panel, time.time() - (config.cache.ttl_s or 0)
    common = (
        run_request.caller.tenant,
        start.terms.privacy,
        request.question,
        request.system,
        request.history,
    )
    keys = {
        "answer_key": digest(
            common, request, start.model, start.terms, start.panel_version, start.max_rounds, config.endpoints
        )
    }
    for log in _recent(connection, "answer_key", keys["answer_key"], since):
        transcript, end = Transcript(log), log[-1]
        is_whole = isinstance(end, events.DebateCompleted) and end.stop_reason != "escalated"
        if is_whole and not (transcript.degraded or transcript.resumptions):
            return Found(
                [_hit("answer", transcript), *(event for event in log if isinstance(event, _COPIED)), end]
            )
    if panel is None or not (chair := panel.with_duty("brief")):
        return Found([], keys)
    brief_key = digest(
        common,
        chair,
        panel.roles[chair[0]],
        panel.tasks.get("brief"),
        panel.compact,
        panel.moderation,
        panel.kind,
    )
    for log in _recent(connection, "brief_key", brief_key, since):
        transcript = Transcript(log)
        if (
            transcript.spoken
            and (said := transcript.spoken[0]).turn.stage == "brief"
            and not transcript.degraded
        ):
            return Found([_hit("brief", transcript), events.TurnStarted(said.turn), said], keys)
    return Found([], keys | {"brief_key": brief_key})


def _recent(connection: sa.Connection, column: str, key: str, since: float) -> list[list[events.Event]]:
    columns = tables.debates.c
    query = sa.select(columns.id).where(
        columns[column] == key, columns.created_at > since, columns.status == "completed"
    )
    ids = connection.scalars(query.order_by(columns.created_at.desc()).limit(_TRIES)).all()
    return [log for found in ids if (log := [event for _, event in debates.entries(connection, found)])]


def _hit(part: Literal["brief", "answer"], transcript: Transcript) -> events.CacheHit:
    assert transcript.start is not None
    return events.CacheHit(part, transcript.start.debate_id)
