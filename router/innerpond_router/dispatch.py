"""Gets one call answered: sends it, hedges a late start, and moves it elsewhere when it fails.

This is the only layer that retries.
"""

import asyncio
import math
from collections import Counter
from dataclasses import replace
from decimal import Decimal

from innerpond.model import TIERS, Listener, ModelError, Reply, estimate_tokens
from innerpond_router.forecast import MOST_STRIKES, Measured
from innerpond_router.meter import Meter, Ticket
from innerpond_router.policy import Decision
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import OF_THE_REQUEST, Fault
from innerpond_router.state.endpoint_state import EndpointState

_MOST_ATTEMPTS = 8
_MOST_AT_ONCE = 3
_RETRY_PAUSE_S = 0.1


class Dispatch:
    def __init__(self, meter: Meter, measured: Measured, listener: Listener, ends_at: float) -> None:
        self._meter, self._forecaster = meter, meter.forecaster
        self._measured, self._call = measured, measured.call
        self._listener, self._ends_at = listener, ends_at
        self._now = asyncio.get_running_loop().time
        self._live: dict[asyncio.Task[None], Ticket] = {}
        self._strikes: Counter[EndpointState] = Counter()
        self._faults: dict[EndpointState, Fault] = {}
        self._attempts = 0
        self._hedge_at = math.inf

    async def run(self) -> Reply:
        try:
            while self._now() < self._ends_at:
                if not self._live:
                    if (decision := self._decide()) is None:
                        raise self._failure()
                    self._launch(replace(decision, choice="failover") if self._attempts else decision)
                timeout = max(self._next_check() - self._now(), 0.001)
                await asyncio.wait(self._live, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                if reply := self._collect():
                    return reply
                self._check_clocks()
            for task, ticket in list(self._live.items()):
                self._faults.setdefault(
                    ticket.state, Fault("stalled", "it had not finished when time ran out")
                )
                self._drop(task, "deadline")
            raise self._failure()
        finally:
            for task in list(self._live):
                self._settle(task, "cancelled")

    def _decide(self) -> Decision | None:
        if self._attempts >= _MOST_ATTEMPTS:
            return None
        seconds = self._ends_at - self._now()
        usd = max(self._meter.budget.left - self._call.keep_usd, Decimal(0))
        # An endpoint that is still silent is a worse bet than one that failed once.
        strikes = self._strikes + Counter({ticket.state: 2 for ticket in self._live.values()})
        able = self._forecaster.candidates(self._measured, self._now(), seconds, strikes)
        candidates = [candidate for candidate in able if candidate.most_usd <= usd]
        self._meter.was_limited_by_cap |= len(candidates) < len(able)
        if not candidates:
            return None
        need = self._forecaster.need(self._call, seconds)
        router = self._forecaster.router
        return router.policy(replace(need, may_explore=False) if strikes else need, candidates, router.rng)

    def _launch(self, decision: Decision) -> None:
        self._attempts += 1
        ticket = self._meter.open(decision, self._measured)
        self._listener.opened(self._meter.if_interrupted(ticket))
        ticket.attempt.on_first_token = self._select_winner
        ticket.attempt.on_text, ticket.attempt.on_restart = self._listener.text, self._listener.restart
        self._live[asyncio.create_task(self._send(ticket))] = ticket
        candidate, now = decision.candidate, self._now()
        patience = min(candidate.wait_s * 2 + candidate.tail_s, max(1.0, (self._ends_at - now) / 3))
        self._hedge_at = now + patience if decision.may_hedge else math.inf

    async def _send(self, ticket: Ticket) -> None:
        state, attempt = ticket.state, ticket.attempt
        await self._listener.recorded()
        pause = max(state.health.ready_at - self._now(), _RETRY_PAUSE_S * self._strikes[state])
        if pause > 0:
            await asyncio.sleep(pause)
        due_at = self._forecaster.router.urgency(
            self._call, self._meter.began_at, self._ends_at, state.latency.call_s
        )
        async with state.slots.place(due_at):
            attempt.sent_at = self._now()
            attempt.due_in_s = due_at - attempt.sent_at
            await self._forecaster.router.transport.send(attempt)
        attempt.end()

    def _select_winner(self, winner: Attempt) -> None:
        """The first attempt to produce a token keeps the call."""
        for task, ticket in list(self._live.items()):
            if ticket.attempt is winner:
                self._meter.answered(ticket)
            elif task.done():
                self._conclude(task)
            else:
                self._drop(task, "outrun")

    def _collect(self) -> Reply | None:
        replies = [self._conclude(task) for task in list(self._live) if task.done()]
        return next(filter(None, replies), None)

    def _conclude(self, task: asyncio.Task[None]) -> Reply | None:
        ticket = self._live[task]
        try:
            task.result()
        except Fault as fault:
            self._fail(task, fault)
            return None
        self._settle(task, "ok", learn=True)
        endpoint, call = ticket.attempt.endpoint, self._call
        if ticket.state.rank < min(TIERS.index(call.tier), self._forecaster.nearest(call.tier)):
            self._listener.degraded(
                f"The role {call.role} ran on the {endpoint.tier} tier, below {call.tier}."
            )
        for state, lockout in self._lockouts().items():
            self._listener.degraded(f"Not in use: {state.endpoint.describe(lockout)}.")
        attempt = ticket.attempt
        return Reply(attempt.text, attempt.finish or "stop", endpoint.name, endpoint.tier, attempt.tool_calls)

    def _fail(self, task: asyncio.Task[None], fault: Fault) -> None:
        ticket = self._live[task]
        self._faults[ticket.state] = fault
        if not self._settle(task, fault.kind, fault, learn=True):
            self._strikes[ticket.state] += MOST_STRIKES if fault.kind in OF_THE_REQUEST else 1
        if ticket.attempt.text.strip() and not self._call.restartable:
            raise ModelError(f"{ticket.state.endpoint.describe(fault)}.", "cut", ticket.state.endpoint.name)
        if ticket.attempt.text:
            self._listener.restart()
        self._hedge_at = self._now()  # if an earlier attempt is still silent, it needs another hedge

    def _drop(self, task: asyncio.Task[None], status: str) -> None:
        """Ends an attempt that has not failed. It is held against the endpoint only if it was overdue."""
        ticket = self._live[task]
        sent_at, candidate = ticket.attempt.sent_at, ticket.decision.candidate
        if (
            ticket.attempt.first_token_at is None
            and sent_at is not None
            and self._now() - sent_at >= candidate.tail_s
        ):
            self._strikes[ticket.state] += 1
            self._settle(task, status, Fault("stalled", "no first token came"), learn=True)
        else:
            self._settle(task, status)
            if ticket.attempt.first_token_at is not None:
                self._meter.learn_latency(ticket, ticket.attempt.best_usage(), None)

    def _settle(
        self, task: asyncio.Task[None], status: str, fault: Fault | None = None, learn: bool = False
    ) -> bool:
        # Never awaits, so that no cancellation can leave money reserved or a receipt unwritten.
        ticket = self._live.pop(task)
        if not task.cancel() and not task.cancelled():
            task.exception()
        receipt = self._meter.settle(ticket, status)
        self._listener.receipt(receipt, ticket.attempt.text)
        if receipt.cost_usd > ticket.decision.candidate.most_usd and self._meter.budget.left < 0:
            self._listener.degraded(
                f"`{receipt.endpoint}` charged more than its price and limit allow, past the cap."
            )
        return learn and self._meter.learn(ticket, receipt.usage, fault)

    def _pause_allowed_s(self, ticket: Ticket) -> float:
        has_others = len(self._forecaster.states) > 1
        return ticket.state.latency.longest_pause_s() * (1 if has_others else 5)

    def _next_check(self) -> float:
        ticket = next(iter(self._live.values()))
        if ticket.attempt.first_token_at is not None:
            pause_at = ticket.attempt.heard_at + self._pause_allowed_s(ticket)
            return min(self._ends_at, pause_at, math.inf if self._call.restartable else self._now() + 1)
        return min(self._ends_at, self._hedge_at, self._now() + self._pause_allowed_s(ticket))

    def _check_clocks(self) -> None:
        if not self._live or self._now() >= self._ends_at:
            return
        task, ticket = next(iter(self._live.items()))
        if ticket.attempt.first_token_at is None:
            if self._now() >= self._hedge_at:
                self._hedge(ticket)
        elif self._now() >= ticket.attempt.heard_at + self._pause_allowed_s(ticket):
            self._fail(task, Fault("stalled", "it fell silent in mid-reply"))
        elif not self._call.restartable and self._is_too_slow(ticket):
            self._fail(task, Fault("too_slow", "it was writing too slowly for the deadline"))

    def _is_too_slow(self, ticket: Ticket) -> bool:
        """Whether the answer would miss the deadline at this pace, and another endpoint could finish it."""
        attempt, now = ticket.attempt, self._now()
        elapsed = now - (attempt.first_token_at or now)
        written = max(1, estimate_tokens(attempt.text) * ticket.state.latency.token_scale)
        usual = self._forecaster.router.lengths.usual(self._call.role, self._call.max_tokens)
        share_left = 1 - written / min(usual * 1.25, self._call.max_tokens)
        # A continuation is never moved again: each move costs a seam in the text.
        if elapsed < 1.5 or not attempt.text or share_left <= 0 or self._call.avoid:
            return False
        needed = elapsed * share_left / (1 - share_left)
        if now + needed <= self._ends_at or (decision := self._decide()) is None:
            return False
        other = decision.candidate
        other_s = other.wait_s + other.run_s * share_left * 1.25 + other.state.latency.first_token_s
        is_known = other.state is not ticket.state and other.state.latency.knows_speed
        return is_known and other_s < min(needed * 0.9, self._ends_at - now)

    def _hedge(self, first: Ticket) -> None:
        self._hedge_at = math.inf
        if (
            len(self._live) >= _MOST_AT_ONCE
            or not first.decision.may_hedge
            or not (decision := self._decide())
        ):
            return
        backup, now = decision.candidate, self._now()
        is_same = any(backup.state is ticket.state for ticket in self._live.values())
        if is_same and (backup.wait_s > 0 or backup.state.endpoint.preset.slow_prefill):
            return  # it is busy, and a second copy would only slow it
        if is_same or backup.is_broken or backup.state.rank < first.state.rank:
            # A poor second is worth calling only once the first looks lost, or time is running out.
            newest = list(self._live.values())[-1]
            lost_at = (
                newest.opened_at + newest.decision.candidate.wait_s + 3 * newest.decision.candidate.tail_s
            )
            last_chance = max(
                self._ends_at - 2 * (backup.wait_s + backup.run_s), (2 * first.opened_at + self._ends_at) / 3
            )
            if now < (later := min(lost_at, last_chance)):
                self._hedge_at = later
                return
        late = f"`{first.state.endpoint.name}` had sent nothing after {now - first.opened_at:.1f} s"
        self._launch(replace(decision, reason=f"{late}, so this is a hedge.", choice="hedge"))

    def _lockouts(self) -> dict[EndpointState, Fault]:
        now = self._now()
        healths = ((state, state.health) for state in self._forecaster.states)
        return {
            state: health.lockout for state, health in healths if health.lockout and now < health.locked_until
        }

    def _failure(self) -> ModelError:
        faults = self._lockouts() | self._faults
        causes = [state.endpoint.describe(fault) for state, fault in faults.items()]
        last = next((state.endpoint.name for state in reversed(faults)), "")
        kinds = {fault.kind for fault in faults.values()}
        now = self._now()
        limited = [
            state for state in self._forecaster.states if state.health.ready_at > now and state not in faults
        ]
        causes += [
            f"endpoint `{state.endpoint.name}` is rate-limited for {state.health.ready_at - now:.0f} s"
            for state in limited
        ]
        if now >= self._ends_at:
            code, causes = "deadline", ["time ran out", *causes]
        elif (
            self._attempts < _MOST_ATTEMPTS
            and not limited
            and self._forecaster.candidates(
                self._measured, now, seconds=self._ends_at - now, strikes=self._strikes
            )
        ):
            code, causes = "budget", ["the money left covers no further call", *causes]
        elif not causes or "context_overflow" in kinds:
            code, causes = "context_length_exceeded", ["the prompt is too long", *causes]
        else:
            code = "rejected" if kinds and kinds <= OF_THE_REQUEST else "provider_error"
        return ModelError("; ".join(causes) + ".", code, last)
