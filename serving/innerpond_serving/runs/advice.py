"""Finds the debate whose writer called the caller's tools, so that their results need no new one."""

from collections.abc import Sequence

from innerpond import events
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_serving.catalog import DIRECT
from innerpond_serving.config import Config
from innerpond_serving.request import digest
from innerpond_serving.runs.cache import CacheResult
from innerpond_serving.store import debates, lineage
from innerpond_serving.store.database import Store

_CARRIED = events.ModeChosen | events.MemoryRecalled | events.Gathering
_NOT_KEPT = "No text is stored here, so the writer had the tools' results without the panel's advice."


async def look_up(
    store: Store, config: Config, tenant: str, start: events.DebateStarted
) -> CacheResult | None:
    """The advice that this request can carry over, or the key under which to store its own.

    None if the request is for the answer cache instead. Both keep their keys in the column `answer_key`.
    """
    request = start.request
    # An agent may offer no tools with its last results, to have the answer written.
    if start.model in DIRECT or not (request.tools or request.brings_tool_results):
        return None
    if not config.retention.text:
        if request.brings_tool_results and request.tools:
            return CacheResult([events.Degraded(_NOT_KEPT), events.Advised((), is_carried=True)])
        return CacheResult()

    asked = request.history, request.question, request.files
    key = digest("advice", tenant, start.terms.privacy, start.model, start.panel_version, start.memory, asked)
    if request.brings_tool_results:
        opening = _carried(await _usable_logs(store, key), request)
        if opening:
            return CacheResult(opening)
    if request.tools:
        return CacheResult(answer_key=key)
    return None


async def _usable_logs(store: Store, key: str) -> list[list[events.Event]]:
    """Advice that rests on a forgotten memory is not copied. A new debate takes its place under the key."""
    usable = []
    for log in await store.read(debates.cached_logs, "answer_key", key, since=0):
        recalled = [memory.id for memory in Transcript(log).recalled]
        forgotten = await store.read(lineage.missing, recalled) if recalled else set()
        if not forgotten:
            usable.append(log)
    return usable


def _carried(logs: Sequence[Sequence[events.Event]], request: Request) -> list[events.Event]:
    """The events to copy from the debate that made these calls, or else from the newest with this prompt."""
    call_ids = {call.id for earlier in request.since for call in earlier.tool_calls}
    alike: list[events.Event] = []
    for log in logs:
        transcript = Transcript(log)
        start = transcript.start
        end = transcript.end
        if not (start and isinstance(end, events.DebateCompleted) and end.tool_calls):
            continue
        parts = transcript.advice.parts if transcript.advice else ()
        opening = [*_since_forgetting(log), events.Advised(parts, is_carried=True, debate_id=start.debate_id)]
        if any(call.id in call_ids for call in end.tool_calls):
            return opening
        if not alike and start.request.system == request.system:
            alike = opening
    return alike


def _since_forgetting(log: Sequence[events.Event]) -> list[events.Event]:
    """The events that can be carried over, without any that came before a memory was forgotten."""
    carried: list[events.Event] = []
    for event in log:
        if isinstance(event, events.MemoryForgotten):
            carried = [earlier for earlier in carried if isinstance(earlier, events.ModeChosen)]
        elif isinstance(event, _CARRIED):
            carried.append(event)
    return carried
