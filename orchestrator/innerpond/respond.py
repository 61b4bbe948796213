"""The orchestrator's one entry: it chooses between a debate, `auto` and a direct answer."""

from innerpond.auto.cascade import AutoChoices, run_auto
from innerpond.debate.loop import run_debate
from innerpond.events import DebateCompleted, DebateWaiting
from innerpond.model import Tier
from innerpond.report.answer import answer_directly
from innerpond.runtime.context import DebateContext

Fallback = AutoChoices | Tier  # for a request that has no panel: let `auto` choose, or ask this tier


async def respond(context: DebateContext, fallback: Fallback) -> DebateCompleted | DebateWaiting:
    """Raises `ModelError`. The transcript's panel is the one requested, or that `auto` chose earlier."""
    if context.transcript.panel:
        return await run_debate(context, context.transcript.panel)
    if isinstance(fallback, AutoChoices):
        return await run_auto(context, fallback)
    return await answer_directly(context, fallback)
