"""Opens and closes one debate's attempts: their money, their endpoints' load and the prompt cache."""

from collections import Counter
from dataclasses import dataclass

from innerpond.model import Call, Charge, Purchase, Receipt, Recorder, Reservation, Usage
from innerpond_router.forecast import Forecaster, MeasuredCall
from innerpond_router.meter import Meter
from innerpond_router.policy import Decision
from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.thinking import ThinkingFilter
from innerpond_router.state.endpoint_state import EndpointState


@dataclass(eq=False)
class OpenAttempt:
    """An attempt that holds money and a place on its endpoint."""

    attempt: Attempt
    decision: Decision
    measured: MeasuredCall
    reservation: Reservation
    reusable_tokens: int  # of its prompt, that the endpoint could have in its cache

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
        self._cached_parts: dict[EndpointState, int] = {}
        self._unanswered: Counter[EndpointState] = Counter()

    def open(self, decision: Decision, measured: MeasuredCall, recorder: Recorder) -> OpenAttempt:
        call = measured.call
        state = decision.candidate.state
        reservation = self.meter.reserve(_purchase(decision, measured), recorder)
        attempt = Attempt(
            endpoint=state.endpoint,
            call=call,
            thinking_tokens=decision.candidate.thinking_tokens,
            omits=state.capabilities.omits,
            cache_parts=self._parts_to_cache(call, state),
            filter=ThinkingFilter(state.capabilities.lone_close),
            affinity=self._affinity,
        )
        state.load += 1
        self._unanswered[state] += 1
        self.forecaster.models[call.side or call.role] = state.endpoint.model
        reusable_tokens = min(measured.shared_tokens, self.forecaster.warm_tokens.get(state, 0))
        return OpenAttempt(attempt, decision, measured, reservation, reusable_tokens)

    def note_first_token(self, opened: OpenAttempt) -> None:
        """The endpoint has read the prompt, so later calls can find it in its cache."""
        self._unanswered[opened.state] -= 1
        self._cached_parts[opened.state] = opened.attempt.cache_parts
        self.forecaster.warm_tokens[opened.state] = opened.measured.shared_tokens

    def close(self, opened: OpenAttempt, status: str) -> Receipt:
        opened.state.load -= 1
        if opened.attempt.first_token_at is None:
            self._unanswered[opened.state] -= 1
        return self.meter.settle(opened.reservation, self._charge(opened, status), opened.attempt.text)

    def _parts_to_cache(self, call: Call, state: EndpointState) -> int:
        shared_parts = len(call.messages[-1].parts) - 1
        if self._unanswered[state]:
            # A cache entry cannot be read until its writer's reply starts, so parallel calls write only one.
            return min(shared_parts, self._cached_parts.get(state, 0))
        return shared_parts

    def _charge(self, opened: OpenAttempt, status: str) -> Charge:
        attempt = opened.attempt
        usage = attempt.best_usage()
        cost_usd = attempt.cost_usd
        if cost_usd is None:
            cost_usd = attempt.endpoint.price.cost(usage)
        ttft_s = None
        if attempt.first_token_at is not None:
            ttft_s = attempt.first_token_at - opened.opened_at
        large = self.forecaster.router.large
        large_usd = None
        if status == "ok" and attempt.endpoint.tier != large.tier:
            large_usd = large.price.cost(usage)
        return Charge(
            status,
            usage,
            cost_usd,
            is_estimated=attempt.billed == "yes" and not attempt.is_exact,
            may_be_more=attempt.billed != "no" and not attempt.is_exact,
            ttft_s=ttft_s,
            large_usd=large_usd,
        )


def _purchase(decision: Decision, measured: MeasuredCall) -> Purchase:
    call = measured.call
    state = decision.candidate.state
    # After a crash nobody knows how far the reply got, so it is taken to have run to its cap.
    usage = Usage(measured.prompt_tokens, call.max_tokens)
    usd = state.worst_in * usage.prompt_tokens + state.worst_out * usage.completion_tokens
    return Purchase(
        turn=call.turn,
        role=call.role,
        endpoint=state.endpoint.name,
        model=state.endpoint.model,
        tier=state.endpoint.tier,
        reason=decision.reason,
        choice=decision.choice,
        most_usd=decision.candidate.most_usd,
        assumed_usage=usage,
        assumed_usd=min(decision.candidate.most_usd, usd),
    )
