"""Says why no endpoint answered a call."""

from collections.abc import Mapping

from innerpond.model import ModelError
from innerpond_router.forecast import Forecaster, MeasuredCall
from innerpond_router.providers.faults import REQUEST_FAULTS, Fault
from innerpond_router.state.endpoint_state import EndpointState

NO_ENDPOINT = "no_endpoint"
ALL_DRAINED = "Every endpoint that this request may use is drained. An administrator can restore one."


def lockouts(forecaster: Forecaster, now: float) -> dict[EndpointState, Fault]:
    """The endpoints that are left alone for a bad key or an empty account."""
    found = {}
    for state in forecaster.states:
        if state.health.lockout and now < state.health.locked_until:
            found[state] = state.health.lockout
    return found


def explain(
    forecaster: Forecaster,
    measured: MeasuredCall,
    own_faults: Mapping[EndpointState, Fault],
    now: float,
    ends_at: float,
    could_go_on: bool,
) -> ModelError:
    """The call's error, with the cause for each endpoint.

    `could_go_on` says that an endpoint was left to try, so that only its price or its rate limit stopped it.
    """
    if not forecaster.router.serving(forecaster.terms.privacy):
        return ModelError(ALL_DRAINED, NO_ENDPOINT)
    faults = lockouts(forecaster, now) | dict(own_faults)
    causes = [state.endpoint.describe(fault) for state, fault in faults.items()]
    is_rate_limited = False
    for state in forecaster.states:
        wait_s = state.health.ready_at - now
        turn_s = state.rate_wait_s(now, forecaster.tenant, measured.prompt_tokens, measured.call.max_tokens)
        if turn_s > max(0.0, ends_at - now) or (turn_s > 0 and not could_go_on):
            wait_s = max(wait_s, turn_s)
        if wait_s > 0 and state not in faults:
            is_rate_limited = True
            causes.append(f"endpoint `{state.endpoint.label}` is rate-limited for {wait_s:.0f} s")
    kinds = {fault.kind for fault in faults.values()}

    code = "provider_error"
    if now >= ends_at:
        code = "deadline"
        causes.insert(0, "time ran out")
    elif could_go_on and not is_rate_limited:
        code = "budget"
        causes.insert(0, "the money left covers no further call")
    elif not causes or "context_overflow" in kinds:
        code = "context_length_exceeded"
        causes.insert(0, "the prompt is too long")
    elif kinds and kinds <= REQUEST_FAULTS - {"denied"}:
        code = "rejected"
    last_tried = list(faults)[-1].endpoint.label if faults else ""
    return ModelError("; ".join(causes) + ".", code, last_tried)
