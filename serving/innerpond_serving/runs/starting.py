"""Starts a new run, once its replica has room and its key has the money."""

import asyncio
import uuid
from collections import Counter, defaultdict
from dataclasses import replace
from decimal import Decimal
from functools import partial

from innerpond.events import DebateStarted, Degraded
from innerpond.model import Privacy, Terms
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.session import Session
from innerpond_serving.catalog import AUTO, MEMORY
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller, RunRequest, cache_salt
from innerpond_serving.runs import advice, cache
from innerpond_serving.runs.observers import RunInfo
from innerpond_serving.runs.preflight import check_not_drained, preflight
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import Run, Work
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.runs.work import answer_request
from innerpond_serving.store import quota
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.opening import NewRow, open_debate
from innerpond_serving.tools.servers import not_local

_MOST_WAITING = 256  # of one key, for its own debates to give money back
_LONGEST_WAIT_S = 45.0  # below the minute at which load balancers cut a silent request
_POLL_S = 0.05


class Starter:
    """Checks a request, stores its first event and launches its run."""

    def __init__(self, live: Live, store: Store, replica: Replica) -> None:
        self._live = live
        self._store = store
        self._replica = replica
        self._now = asyncio.get_running_loop().time
        self._queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # by key
        self._waiting: Counter[str] = Counter()

    async def start(self, run_request: RunRequest) -> Run:
        """Raises `RequestError` or `Repeated` before anything is spent."""
        if run_request.options.queue:
            message = "Only a background debate can be queued: use `POST /v1/debates`, or `background: true`."
            raise RequestError(400, "invalid_value", message, "innerpond.queue")
        arrived_at = self._now()
        start = self.first_event(run_request)
        try:
            return await self._try_to_start(run_request, start, arrived_at)
        except quota.MoneyHeld:
            return await self._wait_for_money(run_request, start, arrived_at)

    async def start_job(self, caller: Caller, privacy: Privacy, work: Work, debate_id: str) -> Run:
        """Work on memory. Only its receipts are stored, so that its prompts keep no copy of a memory."""
        snapshot = self._live.snapshot
        if not snapshot.router.states_for(privacy):
            raise RequestError(
                400, "no_local_endpoint", "Local memories need a local endpoint, and there is none."
            )
        check_not_drained(snapshot.router, privacy)
        cap = snapshot.config.memory.max_cost_usd
        start = DebateStarted(
            debate_id=uuid.uuid4().hex,
            request=Request(""),
            terms=Terms(cap, snapshot.config.limits.deadline_s, "cost", privacy),
            mode="direct",
            panel=None,
            panel_version=None,
            model=MEMORY,
        )
        key = caller.key.for_upkeep() if caller.key else None
        row = NewRow(tenant=caller.tenant, replica=self._replica.id, has_text=False, upkeep_for=debate_id)
        claim = quota.Claim(least=Decimal(0), wanted=cap, most=cap)
        async with self._replica.place_for(start.debate_id, caller.tenant):
            start = await self._store.write(open_debate, start, row, key, claim)
            session = Session(snapshot.router, start.terms, cache_salt=cache_salt(caller.tenant))
            info = RunInfo(start.debate_id, MEMORY, caller.tenant)
            return self._replica.launch(
                snapshot, info, [start], session, work, has_text=False, is_background=False
            )

    def first_event(self, run_request: RunRequest) -> DebateStarted:
        snapshot = self._live.snapshot
        options = run_request.options
        panel = snapshot.catalog.panel_for(run_request.model, options)
        terms = snapshot.catalog.terms_for(options)
        if run_request.is_background and not snapshot.config.retention.text:
            message = "This server stores no text, so it cannot run debates in the background."
            raise RequestError(400, "text_not_stored", message)
        if options.memory:
            snapshot.check_memory_is_on()
        terms = replace(terms, privacy=run_request.caller.privacy(terms.privacy))
        for server in options.tools or ():
            if terms.privacy == "local" and not snapshot.config.tool_is_local[server]:
                raise RequestError(400, "invalid_value", not_local(server), "innerpond.tools")
        return DebateStarted(
            debate_id=uuid.uuid4().hex,
            request=run_request.request,
            terms=terms,
            mode="debate" if panel else "direct",
            panel=panel,
            panel_version=panel.version if panel else None,
            model=run_request.model,
            max_rounds=options.max_rounds,
            memory=options.memory or "",
            style=options.style,
            echoed=run_request.echoed,
            tools=options.tools,
        )

    async def _wait_for_money(self, run_request: RunRequest, start: DebateStarted, arrived_at: float) -> Run:
        """Most of a reservation comes back, so a short wait lets a busy key use all that it has."""
        key_id = run_request.caller.key_id
        assert key_id is not None
        if self._waiting[key_id] >= _MOST_WAITING:
            raise quota.MoneyHeld
        give_up_at = arrived_at + min(_LONGEST_WAIT_S, start.terms.deadline_s / 3)
        self._waiting[key_id] += 1
        try:
            async with self._queues[key_id]:
                while self._now() < give_up_at:
                    try:
                        return await self._try_to_start(run_request, start, arrived_at)
                    except quota.MoneyHeld:
                        await asyncio.sleep(_POLL_S)
            raise quota.MoneyHeld
        finally:
            self._waiting[key_id] -= 1

    async def _try_to_start(self, run_request: RunRequest, start: DebateStarted, arrived_at: float) -> Run:
        snapshot = self._live.snapshot
        caller = run_request.caller
        async with self._replica.place_for(start.debate_id, caller.tenant):
            trial = Session(snapshot.router, start.terms, arrived_at)
            claim = self.claim(run_request, start, trial)
            try:
                async with asyncio.timeout(max(trial.seconds_left, 0) + 0.3):
                    cached = await self.look_up(run_request, start)
                    row = self._row(run_request, start, cached)
                    start = await self._store.write(
                        open_debate, start, row, caller.key, claim, run_request.inline_texts
                    )
            except TimeoutError:
                raise StoreError("it took no write before the deadline") from None

            opening = [*notes_on(run_request, start, claim), *cached.opening]
            label = snapshot.catalog.label(start)
            return self._replica.launch(
                snapshot,
                RunInfo(start.debate_id, label, caller.tenant, traceparent=run_request.traceparent),
                new_events=[start],
                session=Session(snapshot.router, start.terms, arrived_at, cache_salt(caller.tenant)),
                work=partial(answer_request, tenant=caller.tenant, opening=opening, texts=run_request.texts),
                has_text=row.has_text,
                is_background=run_request.is_background,
            )

    async def look_up(self, run_request: RunRequest, start: DebateStarted) -> cache.CacheResult:
        config = self._live.snapshot.config
        policy = self._live.snapshot.catalog.policy
        advised = await advice.look_up(self._store, config, run_request.caller.tenant, start)
        return advised or await cache.look_up(self._store, config, policy, run_request, start)

    def claim(self, run_request: RunRequest, start: DebateStarted, trial: Session) -> quota.Claim:
        dearest = self._live.snapshot.catalog.panel_that_may_run(start)
        key = run_request.caller.key
        return preflight(trial, Transcript([start]), dearest, forecast=key is not None and key.limits_spend)

    def _row(self, run_request: RunRequest, start: DebateStarted, cached: cache.CacheResult) -> NewRow:
        has_text = self._live.snapshot.config.retention.text
        return NewRow(
            tenant=run_request.caller.tenant,
            replica=self._replica.id,
            has_text=has_text,
            idempotency=run_request.idempotency,
            fingerprint=run_request.fingerprint if run_request.idempotency and has_text else None,
            answer_key=cached.answer_key,
            brief_key=cached.brief_key,
            end_user=run_request.user or None,
            label=self._live.snapshot.catalog.label(start),
        )


def notes_on(run_request: RunRequest, start: DebateStarted, claim: quota.Claim) -> list[Degraded]:
    notes = list(run_request.notes)
    if start.panel and (start.max_rounds or 0) > start.panel.rounds:
        notes.append(f"This server allows at most {start.panel.rounds} rounds.")
    if start.tools and not start.panel and start.model != AUTO:
        notes.append("The tool servers were not used, since they are for a debate's speakers.")
    if start.terms.max_cost_usd < claim.wanted:
        notes.append("The cost cap was lowered to what is left of the key's spending limit.")
    return [Degraded(note) for note in notes]
