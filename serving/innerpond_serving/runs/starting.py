"""Starts a new debate, once its replica has room and its key has the money."""

import asyncio
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import replace
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from innerpond.events import DebateStarted, Degraded
from innerpond.model import Privacy, Terms
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.catalog import AUTO, MEMORY
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller, RunRequest, cache_salt
from innerpond_serving.runs import cache
from innerpond_serving.runs.observers import RunInfo
from innerpond_serving.runs.preflight import preflight
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run, Work
from innerpond_serving.store import debates, quota
from innerpond_serving.store.appending import Batch, RowSummary, append
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.keys import Key
from innerpond_serving.store.redaction import without_text

_MOST_WAITING = 256  # of one key, for its own debates to give money back
_LONGEST_WAIT_S = 45.0  # below the minute at which load balancers cut a silent request
_POLL_S = 0.05


class Repeated(Exception):
    """The order's idempotency key belongs to an earlier debate."""

    def __init__(self, row: debates.Row) -> None:
        self.row = row


class Starter:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._lines: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._waiting: Counter[str] = Counter()

    async def start(self, run_request: RunRequest) -> Run:
        """Raises `RequestError` or `Repeated` before anything is spent."""
        arrived_at = self._replica.now()
        start = self._first_event(run_request)
        try:
            return await self._try(run_request, start, arrived_at)
        except quota.MoneyHeld:
            assert run_request.caller.key is not None
            if self._waiting[key_id := run_request.caller.key.id] >= _MOST_WAITING:
                raise
        # Most of a reservation comes back, so a short wait lets a busy key use all that it has.
        give_up_at = arrived_at + min(_LONGEST_WAIT_S, start.terms.deadline_s / 3)
        self._waiting[key_id] += 1
        try:
            async with self._lines[key_id]:
                while self._replica.now() < give_up_at:
                    try:
                        return await self._try(run_request, start, arrived_at)
                    except quota.MoneyHeld:
                        await asyncio.sleep(_POLL_S)
            raise quota.MoneyHeld
        finally:
            self._waiting[key_id] -= 1

    def _first_event(self, run_request: RunRequest) -> DebateStarted:
        catalog, options = self._replica.catalog, run_request.options
        panel, terms = catalog.panel_for(run_request.model, options), catalog.terms_for(options)
        if run_request.is_background and not self._replica.config.retention.text:
            message = "This server stores no text, so it cannot run debates in the background."
            raise RequestError(400, "text_not_stored", message)
        if options.memory:
            self._replica.check_memory_is_on()
        return DebateStarted(
            uuid.uuid4().hex,
            run_request.request,
            replace(terms, privacy=run_request.caller.privacy(terms.privacy)),
            "debate" if panel else "direct",
            panel,
            panel.version if panel else None,
            run_request.model,
            options.max_rounds,
            options.memory or "",
        )

    async def _try(self, run_request: RunRequest, start: DebateStarted, arrived_at: float) -> Run:
        replica, caller, panel = self._replica, run_request.caller, start.panel
        async with replica.place_for(start.debate_id):
            dearest = (
                replica.catalog.panel_for("innerpond", run_request.options)
                if run_request.model == AUTO
                else panel
            )
            trial = Session(replica.router, start.terms, arrived_at)
            claim = preflight(
                trial, Transcript([start]), dearest, bool(caller.key and caller.key.limits_spend)
            )
            try:
                async with asyncio.timeout(max(trial.seconds_left, 0) + 0.3):
                    cached = await self._look_up(run_request, start)
                    start = await self._record(run_request, start, claim, cached.keys)
            except TimeoutError:
                raise StoreError("it took no write before the deadline") from None
            notes = list(run_request.notes)
            if panel and (start.max_rounds or 0) > panel.rounds:
                notes.append(f"This server allows at most {panel.rounds} rounds.")
            if start.terms.max_cost_usd < claim.wanted:
                notes.append("The cost cap was lowered to what is left of the key's spending limit.")
            session = Session(replica.router, start.terms, arrived_at, cache_salt(caller.tenant))
            info = RunInfo(
                start.debate_id, replica.catalog.label(start), caller.tenant, (), run_request.traceparent
            )
            return replica.launch(
                info, [start], session, run_request.is_background, [*map(Degraded, notes), *cached.opening]
            )

    async def _look_up(self, run_request: RunRequest, start: DebateStarted) -> cache.Found:
        config = self._replica.config
        if config.cache.ttl_s and config.retention.text and run_request.options.cache and not start.memory:
            return await self._replica.store.read(cache.look_up, config, run_request, start)
        return cache.Found()

    async def _record(
        self, run_request: RunRequest, start: DebateStarted, claim: quota.Claim, keys: dict[str, str]
    ) -> DebateStarted:
        replica = self._replica
        has_text = replica.config.retention.text
        row = {
            "tenant": run_request.caller.tenant,
            "key_id": run_request.caller.key_id,
            "replica": replica.id,
            "is_background": run_request.is_background,
            "has_text": has_text,
            "idempotency": run_request.idempotency,
            "fingerprint": run_request.fingerprint if run_request.idempotency and has_text else None,
        }
        return await replica.store.write(_open, run_request.caller.key, start, claim, row | keys)


async def start_job(replica: Replica, caller: Caller, privacy: Privacy, work: Work, debate_id: str) -> Run:
    """Work on memory. Only its receipts are stored, so that its prompts keep no copy of a memory."""
    cap = replica.config.memory.max_cost_usd
    terms = Terms(cap, replica.config.limits.deadline_s, "cost", privacy)
    start = DebateStarted(uuid.uuid4().hex, Request(""), terms, "direct", None, None, MEMORY)
    if not replica.router.states_for(privacy):
        raise RequestError(
            400, "no_local_endpoint", "Local memories need a local endpoint, and there is none."
        )
    key = caller.key and replace(caller.key, per_minute=None, concurrent=None)  # those limits are on debates
    row = {"tenant": caller.tenant, "key_id": caller.key_id, "replica": replica.id, "upkeep_for": debate_id}
    async with replica.place_for(start.debate_id):
        claim = quota.Claim(Decimal(0), cap, cap)
        start = await replica.store.write(
            _open, key, start, claim, row | {"has_text": False, "idempotency": None}
        )
        session = Session(replica.router, start.terms, cache_salt=cache_salt(caller.tenant))
        return replica.launch(
            RunInfo(start.debate_id, MEMORY, caller.tenant), [start], session, False, job=work
        )


def _open(
    connection: sa.Connection, key: Key | None, start: DebateStarted, claim: quota.Claim, row: dict[str, Any]
) -> DebateStarted:
    if row["idempotency"] and (first := debates.with_idempotency(connection, row["idempotency"], lock=True)):
        raise Repeated(first)
    granted = quota.reserve(connection, key, claim) if key else claim.most
    start = replace(start, terms=replace(start.terms, max_cost_usd=granted), asked_usd=claim.most)
    kept = start if row["has_text"] else without_text(start)
    assert kept is not None
    row = RowSummary.of([kept]).row | row | {"reserved": quota.nano(granted)}
    append(connection, Batch(start.debate_id, 0, [(time.time(), kept)], row))
    return start
