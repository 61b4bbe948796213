"""Runs an evaluation's debates and calls, once each and inside its cost cap."""

import asyncio
import time
from collections.abc import Callable
from decimal import Decimal

from innerpond.events import DebateCompleted, DebateFailed
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError
from innerpond_serving.evaluation.results_file import Outcome, ResultsFile
from innerpond_serving.request import Options, RunRequest
from innerpond_serving.service import Service


class CapReached(Exception):
    """What is left of the evaluation's cost cap is too little for the next run."""


class Runner:
    """Gives the outcome of a debate or call: from the results file if it is there, or else by running it."""

    def __init__(self, service: Service, results: ResultsFile, cap: Decimal, options: Options) -> None:
        self._service = service
        self._results = results
        self._cap = cap
        self._options = options

    async def run(
        self, key: str, model: str, request: Request, is_usable: Callable[[str], object] = bool
    ) -> Outcome:
        stored = self._results.get(key)
        if stored and is_usable(stored.text):
            return stored
        default_cap = self._service.catalog.terms_for(Options()).max_cost_usd
        left = max(self._cap - self._results.spent, Decimal(0))
        allowed = min(default_cap, left)
        has_lower_cap = allowed < default_cap
        began = time.monotonic()
        try:
            options = self._options.model_copy(update={"max_cost_usd": allowed})
            run = await self._service.start(RunRequest(request, model, options))
        except RequestError as error:
            if error.code == "cost_cap_too_low" and has_lower_cap:
                raise CapReached from error
            return Outcome(key=key, text="", usd=0, charged_usd="0", tokens=0, seconds=0, error=str(error))
        try:
            await asyncio.shield(run.finished)
        finally:  # an interrupted run is still paid for
            run.cancel()
            await run.finished
            # A run that was cut down to fit our cap would be an unfair sample of its method.
            is_unfair = has_lower_cap and run.was_limited_by_cap
            outcome = _outcome(
                key="" if is_unfair else key,
                transcript=run.transcript,
                charged_usd=allowed - run.usd_left,
                seconds=time.monotonic() - began,
            )
            self._results.add(outcome)
        if is_unfair:
            raise CapReached
        return outcome


def _outcome(key: str, transcript: Transcript, charged_usd: Decimal, seconds: float) -> Outcome:
    text = ""
    error = ""
    if isinstance(transcript.end, DebateCompleted):
        text = transcript.end.answer
    elif isinstance(transcript.end, DebateFailed):
        error = transcript.end.message
    else:
        error = "cancelled"
    return Outcome(
        key=key,
        text=text,
        usd=float(transcript.cost_usd),
        charged_usd=str(charged_usd),
        tokens=transcript.usage.prompt_tokens + transcript.usage.completion_tokens,
        seconds=seconds,
        error=error,
        degraded=bool(transcript.degraded),
    )
