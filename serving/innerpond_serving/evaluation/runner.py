"""Runs an evaluation's debates and calls, once each and inside its cost cap."""

import asyncio
import time
from collections.abc import Callable
from decimal import Decimal

from innerpond.events import DebateCompleted, DebateFailed
from innerpond.request import Request
from innerpond_serving.errors import RequestError
from innerpond_serving.evaluation.ledger import Ledger, Outcome
from innerpond_serving.request import Options, RunRequest
from innerpond_serving.service import Service


class CapReached(Exception):
    pass


class Runner:
    def __init__(self, service: Service, ledger: Ledger, cap: Decimal, rounds: int | None) -> None:
        self._service, self.ledger, self._cap, self._rounds = service, ledger, cap, rounds

    async def run(
        self, key: str, model: str, request: Request, is_usable: Callable[[str], object] = bool
    ) -> Outcome:
        if (outcome := self.ledger.get(key)) and is_usable(outcome.text):
            return outcome
        usual = self._service.catalog.terms_for(Options()).max_cost_usd
        allowed = max(min(usual, self._cap - self.ledger.spent), Decimal(0))
        began = time.monotonic()
        try:
            options = Options(max_cost_usd=allowed, max_rounds=self._rounds)
            run = await self._service.start(RunRequest(request, model, options))
        except RequestError as error:
            if error.code == "cost_cap_too_low" and allowed < usual:
                raise CapReached from error
            return Outcome(key, "", 0, "0", 0, 0, str(error))
        try:
            await asyncio.shield(run.finished)
        finally:  # an interrupted run is still paid for
            run.cancel()
            await run.finished
            transcript, end = run.transcript, run.transcript.end
            # Squeezed by what is left of our cap, it would be an unfair sample of its method.
            is_squeezed = allowed < usual and run.was_limited_by_cap
            outcome = Outcome(
                "" if is_squeezed else key,
                end.answer if isinstance(end, DebateCompleted) else "",
                float(transcript.cost_usd),
                str(allowed - run.usd_left),
                transcript.usage.prompt_tokens + transcript.usage.completion_tokens,
                time.monotonic() - began,
                ""
                if isinstance(end, DebateCompleted)
                else end.message
                if isinstance(end, DebateFailed)
                else "cancelled",
                bool(transcript.degraded),
            )
            self.ledger.add(outcome)
        if is_squeezed:
            raise CapReached
        return outcome
