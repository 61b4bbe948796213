"""Gets one call answered: sends it, hedges a late start, and moves it elsewhere when it fails.

This is the only layer that retries.
"""

import asyncio
import math
from collections import Counter
from dataclasses import replace

from innerpond.model import Listener, ModelError, Receipt, Reply
from innerpond_router import failure, feedback, fleets, hedging, shortfalls
from innerpond_router.attempts import AttemptTracker, OpenAttempt
from innerpond_router.forecast import MOST_STRIKES, MeasuredCall
from innerpond_router.policy import Decision
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import REQUEST_FAULTS, Fault
from innerpond_router.state.capabilities import Retries
from innerpond_router.state.endpoint_state import EndpointState

_MOST_ATTEMPTS = 8
_MOST_AT_ONCE = 3
_RETRY_PAUSE_S = 0.1  # for each strike

Sending = asyncio.Task[None]


class Dispatch:
    """The attempts at one call, from the first until one gives a whole reply or none is left to make."""

    def __init__(
        self, tracker: AttemptTracker, measured: MeasuredCall, listener: Listener, ends_at: float
    ) -> None:
        self._tracker = tracker
        self._forecaster = tracker.forecaster
        self._router = tracker.forecaster.router
        self._measured = measured
        self._call = measured.call
        self._listener = listener
        self._ends_at = ends_at
        self._now = asyncio.get_running_loop().time
        self._live: dict[Sending, OpenAttempt] = {}
        self._strikes: Counter[EndpointState] = Counter()  # this call's failures on each endpoint
        self._faults: dict[EndpointState, Fault] = {}
        self._retries: dict[EndpointState, Retries] = {}
        self._refuser: EndpointState | None = None  # it rejected the request, and is to be asked for less
        self._attempts = 0
        self._hedge_at = math.inf

    async def run(self) -> Reply:
        try:
            while self._now() < self._ends_at:
                if not self._live:
                    self._launch_next()
                timeout = max(self._next_check() - self._now(), 0.001)
                await asyncio.wait(self._live, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                reply = self._collect()
                if reply:
                    return reply
                self._check_clocks()
            for task, opened in list(self._live.items()):
                late = Fault("stalled", "it had not finished when time ran out")
                self._faults.setdefault(opened.state, late)
                self._drop(task, "deadline")
            raise self._failure()
        finally:
            for task in list(self._live):
                self._close(task, "cancelled")

    def _decide(self) -> Decision | None:
        """Where the next attempt should go. None if no endpoint, money or attempt is left."""
        if self._attempts >= _MOST_ATTEMPTS:
            return None
        seconds = self._ends_at - self._now()
        usd = self._tracker.meter.available(self._call.limits.keep_usd)
        # An endpoint that is still silent is a worse bet than one that failed once.
        strikes = self._strikes + Counter({opened.state: 2 for opened in self._live.values()})
        candidates = self._forecaster.candidates(
            self._measured, self._now(), seconds=seconds, strikes=strikes, retries=self._retries, usd=usd
        )
        affordable = [candidate for candidate in candidates if candidate.most_usd <= usd]
        if len(affordable) < len(candidates):
            self._tracker.was_limited_by_cap = True
        if not affordable:
            return None
        for candidate in affordable:
            if candidate.state is self._refuser:
                return Decision(
                    candidate, "It refused the request, so it is asked without what may be the cause."
                )
        need = self._forecaster.need(self._call, seconds)
        if strikes:
            need = replace(need, may_explore=False)
        choices = fleets.one_of_each(affordable, self._forecaster.last_copies, strikes)
        return self._router.policy(need, choices, self._router.rng)

    def _launch_next(self) -> None:
        decision = self._decide()
        if decision is None:
            raise self._failure()
        if self._attempts:
            decision = replace(decision, choice="failover")
        self._launch(decision)

    def _launch(self, decision: Decision) -> None:
        if decision.candidate.state is not self._refuser:
            self._attempts += 1
        self._refuser = None
        opened = self._tracker.open(decision, self._measured, self._listener)
        opened.attempt.on_first_token = self._select_winner
        opened.attempt.on_text = self._listener.text
        opened.attempt.on_restart = self._listener.restart
        task = asyncio.create_task(self._send(opened))
        self._live[task] = opened
        opened.state.record.unsent.add(task)
        now = self._now()
        self._hedge_at = now + opened.cache.wait_s + hedging.delay_s(decision, self._ends_at - now)

    async def _send(self, opened: OpenAttempt) -> None:
        state = opened.state
        attempt = opened.attempt
        waits = opened.waits
        asked_s = state.health.ready_at - self._now()  # by the provider, in a 429
        retry_s = _RETRY_PAUSE_S * self._strikes[state]
        if asked_s > 0 or retry_s > 0:
            waits.begin("rate_limit" if asked_s > retry_s else "retry", self._now())
            await asyncio.sleep(max(asked_s, retry_s))
        waits.begin("cache", self._now())
        await opened.cache.wait_for_writer()
        began_at = self._tracker.meter.began_at
        due_at = self._router.urgency(self._call, began_at, self._ends_at, state.latency.call_s)
        waits.begin("queue", self._now())
        async with state.slots.place(due_at, self._forecaster.tenant):
            waits.begin("rate_limit", self._now())
            await opened.pacing.wait_turn(due_at)
            waits.end(self._now())
            self._tracker.meter.begin(opened.reservation)
            await self._listener.recorded()
            await opened.pacing.space_out()
            state.record.unsent.discard(asyncio.current_task())
            attempt.sent_at = self._now()
            attempt.due_in_s = due_at - attempt.sent_at
            await self._router.transport.send(attempt)
        attempt.end()

    def _select_winner(self, winner: Attempt) -> None:
        """The first attempt to produce a token keeps the call."""
        for task, opened in list(self._live.items()):
            if opened.attempt is winner:
                self._tracker.note_first_token(opened)
                if opened.state in self._retries:
                    retries = self._retries[opened.state]
                    opened.state.capabilities.learn(self._call, self._forecaster.tenant, retries, self._now())
            elif task.done():
                self._conclude(task)
            else:
                self._drop(task, "outrun")

    def _collect(self) -> Reply | None:
        reply = None
        for task in list(self._live):
            if task.done():
                reply = self._conclude(task) or reply
        return reply

    def _conclude(self, task: Sending) -> Reply | None:
        """Closes an attempt whose task has ended, and returns its reply if it gave one."""
        opened = self._live[task]
        if task.cancelled():  # its endpoint was drained while it waited
            self._close(task, "cancelled")
            self._hedge_at = self._now()
            return None
        try:
            task.result()
        except Fault as fault:
            self._fail(task, fault)
            return None
        self._close_and_learn(task, "ok", fault=None)
        for note in shortfalls.of(opened, self._forecaster):
            self._listener.degraded(note)
        for state, cause in self._out_of_use().items():
            if state is not opened.state:
                self._listener.degraded(f"Not in use: {state.endpoint.describe(cause)}.")
        attempt = opened.attempt
        endpoint = attempt.endpoint
        return Reply(attempt.text, attempt.finish or "stop", endpoint.name, endpoint.tier, attempt.tool_calls)

    def _fail(self, task: Sending, fault: Fault) -> None:
        opened = self._live[task]
        state = opened.state
        fault.__traceback__ = fault.__context__ = None  # their frames hold all that was read
        self._faults[state] = fault
        was_our_mistake = self._close_and_learn(task, fault.kind, fault)
        if self._can_ask_for_less(opened, fault):
            self._refuser = state
        elif not was_our_mistake:
            self._strike(state, fault)
        if opened.attempt.text.strip() and not self._call.restartable:
            raise ModelError(f"{state.endpoint.describe(fault)}.", "cut", state.endpoint.label)
        if opened.attempt.text:
            self._listener.restart()
        self._hedge_at = self._now()  # if an earlier attempt is still silent, it needs another hedge

    def _strike(self, state: EndpointState, fault: Fault) -> None:
        self._strikes[state] += MOST_STRIKES if fault.kind in REQUEST_FAULTS else 1
        if fault.kind in ("filtered", "rejected"):  # its other copies would say the same
            for copy in self._forecaster.states:
                if copy.endpoint.name == state.endpoint.name and copy is not state:
                    self._strikes[copy] += MOST_STRIKES

    def _can_ask_for_less(self, opened: OpenAttempt, fault: Fault) -> bool:
        sent = opened.attempt.options
        is_wrong_route = fault.kind == "denied" and "chat" in sent.blamed_by(str(fault))
        if opened.attempt.first_token_at is not None or not (fault.kind == "rejected" or is_wrong_route):
            return False
        has_set_effort = bool(self._call.effort or opened.state.endpoint.reasoning_effort)
        retries = self._retries.setdefault(opened.state, Retries())
        return retries.give_up_more(sent, str(fault), has_set_effort)

    def _drop(self, task: Sending, status: str) -> None:
        """Ends an attempt that has not failed. It is held against the endpoint only if it was overdue."""
        opened = self._live[task]
        if opened.attempt.first_token_at is not None:
            receipt = self._close(task, status)
            feedback.learn_latency(opened, receipt.usage, None, self._now())
        elif hedging.is_overdue(opened, self._now()):
            self._strikes[opened.state] += 1
            self._close_and_learn(task, status, Fault("stalled", "no first token came"))
        else:
            self._close(task, status)

    def _close(self, task: Sending, status: str) -> Receipt:
        # Never awaits, so that no cancellation can leave money reserved or a receipt unwritten.
        opened = self._live.pop(task)
        opened.waits.end(self._now())
        opened.state.record.unsent.discard(task)
        if not task.done():
            task.cancel()
        elif not task.cancelled():
            task.exception()  # or asyncio would log it as never retrieved
        return self._tracker.close(opened, status)

    def _close_and_learn(self, task: Sending, status: str, fault: Fault | None) -> bool:
        """True if the fault was ours, as `feedback.learn` says."""
        opened = self._live[task]
        receipt = self._close(task, status)
        return feedback.learn(self._forecaster, opened, receipt.usage, fault, self._now())

    def _pause_allowed_s(self, opened: OpenAttempt) -> float:
        """How long the attempt may be silent in mid-reply before it counts as stalled."""
        pause_s = opened.state.latency.longest_pause_s()
        if len(self._forecaster.states) == 1:  # there is nowhere else to go
            pause_s *= 5
        attempt = opened.attempt
        if attempt.thinks_unseen:
            pause_s += opened.state.latency.thinking_s(attempt.thinking.tokens or self._call.max_tokens)
        return pause_s

    def _next_check(self) -> float:
        oldest = next(iter(self._live.values()))
        if oldest.attempt.first_token_at is None:
            return min(self._ends_at, self._hedge_at, self._now() + self._pause_allowed_s(oldest))
        check_at = min(self._ends_at, oldest.attempt.heard_at + self._pause_allowed_s(oldest))
        if self._call.restartable:
            return check_at
        return min(check_at, self._now() + 1)  # an answer's speed is watched too

    def _check_clocks(self) -> None:
        if not self._live or self._now() >= self._ends_at:
            return
        task, oldest = next(iter(self._live.items()))
        if oldest.attempt.first_token_at is None:
            if self._now() >= self._hedge_at:
                self._hedge(oldest)
        elif self._now() >= oldest.attempt.heard_at + self._pause_allowed_s(oldest):
            self._fail(task, Fault("stalled", "it fell silent in mid-reply"))
        elif not self._call.restartable and self._is_too_slow(oldest):
            self._fail(task, Fault("too_slow", "it was writing too slowly for the deadline"))

    def _is_too_slow(self, opened: OpenAttempt) -> bool:
        """Whether the answer would miss the deadline at this speed, and another endpoint could finish it."""
        if self._call.avoid:  # a continuation is never moved again: each move leaves a seam in the text
            return False
        now = self._now()
        usual_tokens = self._router.lengths.usual(self._call.role, self._call.max_tokens)
        unwritten = hedging.unwritten(opened, usual_tokens, now)
        if unwritten is None:
            return False
        if now + unwritten.seconds <= self._ends_at:
            return False
        decision = self._decide()
        if decision is None:
            return False
        other = decision.candidate
        if other.state is opened.state or not other.state.latency.knows_speed:
            return False
        return hedging.takeover_s(other, unwritten.share) < min(unwritten.seconds * 0.9, self._ends_at - now)

    def _hedge(self, first: OpenAttempt) -> None:
        self._hedge_at = math.inf
        if len(self._live) >= _MOST_AT_ONCE or not first.decision.may_hedge:
            return
        decision = self._decide()
        if decision is None:
            return
        now = self._now()
        hedge_at = hedging.hedge_time(list(self._live.values()), decision.candidate, self._ends_at)
        if now < hedge_at:
            self._hedge_at = hedge_at
            return
        late = f"`{first.state.endpoint.label}` had sent nothing after {now - first.opened_at:.1f} s"
        self._launch(replace(decision, reason=f"{late}, so this is a hedge.", choice="hedge"))

    def _out_of_use(self) -> dict[EndpointState, Fault]:
        """The endpoints with faults that only the operator can mend."""
        denials = {state: fault for state, fault in self._faults.items() if fault.kind == "denied"}
        return denials | failure.lockouts(self._forecaster, self._now())

    def _failure(self) -> ModelError:
        now = self._now()
        candidates = self._forecaster.candidates(
            self._measured, now, seconds=self._ends_at - now, strikes=self._strikes
        )
        could_go_on = bool(candidates) and self._attempts < _MOST_ATTEMPTS
        return failure.explain(
            self._forecaster, self._measured, self._faults, now, self._ends_at, could_go_on
        )
