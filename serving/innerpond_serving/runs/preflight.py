"""Whether a debate can be run at all, and how much money to set aside for it."""

from decimal import ROUND_CEILING, Decimal

from innerpond.model import prompt_tokens, tool_tokens
from innerpond.panels.schema import Panel
from innerpond.planning import plan
from innerpond.prompting import calls
from innerpond.prompting.review.listing import as_seen_by
from innerpond.runtime.context import DebateContext
from innerpond.transcript import Transcript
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
    assert transcript.start is not None
    panel, cap = transcript.panel, max(session.usd_left, Decimal(0))
    context = DebateContext(as_seen_by(panel, transcript.start.request), session, lambda _: None, transcript)
    smallest = calls.least_calls(context, panel)
    needed = max(
        prompt_tokens(call.messages) + tool_tokens(call.tools) + call.max_tokens for call in smallest
    )
    if needed > (window := session.context_window()):
        message = (
            f"The messages are too long: an answer needs about {needed} tokens of context, "
            f"and the largest `context_window` that this request may use is {window}."
        )
        raise RequestError(400, "context_length_exceeded", message, "messages")
    if (least := sum(map(session.least_usd, smallest), Decimal(0))) > cap:
        least = (least + transcript.held_usd).quantize(Decimal("0.000001"), ROUND_CEILING)
        message = (
            f"No answer is sure to fit this cost cap. The least `max_cost_usd` that would do is {least}."
        )
        raise RequestError(400, "cost_cap_too_low", message, "innerpond.max_cost_usd")
    if not forecast:
        return Claim(least, cap, cap)
    if dearest:
        usd = plan.full_usd(context, dearest)
    else:
        quote = session.quote(calls.for_direct_answer(context, direct_tier(transcript.start.model)))
        usd = quote.most_usd if quote else 0
    return Claim(least, min(cap, max(least, Decimal(usd * _ROOM_FOR_RETRIES))), cap)
