"""What a request is likely to cost and how long it will take, worked out without calling a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from innerpond.changes.parsing import read_change
from innerpond.model import Model, Quote, Tier
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Shortage, full_usd, make_plan
from innerpond.prompting import calls
from innerpond.reading.opening import SHORT_TOKENS
from innerpond.review.planning import ReviewPlanner, calls_at_once
from innerpond.runtime.view import DebateView
from innerpond.sources import Evidence, OpenedFile

_TOKENS_PER_WORD = 1.4  # of the filler, as prompts are measured


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    """What to expect, from the same quotes that will plan the run."""

    usd: float
    seconds: float | None  # None until some endpoint's speed is known
    short_of: Shortage | None = None  # what it will be cut down for
    full_cap_usd: float | None = None  # about the least cap under which it would run in full
    is_open_ended: bool = False  # tool calls or second looks at findings come on top


async def forecast(
    model: Model, view: DebateView, panel: Panel | None, tier: Tier, files: Sequence[OpenedFile]
) -> Forecast:
    """Without a panel, it is for a direct answer from the `tier`."""
    if panel and panel.protocol.reviews_code:
        return await _of_review(model, view, panel)
    view = _supposing_read(view, panel, files)
    if panel is None:
        quote = model.quote(calls.for_direct_answer(view, tier))
        return _of_calls([quote] if quote else [], at_once=1)
    plan = make_plan(model, view, panel)
    estimate = plan.estimate
    return Forecast(
        usd=min(estimate.usual_usd, float(model.usd_left)),
        seconds=None if estimate.report.is_guess else min(estimate.usual_s, model.seconds_left),
        short_of=plan.short_of,
        full_cap_usd=full_usd(model, view, panel),
        is_open_ended=bool(panel.tools),
    )


def _supposing_read(view: DebateView, panel: Panel | None, files: Sequence[OpenedFile]) -> DebateView:
    """Filler stands for the files, or for the passages that searches of them would find."""
    if not files:
        return view
    tokens = sum(file.tokens for file in files)
    is_read_whole = tokens < view.largest_window
    if panel and panel.protocol.searches:
        is_read_whole &= tokens <= SHORT_TOKENS * panel.profile.reading_share
    if is_read_whole:
        request = replace(view.request, documents="word " * int(tokens / _TOKENS_PER_WORD))
        return replace(view, request=request, evidence=Evidence(tuple(files), "whole"))
    return replace(view, evidence=Evidence(tuple(files), "searched"), is_forecast=True)


async def _of_review(model: Model, view: DebateView, panel: Panel) -> Forecast:
    planner = ReviewPlanner(model, view, panel, read_change(view.request.question))
    plan = await planner.plan()
    quotes = await planner.quotes(plan)
    return replace(_of_calls(quotes, calls_at_once(panel)), short_of=plan.short_of, is_open_ended=True)


def _of_calls(quotes: Sequence[Quote], at_once: int) -> Forecast:
    seconds = None
    if quotes and not quotes[0].is_guess:
        seconds = math.ceil(len(quotes) / at_once) * max(quote.seconds for quote in quotes)
    return Forecast(usd=sum(quote.usd for quote in quotes), seconds=seconds)
