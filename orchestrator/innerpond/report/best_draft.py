"""Picks the best of the whole answers that speakers have drafted, for when no writer can amend it."""

import re
from collections import Counter

from innerpond.events import TurnFinished
from innerpond.model import TIERS, tiers_up_to
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan
from innerpond.prompting.speakers import is_draft
from innerpond.runtime.context import DebateContext
from innerpond.text import json_validation

_VOTE = re.compile(r"(?:best|最佳)\W{0,8}(T\d+)", re.IGNORECASE)


async def choose(context: DebateContext, panel: Panel) -> TurnFinished | None:
    """The best draft: a whole one before a cut one, then by the reviewers' votes, then by its model."""
    form = context.request.response_format
    drafts = []
    votes: Counter[str] = Counter()
    for finished in context.transcript.spoken:
        if not is_draft(panel, finished):
            votes.update(_VOTE.findall(finished.text)[-1:])
        elif not (form and await json_validation.fault_in(finished.text, form, context.request.stop)):
            drafts.append(finished)
    return min(drafts, key=lambda draft: (draft.is_cut, -votes[draft.turn.id]), default=None)


def beats_the_writer(context: DebateContext, panel: Panel, plan: Plan, draft: TurnFinished) -> bool:
    """Whether the terms leave only for a writer that is weaker, or has less room, or has nothing to add."""
    if plan.short_of is None or draft.is_cut:
        return False
    tiers = [receipt.tier for receipt in context.transcript.receipts if receipt.turn == draft.turn.id]
    allowed = tiers_up_to(plan.report_limits.most_tier)
    writer_rank = max((TIERS.index(tier) for tier in allowed if context.model.has_tier(tier)), default=0)
    draft_rank = TIERS.index(tiers[-1]) if tiers else 0
    if writer_rank != draft_rank:
        return writer_rank < draft_rank
    has_reviews = any(not is_draft(panel, finished) for finished in context.transcript.spoken)
    return plan.shape.report_share < 1 or not has_reviews
