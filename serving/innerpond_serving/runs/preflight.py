"""Whether a debate can be run at all, and how much money to set aside for it."""

from decimal import ROUND_CEILING, Decimal

from innerpond.evidence.pasted import without_pasted
from innerpond.model import Call, Privacy, prompt_tokens, tool_tokens
from innerpond.panels.schema import Panel
from innerpond.planning import plan
from innerpond.prompting import calls
from innerpond.runtime.affordability import least_usd
from innerpond.runtime.view import DebateView
from innerpond.transcript import Transcript
from innerpond_router.failure import ALL_DRAINED, NO_ENDPOINT
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_serving.catalog import direct_tier
from innerpond_serving.errors import RequestError
from innerpond_serving.store.quota import Claim

_ROOM_FOR_RETRIES = 1.5


def preflight(session: Session, transcript: Transcript, dearest: Panel | None, forecast: bool) -> Claim:
    """Raises `RequestError`. `dearest` is the panel that may come to run, which `auto` has yet to choose."""
    if not session.forecaster.states:
        message = "`privacy: local` needs an endpoint with an `engine` or `local: true`, and there is none."
        raise RequestError(400, "no_local_endpoint", message, "innerpond.privacy")
    check_not_drained(session.forecaster.router, session.forecaster.terms.privacy)
    start = transcript.start
    assert start is not None
    request = without_pasted(start.request, dearest)
    view = DebateView.of(request, transcript, session)
    smallest = calls.least_calls(view, transcript.panel)
    _check_room(smallest, view.largest_window)

    cap = max(session.usd_left, Decimal(0))
    least = least_usd(session, smallest)
    if least > cap:
        enough = (least + transcript.held_usd).quantize(Decimal("0.000001"), ROUND_CEILING)
        message = (
            f"No answer is sure to fit this cost cap. The least `max_cost_usd` that would do is {enough}."
        )
        raise RequestError(400, "cost_cap_too_low", message, "innerpond.max_cost_usd")
    # No forecast can price the evidence that will be gathered, or the findings that will be tested.
    is_open_ended = request.files or (dearest and (dearest.tools or dearest.protocol.reviews_code))
    if not forecast or is_open_ended:
        return Claim(least=least, wanted=cap, most=cap)

    if dearest:
        full_usd = plan.full_usd(session, view, dearest)
    else:
        quote = session.quote(calls.for_direct_answer(view, direct_tier(start.model)))
        full_usd = quote.most_usd if quote else 0
    wanted = max(least, Decimal(full_usd * _ROOM_FOR_RETRIES))
    return Claim(least=least, wanted=min(cap, wanted), most=cap)


def check_not_drained(router: Router, privacy: Privacy) -> None:
    if not router.serving(privacy):
        raise RequestError(503, NO_ENDPOINT, ALL_DRAINED)


def _check_room(smallest: list[Call], window: int) -> None:
    needed = max(
        prompt_tokens(call.messages) + tool_tokens(call.tools) + call.max_tokens for call in smallest
    )
    if needed > window:
        message = (
            f"The messages are too long: an answer needs about {needed} tokens of context, "
            f"and the largest `context_window` that this request may use is {window}."
        )
        raise RequestError(400, "context_length_exceeded", message, "messages")
