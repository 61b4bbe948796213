"""Carries out a tool's call on this process's own service."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace

from innerpond.events import TurnStarted
from innerpond.request import Request
from innerpond.validation import validate
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server import results
from innerpond_serving.mcp_server.arguments import (
    LONGEST_WAIT_S,
    Ask,
    Fetch,
    ReportProgress,
    Review,
    ToolRequest,
    ToolResult,
)
from innerpond_serving.mcp_server.reviews import REVIEW_MODEL
from innerpond_serving.request import Caller, Options, RunRequest
from innerpond_serving.runs.run import Run
from innerpond_serving.service import Service
from innerpond_serving.store import debates, leases
from innerpond_serving.store.tables import UNDER_WAY


@dataclass(frozen=True, kw_only=True)
class ToolHandler:
    """Starts debates for one caller, and waits for them.

    A gateway sets the last three fields, so that its limits on reading and its shutdown apply here too.
    """

    service: Service
    caller: Caller = field(default_factory=Caller)
    traceparent: str = ""
    is_server: bool = False  # only a server takes over a debate whose process has ended
    reading: Callable[[], AbstractAsyncContextManager[object]] = nullcontext  # held for each read
    until_shutdown: Callable[[], AbstractAsyncContextManager[object]] = nullcontext  # cuts a wait short
    awaiting: Callable[[Run], AbstractContextManager[object]] = (
        nullcontext  # held while a call waits on a run
    )

    async def perform(self, call: ToolRequest, report_progress: ReportProgress) -> ToolResult:
        give_up_at = asyncio.get_running_loop().time() + call.wait_s
        if isinstance(call, Fetch):
            return await self._fetch(call.id, give_up_at, report_progress)

        run_request = self._request_for(call)
        if not self.service.config.retention.text:
            return await self._run_within_the_call(run_request, report_progress)
        debate_id = await self.service.start_in_background(replace(run_request, is_background=True))
        try:
            return await self._fetch(debate_id, give_up_at, report_progress)
        except RequestError as error:
            if error.code == "debate_not_found":  # someone has deleted it
                raise
            return results.of_unread(debate_id, error)

    def _request_for(self, call: Ask | Review) -> RunRequest:
        options: dict[str, object] = {"max_cost_usd": call.max_cost_usd}
        if isinstance(call, Review):
            model = REVIEW_MODEL
            request = Request(call.diff, system=call.rules.strip())
            options["fail_on"] = call.fail_on
        else:
            model = f"innerpond/{call.panel.removeprefix('innerpond/')}" if call.panel else "innerpond"
            request = Request(call.question)
        return RunRequest(
            request, model, validate(Options, options), self.caller, traceparent=self.traceparent
        )

    async def _fetch(self, debate_id: str, give_up_at: float, report_progress: ReportProgress) -> ToolResult:
        store = self.service.store
        async with self.reading():
            row = await store.read(debates.find, debate_id, self.caller.sees)
        if not row.has_text:
            message = "No text of this debate is stored, so its answer cannot be fetched."
            raise RequestError(409, "text_not_stored", message)

        if row.status in UNDER_WAY and not await self._is_abandoned(debate_id):
            await report_progress(f"Debate {debate_id} is {row.status}")
            with suppress(TimeoutError):
                async with self.until_shutdown(), asyncio.timeout_at(give_up_at):
                    await self._follow(debate_id, row.length, report_progress)

        is_abandoned = await self._is_abandoned(debate_id)
        async with self.reading():
            _, transcript = await store.read(debates.load, debate_id, self.caller.sees)
        if is_abandoned and transcript.status == "running":
            return results.of_abandoned(transcript)
        return results.of_debate(transcript)

    async def _follow(self, debate_id: str, first: int, report_progress: ReportProgress) -> None:
        async for batch in self.service.follow(debate_id, first):
            turns = [event.turn for _, event in batch if isinstance(event, TurnStarted)]
            if turns:
                await report_progress(f"Debate {debate_id}: {turns[-1].role} is speaking")

    async def _is_abandoned(self, debate_id: str) -> bool:
        if self.is_server:
            return False
        replica = self.service.replica
        orphans = await self.service.store.read(leases.orphans, replica.id, replica.active)
        return any(row.id == debate_id for row in orphans)

    async def _run_within_the_call(
        self, run_request: RunRequest, report_progress: ReportProgress
    ) -> ToolResult:
        """With no text stored there is nothing to fetch later, so the debate is planned to end in time."""
        if self.service.catalog.terms_for(run_request.options).deadline_s > LONGEST_WAIT_S:
            note = f"This server stores no text to fetch later, so the deadline was {LONGEST_WAIT_S} s."
            options = run_request.options.model_copy(update={"deadline_s": LONGEST_WAIT_S})
            run_request = replace(run_request, options=options, notes=(note,))
        run = await self.service.start(run_request)
        try:
            with self.awaiting(run):
                await report_progress(f"Debate {run.id} is running")
                await run.wait()
        finally:
            run.cancel()
        return results.of_debate(run.transcript)
