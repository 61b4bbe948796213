"""The orchestrator's one entry: it chooses between a debate, a review, `auto` and a direct answer."""

from innerpond.auto.cascade import AutoChoices, run_auto
from innerpond.auto.small_talk import answer_small_talk, reason_not_to_debate
from innerpond.debate.loop import run_debate
from innerpond.events import DebateCompleted, DebateWaiting
from innerpond.model import Tier
from innerpond.panels.schema import Panel
from innerpond.reading.opening import set_pasted_aside
from innerpond.report.answer import answer_directly, answer_on_advice
from innerpond.review.loop import run_review
from innerpond.runtime.context import DebateContext

Fallback = AutoChoices | Tier  # for a request that has no panel: let `auto` choose, or ask this tier


async def respond(context: DebateContext, fallback: Fallback) -> DebateCompleted | DebateWaiting:
    """Raises `ModelError`. The transcript's panel is the one requested, or that `auto` chose earlier."""
    panel = context.transcript.panel
    advice = context.transcript.advice
    set_pasted_aside(context, panel)
    if panel and advice and advice.is_carried:
        return await answer_on_advice(context, panel, advice)
    if context.request.begun_reply and (panel or isinstance(fallback, AutoChoices)):
        return await answer_small_talk(context, "This only asks for the last answer to be continued.")
    if panel:
        reason = await reason_not_to_debate(context, panel)
        if reason:
            return await answer_small_talk(context, reason)
        return await run_panel(context, panel)
    if isinstance(fallback, AutoChoices):
        outcome = await run_auto(context, fallback)
        if isinstance(outcome, Panel):
            return await run_panel(context, outcome)
        return outcome
    return await answer_directly(context, fallback, searches_long=False)


async def run_panel(context: DebateContext, panel: Panel) -> DebateCompleted | DebateWaiting:
    """Starts or resumes the panel's work: a review or a debate, as its protocol says."""
    if panel.protocol.reviews_code:
        return await run_review(context, panel)
    return await run_debate(context, panel)
