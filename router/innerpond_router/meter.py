"""Opens and settles attempts: the money, the receipt, and what each one teaches."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal

from innerpond.model import Receipt, Usage, estimate_tokens
from innerpond_router.budget import Budget
from innerpond_router.forecast import Forecaster, Measured
from innerpond_router.policy import Decision
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import FINAL, Fault
from innerpond_router.providers.thinking import ThinkingFilter
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.state.latency import blend

log = logging.getLogger("innerpond")


@dataclass(eq=False)
class Ticket:
    """An attempt that holds money and a place on its endpoint."""

    attempt: Attempt
    decision: Decision
    measured: Measured
    opened_at: float
    reusable_tokens: int
    id: int

    @property
    def state(self) -> EndpointState:
        return self.decision.candidate.state


class Meter:
    def __init__(
        self, forecaster: Forecaster, budget: Budget, began_at: float, affinity: SessionAffinity
    ) -> None:
        self.forecaster, self.budget, self.began_at, self._affinity = forecaster, budget, began_at, affinity
        self.attempts = 0
        self._now = asyncio.get_running_loop().time
        self.was_limited_by_cap = False  # an endpoint was passed over for its price
        self._warm_parts: dict[EndpointState, int] = {}
        self._unanswered: Counter[EndpointState] = Counter()

    def open(self, decision: Decision, measured: Measured) -> Ticket:
        call, state = measured.call, decision.candidate.state
        self.budget.reserve(decision.candidate.most_usd)
        state.load += 1
        shared = len(call.messages[-1].parts) - 1
        # A cache entry cannot be read until its writer's reply starts, so parallel calls write only one.
        cache_parts = min(shared, self._warm_parts.get(state, 0)) if self._unanswered[state] else shared
        self._unanswered[state] += 1
        self.forecaster.models[call.role] = state.endpoint.model
        attempt = Attempt(
            state.endpoint,
            call,
            decision.candidate.thinking_tokens,
            state.capabilities.omits,
            cache_parts,
            ThinkingFilter(state.capabilities.lone_close),
            self._affinity,
        )
        reusable = min(measured.shared_tokens, self.forecaster.warm_tokens.get(state, 0))
        self.attempts += 1
        return Ticket(attempt, decision, measured, self._now(), reusable, self.attempts)

    def if_interrupted(self, ticket: Ticket) -> Receipt:
        """Nobody would know how far the reply got, so it is taken to have run to its cap."""
        usage = Usage(ticket.measured.prompt_tokens, ticket.attempt.call.max_tokens)
        state, most = ticket.state, ticket.decision.candidate.most_usd
        cost = min(most, state.worst_in * usage.prompt_tokens + state.worst_out * usage.completion_tokens)
        return replace(self._receipt(ticket, "interrupted", usage, cost, most), estimated=True)

    def answered(self, ticket: Ticket) -> None:
        self._unanswered[ticket.state] -= 1
        self._warm_parts[ticket.state] = ticket.attempt.cache_parts
        self.forecaster.warm_tokens[ticket.state] = ticket.measured.shared_tokens

    def settle(self, ticket: Ticket, status: str) -> Receipt:
        attempt, endpoint = ticket.attempt, ticket.attempt.endpoint
        ticket.state.load -= 1
        self._unanswered[ticket.state] -= attempt.first_token_at is None
        usage = attempt.best_usage()
        cost = endpoint.price.cost(usage) if attempt.cost_usd is None else attempt.cost_usd
        reserved = ticket.decision.candidate.most_usd
        # What an unfinished call cost is not known, so the cap goes on counting its worst case.
        unknown = reserved if attempt.billed != "no" and not attempt.is_exact else Decimal(0)
        self.budget.settle(reserved, max(cost, unknown))
        return self._receipt(ticket, status, usage, cost, max(cost, unknown))

    def _receipt(self, ticket: Ticket, status: str, usage: Usage, cost: Decimal, held: Decimal) -> Receipt:
        attempt, endpoint = ticket.attempt, ticket.attempt.endpoint
        large = self.forecaster.router.large
        return Receipt(
            turn=attempt.call.turn,
            role=attempt.call.role,
            endpoint=endpoint.name,
            model=endpoint.model,
            tier=endpoint.tier,
            reason=ticket.decision.reason,
            status=status,
            usage=usage,
            estimated=attempt.billed == "yes" and not attempt.is_exact,
            cost_usd=cost,
            start_s=ticket.opened_at - self.began_at,
            ttft_s=None if attempt.first_token_at is None else attempt.first_token_at - ticket.opened_at,
            duration_s=self._now() - ticket.opened_at,
            id=ticket.id,
            choice=ticket.decision.choice,
            held_usd=held,
            large_usd=large.price.cost(usage) if status == "ok" and endpoint.tier != large.tier else cost,
        )

    def learn(self, ticket: Ticket, usage: Usage, fault: Fault | None) -> bool:
        """True if the fault came of a wrong guess of ours, now corrected, and not of the endpoint."""
        attempt, state, now = ticket.attempt, ticket.state, self._now()
        thinking = usage.reasoning_tokens
        if not thinking and (attempt.thought_apart or attempt.filter.thought):
            thinking = max(0, usage.completion_tokens - estimate_tokens(attempt.text))
        self.learn_latency(ticket, usage, fault)
        if attempt.finish and state.capabilities.observe(attempt, thinking):
            return True
        if fault is None:
            state.health.succeed(now)
            said = max(1, usage.completion_tokens - thinking)
            self.forecaster.router.lengths.observe(attempt.call.role, attempt.call.max_tokens, said)
            return False
        if fault.kind == "context_overflow":
            tried = ticket.measured.prompt_tokens * 3 // 4 + attempt.call.max_tokens
            self.forecaster.windows[state] = min(self.forecaster.windows[state], tried)
        elif fault.kind in FINAL:
            log.error("%s", state.endpoint.describe(fault))
        state.health.fail(fault, now)
        return fault.kind == "rejected" and state.capabilities.observe_refusal(attempt, fault)

    def learn_latency(self, ticket: Ticket, usage: Usage, fault: Fault | None) -> None:
        attempt, latency, now = ticket.attempt, ticket.state.latency, self._now()
        sent, first = attempt.sent_at, attempt.first_token_at
        if sent is None or (first is None and fault and fault.kind != "stalled"):
            latency.seen_at = now
            return
        idle_s = now - latency.seen_at
        # For a call that never spoke, the time that we waited is all we know.
        latency.observe_wait(
            (now if first is None else first) - sent, ticket.decision.candidate.fresh_tokens, now
        )
        if first is not None and (fault is None or fault.kind == "too_slow"):
            tokens = usage.completion_tokens * (1 if attempt.is_exact else latency.token_scale)
            latency.observe_speed(now - first, tokens, idle_s)
        if first is not None and fault is None and attempt.is_exact:
            scale = (usage.completion_tokens - usage.reasoning_tokens) / estimate_tokens(attempt.text)
            latency.token_scale = blend(latency.token_scale, scale, 0)
            latency.call_s = blend(latency.call_s, now - sent, idle_s)
            if ticket.reusable_tokens > 100:
                share = min(1.0, usage.cached_tokens / ticket.reusable_tokens)
                latency.cache_share = blend(latency.cache_share, share, 0)
