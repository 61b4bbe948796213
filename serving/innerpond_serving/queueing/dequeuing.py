"""Starts one queued debate, under the configuration and the key as they are now."""

import asyncio
import logging
from dataclasses import replace
from functools import partial

from innerpond.events import DebateFailed
from innerpond_router.failure import NO_ENDPOINT
from innerpond_router.session import Session
from innerpond_serving.errors import RequestError
from innerpond_serving.queueing import backpressure
from innerpond_serving.request import Caller, Options, RunRequest, cache_salt
from innerpond_serving.runs.observers import RunInfo
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.runs.run import CRASHED, Run
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.runs.starting import Starter, notes_on
from innerpond_serving.runs.stored_debate import StoredDebate
from innerpond_serving.runs.work import answer_request
from innerpond_serving.store import queue
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store
from innerpond_serving.store.debates import Row
from innerpond_serving.store.event_log import UnreadableDebate
from innerpond_serving.store.opening import NewRow

log = logging.getLogger("innerpond")


class Dequeuer:
    """Starts queued debates. One that can never start is marked as failed, so it does not block the rest."""

    def __init__(
        self, live: Live, store: Store, replica: Replica, starter: Starter, resumer: Resumer
    ) -> None:
        self._live = live
        self._store = store
        self._replica = replica
        self._starter = starter
        self._resumer = resumer

    async def start(self, entry: queue.QueueEntry, row: Row) -> Run | None:
        """None if it failed. Raises `RequestError` if it must wait, and `Conflict` if it is not queued."""
        try:
            return await self._launch(entry, await StoredDebate.load(self._store, row))
        except Conflict:
            raise
        except UnreadableDebate as error:
            await self._resumer.close_unread(row, DebateFailed(str(error), error.code))
        except RequestError as error:
            if queue.is_transient(error) or error.status == 503:
                raise
            await self._resumer.close(row, DebateFailed(str(error), error.code))
        except Exception:
            log.exception("queued debate cannot start", extra={"fields": {"debate_id": row.id}})
            await self._resumer.close_unread(row, CRASHED)
        return None

    async def _launch(self, entry: queue.QueueEntry, stored: StoredDebate) -> Run:
        tenant = stored.row.tenant
        run_request = RunRequest(
            request=stored.start.request,
            model=stored.start.model,
            options=Options.model_validate_json(entry.options, extra="ignore"),
            caller=Caller(await self._store.read(queue.usable_key, entry.key_id)),
            is_background=True,
            echoed=stored.start.echoed,
        )
        async with self._replica.place_for(entry.debate_id, tenant):
            snapshot = self._live.snapshot
            start = replace(self._starter.first_event(run_request), debate_id=entry.debate_id)
            claim = self._starter.claim(run_request, start, Session(snapshot.router, start.terms))
            # The taker has checked all endpoints together, but a local debate may use only some.
            usable = snapshot.router.serving(start.terms.privacy)
            if not backpressure.any_takes_calls(usable, asyncio.get_running_loop().time()):
                raise RequestError(503, NO_ENDPOINT, "No endpoint that it may use takes calls now.")
            cached = await self._starter.look_up(run_request, start)
            label = snapshot.catalog.label(start)
            row = NewRow(
                tenant=tenant,
                replica=self._replica.id,
                has_text=True,
                answer_key=cached.answer_key,
                brief_key=cached.brief_key,
                label=label,
            )
            start, dequeued = await self._store.write(queue.take, entry, len(stored.log), start, row, claim)

            opening = [*notes_on(run_request, start, claim), *cached.opening]
            return self._replica.launch(
                snapshot,
                RunInfo(start.debate_id, label, tenant, [start, *stored.log[1:]], entry.traceparent),
                new_events=[dequeued],
                session=Session(snapshot.router, start.terms, cache_salt=cache_salt(tenant)),
                work=partial(answer_request, tenant=tenant, opening=opening),
                has_text=True,
                is_background=True,
            )
