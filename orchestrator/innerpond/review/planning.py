"""Fits a review to the context windows, the cap and the deadline. Covering every file comes first."""

import asyncio
import math
from collections.abc import Iterator
from dataclasses import replace

from innerpond.changes.change import Change
from innerpond.changes.parts import Part, split
from innerpond.events import ReviewPlanned
from innerpond.model import TIERS, CallLimits, Model, Quote, Tier, prompt_tokens
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Shortage
from innerpond.prompting import reviewing
from innerpond.prompting.reviewing import LEAST_PART_TOKENS, ReviewCalls, reviewers_of
from innerpond.runtime.view import DebateView

_MOST_PART_TOKENS = 12_000  # more would fit many models, but they read it less closely
_SHARE_OF_ROOM = 0.7  # code has more tokens than its length suggests
_FOR_SECOND_LOOKS = 1.25


def calls_at_once(panel: Panel) -> int:
    return 16 if panel.profile.runs_side_calls else 4


class ReviewPlanner:
    """Prices ways to review a change, from the router's quotes."""

    def __init__(self, model: Model, view: DebateView, panel: Panel, change: Change) -> None:
        self._model = model
        self._view = view
        self._panel = panel
        self._change = change
        self._calls = ReviewCalls(panel, change)
        [self._combined] = reviewers_of(panel, is_combined=True)
        self._parts_by_size: dict[int, list[Part]] = {}

    async def plan(self) -> ReviewPlanned:
        """The fullest plan that fits the terms. If none does, the cheapest, which covers the most."""
        short_of: Shortage | None = None
        for plan in self._ladder():
            lacking = await self._lacking(plan)
            if lacking is None:
                break
            short_of = lacking
        return replace(plan, short_of=short_of)

    async def quotes(self, plan: ReviewPlanned) -> list[Quote]:
        """One for each reviewer's first look at each part."""
        reviewers = reviewers_of(self._panel, plan.is_combined)
        limits = CallLimits(most_tier=plan.most_tier, thrifty=plan.thrifty)
        quotes = []
        for part in await self._parts(plan.part_tokens):
            await asyncio.sleep(0)  # a large change must not hold up other debates
            call = self._calls.first_look(self._view, reviewers[0], part)
            quote = self._model.quote(replace(call, limits=limits))
            if quote:
                quotes += [quote] * len(reviewers)
        return quotes

    def _ladder(self) -> Iterator[ReviewPlanned]:
        """Plans from the fullest down. It gives up separate reviewers, then large parts, then the tier."""
        role = self._combined.role
        tiers = TIERS[TIERS.index(role.least_tier) : TIERS.index(role.tier) + 1]
        for tier in reversed(tiers):
            full = ReviewPlanned(self._part_tokens(tier), most_tier=tier)
            if tier == role.tier:
                yield replace(full, most_tier="large")
                yield replace(full, thrifty=True)
            # A smaller part reserves less money for its worst case.
            for part_tokens in (full.part_tokens, max(full.part_tokens // 4, LEAST_PART_TOKENS)):
                yield replace(full, thrifty=True, is_combined=True, part_tokens=part_tokens)

    async def _lacking(self, plan: ReviewPlanned) -> Shortage | None:
        """What the plan would run short of, or None if it fits the terms."""
        quotes = await self.quotes(plan)
        if not quotes:
            return None
        costs = sorted(quote.usd for quote in quotes)
        peak_usd = sum(costs[:-1]) * _FOR_SECOND_LOOKS + max(quote.most_usd for quote in quotes)
        if peak_usd > self._model.usd_left:
            return "budget"
        waves = math.ceil(len(costs) / calls_at_once(self._panel))
        seconds = waves * max(quote.seconds for quote in quotes)
        if seconds > self._model.seconds_left and not quotes[0].is_guess:
            return "deadline"
        return None

    async def _parts(self, part_tokens: int) -> list[Part]:
        """The change in parts of this size. Several plans share a size, so it is split once for each."""
        if part_tokens not in self._parts_by_size:
            parts = []
            for part in split(self._change.to_review, part_tokens):
                await asyncio.sleep(0)
                parts.append(part)
            self._parts_by_size[part_tokens] = parts
        return self._parts_by_size[part_tokens]

    def _part_tokens(self, tier: Tier) -> int:
        call = self._calls.first_look(self._view, self._combined, Part(1, ()))
        taken = prompt_tokens(call.messages) + call.max_tokens
        taken += sum(self._panel.roles[name].max_tokens for name in self._panel.with_duty("brief"))
        if self._panel.tools:
            taken += 2 * reviewing.RESULT_TOKENS  # for their descriptions too
        window = self._view.context_windows[tier]
        if window < taken + LEAST_PART_TOKENS:
            window = self._view.largest_window
        return max(min(int((window - taken) * _SHARE_OF_ROOM), _MOST_PART_TOKENS), LEAST_PART_TOKENS)
