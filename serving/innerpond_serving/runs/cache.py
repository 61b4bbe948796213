"""Reuses the answer, or else the brief, of a recent debate of the same tenant.

The stored debates are the cache, so every replica shares it, and deleting a debate takes it out.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from innerpond import events
from innerpond.auto.policy import Policy
from innerpond.evidence.pasted import pasted_files
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import schedule
from innerpond.transcript import Transcript
from innerpond_serving.catalog import AUTO
from innerpond_serving.config import Config
from innerpond_serving.request import RunRequest, digest
from innerpond_serving.store import debates
from innerpond_serving.store.database import Store

_COPIED = (
    events.Gathering
    | events.ModeChosen
    | events.TurnStarted
    | events.TurnFinished
    | events.TurnLost
    | events.RoundJudged
)


@dataclass(frozen=True, slots=True)
class CacheResult:
    """What a new debate can copy, and the keys under which later ones may find it."""

    opening: Sequence[events.Event] = ()  # for the new debate to record first
    # What was itself copied gets no key, or it would never expire.
    answer_key: str | None = None
    brief_key: str | None = None


async def look_up(
    store: Store, config: Config, policy: Policy | None, run_request: RunRequest, start: events.DebateStarted
) -> CacheResult:
    if not (config.cache.ttl_s and config.retention.text and run_request.options.cache) or start.memory:
        return CacheResult()
    since = time.time() - config.cache.ttl_s
    request = start.request
    asked = (
        run_request.caller.tenant,
        start.terms.privacy,
        request.question,
        request.system,
        request.history,
        request.since,
        *request.files,
    )

    answer_key = digest(asked, *_what_shapes_the_answer(start, config, policy))
    for log in await store.read(debates.cached_logs, "answer_key", answer_key, since):
        opening = _copy_of_answer(log)
        if opening:
            return CacheResult(opening)

    panel = start.panel
    if panel is None or not panel.with_duty("brief") or request.files or pasted_files(request, panel):
        return CacheResult(answer_key=answer_key)
    brief_key = digest(asked, *_what_shapes_the_brief(panel))
    for log in await store.read(debates.cached_logs, "brief_key", brief_key, since):
        opening = _copy_of_brief(log, panel)
        if opening:
            return CacheResult(opening, answer_key=answer_key)
    return CacheResult(answer_key=answer_key, brief_key=brief_key)


def _what_shapes_the_answer(
    start: events.DebateStarted, config: Config, policy: Policy | None
) -> list[object]:
    parts: list[object] = [
        start.request,
        start.request.later_settings,
        start.model,
        start.terms,
        start.panel_version,
        start.max_rounds,
        start.style,
        config.enabled_endpoints,
    ]
    if policy and start.model == AUTO:
        parts.append(policy)
    return parts


def _what_shapes_the_brief(panel: Panel) -> tuple[object, ...]:
    chair = panel.with_duty("brief")
    task = panel.tasks.get(schedule(panel)[0].stage.name)
    return chair, panel.roles[chair[0]], task, panel.compact, panel.moderation, panel.kind


def _copy_of_answer(log: Sequence[events.Event]) -> list[events.Event]:
    """Empty unless the debate ran to its end in one go, and gave nothing up."""
    transcript = Transcript(log)
    end = transcript.end
    if not (transcript.start and isinstance(end, events.DebateCompleted)):
        return []
    if end.stop_reason == "escalated" or transcript.degraded or transcript.resumptions:
        return []
    copied = [event for event in log if isinstance(event, _COPIED)]
    return [events.CacheHit("answer", transcript.start.debate_id), *copied, end]


def _copy_of_brief(log: Sequence[events.Event], panel: Panel) -> list[events.Event]:
    transcript = Transcript(log)
    if not (transcript.start and transcript.spoken) or transcript.degraded:
        return []
    first = transcript.spoken[0]
    if first.turn.step != 0 or first.turn.role not in panel.with_duty("brief"):
        return []
    return [events.CacheHit("brief", transcript.start.debate_id), events.TurnStarted(first.turn), first]
