"""Opens and closes one debate's attempts: their money, their endpoints' load and the prompt cache."""

from dataclasses import dataclass, field
from decimal import Decimal

from innerpond.model import Charge, Purchase, Receipt, Recorder, Reservation, Usage
from innerpond_router.forecast import Forecaster, MeasuredCall
from innerpond_router.meter import Meter
from innerpond_router.pacing import Pacing
from innerpond_router.policy import Decision
from innerpond_router.prompt_cache import CachePlan, PromptCache
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.options import Options
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.waits import Waits


@dataclass(eq=False)
class OpenAttempt:
    """An attempt that holds money and a place on its endpoint."""

    attempt: Attempt
    decision: Decision
    measured: MeasuredCall
    reservation: Reservation
    reusable_tokens: int  # of its prompt, that the endpoint could have in its cache
    cache: CachePlan
    pacing: Pacing
    waits: Waits = field(default_factory=Waits)

    @property
    def state(self) -> EndpointState:
        return self.decision.candidate.state

    @property
    def opened_at(self) -> float:
        return self.reservation.opened_at


class AttemptTracker:
    """Turns a routing decision into a metered attempt, and a finished attempt into a receipt."""

    def __init__(self, forecaster: Forecaster, meter: Meter, affinity: SessionAffinity) -> None:
        self.forecaster = forecaster
        self.meter = meter
        self.was_limited_by_cap = False  # an endpoint was passed over for its price
        self._affinity = affinity
        self._cache = PromptCache(may_wait=forecaster.terms.prefer != "latency")

    def open(self, decision: Decision, measured: MeasuredCall, recorder: Recorder) -> OpenAttempt:
        call = measured.call
        candidate = decision.candidate
        state = candidate.state
        reservation = self.meter.reserve(_purchase(decision, measured), recorder)
        cache = CachePlan()
        if "cache_marks" not in candidate.waived:
            cache = self._cache.plan(measured, state, candidate.thinking)
        reply_tokens = call.max_tokens + candidate.thinking.tokens
        pacing = Pacing(state, self.forecaster.tenant, measured.prompt_tokens, reply_tokens)
        usual_tokens = self.forecaster.router.lengths.usual(call.role, call.max_tokens)
        attempt = Attempt(
            endpoint=state.endpoint,
            call=call,
            most_prompt_tokens=candidate.most_prompt_tokens,
            thinking=candidate.thinking,
            options=Options(candidate.waived),
            cache_marks=cache.marks,
            schema_in_prompt=cache.schema_in_prompt,
            earlier_tool_contexts=candidate.tool_contexts,
            usual_tokens=usual_tokens + candidate.thinking.usual_tokens,
            affinity=self._affinity,
            on_rate_limits=pacing.note_headers,
        )
        state.add_load(self.forecaster.tenant, 1)
        self.forecaster.models[call.side or call.role] = state.endpoint.model
        self.forecaster.last_copies[state.endpoint.name] = state
        reusable_tokens = min(measured.shared_tokens, self.forecaster.warm_tokens.get(state, 0))
        return OpenAttempt(
            attempt=attempt,
            decision=decision,
            measured=measured,
            reservation=reservation,
            reusable_tokens=reusable_tokens,
            cache=cache,
            pacing=pacing,
        )

    def note_first_token(self, opened: OpenAttempt) -> None:
        """The endpoint has read the prompt, so later calls can find it in its cache."""
        self._cache.settle(opened.cache, was_read=True)
        self.forecaster.warm_tokens[opened.state] = opened.measured.shared_tokens
        self.forecaster.last_copies[opened.state.endpoint.name] = opened.state

    def close(self, opened: OpenAttempt, status: str) -> Receipt:
        attempt = opened.attempt
        opened.state.add_load(self.forecaster.tenant, -1)
        self._cache.settle(opened.cache, was_read=False)
        if attempt.price_tier:
            opened.state.note_price_tier(attempt.price_tier)
        charge = self._charge(opened, status)
        used_tokens = None
        if attempt.sent_at is not None and status != "unreachable":
            used_tokens = charge.usage.prompt_tokens + charge.usage.completion_tokens
        opened.pacing.close(used_tokens)
        return self.meter.settle(opened.reservation, charge, attempt.text, attempt.finish or "stop")

    def _charge(self, opened: OpenAttempt, status: str) -> Charge:
        attempt = opened.attempt
        usage = attempt.best_usage()
        cost_usd = attempt.cost_usd
        is_exact = attempt.is_exact
        if cost_usd is not None and cost_usd > _most_believable_usd(opened):
            cost_usd = opened.reservation.purchase.most_usd
            is_exact = False
        if cost_usd is None:
            endpoint = attempt.endpoint
            price_tier = attempt.price_tier or endpoint.price_tier
            cost_usd = endpoint.price.cost(usage) * endpoint.price_rate(price_tier)
        ttft_s = None
        if attempt.first_token_at is not None:
            ttft_s = attempt.first_token_at - opened.opened_at
        large = self.forecaster.router.large
        large_usd = None
        if status == "ok" and attempt.endpoint.tier != large.tier:
            large_usd = large.price.cost(usage)
        waited_for, waited_s = opened.waits.longest()
        return Charge(
            status,
            usage,
            cost_usd,
            is_estimated=attempt.billed == "yes" and not is_exact,
            may_be_more=attempt.billed != "no" and not is_exact,
            ttft_s=ttft_s,
            large_usd=large_usd,
            waited_for=waited_for,
            waited_s=waited_s,
        )


def _most_believable_usd(opened: OpenAttempt) -> Decimal:
    """A reseller's stated cost may be above its list, but not by this much."""
    return opened.reservation.purchase.most_usd * 4 + Decimal("0.01")


def _purchase(decision: Decision, measured: MeasuredCall) -> Purchase:
    call = measured.call
    state = decision.candidate.state
    # After a crash nobody knows how far the reply got, so it is taken to have run to its cap.
    usage = Usage(measured.prompt_tokens, call.max_tokens)
    usd = state.worst_in * usage.prompt_tokens + state.worst_out * usage.completion_tokens
    reason = decision.reason
    if state.endpoint.copy:
        reason += f" The copy is `{state.endpoint.label}`."
    return Purchase(
        turn=call.turn,
        role=call.role,
        endpoint=state.endpoint.name,
        model=state.endpoint.model,
        tier=state.endpoint.tier,
        reason=reason,
        choice=decision.choice,
        most_usd=decision.candidate.most_usd,
        assumed_usage=usage,
        assumed_usd=min(decision.candidate.most_usd, usd),
    )
