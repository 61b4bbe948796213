"""Fits what is left of a debate to the money and time that are left. Decided again before every step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from innerpond.model import CallLimits, Model
from innerpond.panels.schema import Panel
from innerpond.planning.estimate import Estimate, Estimator
from innerpond.planning.schedule import Step, remaining
from innerpond.planning.shapes import Shape, ladder
from innerpond.runtime.view import DebateView
from innerpond.transcript import is_scheduled

Shortage = Literal["budget", "deadline"]
PURPOSES = {"budget": "to stay within the cost cap", "deadline": "to meet the deadline"}
_MONEY_MARGIN = 1.01  # for rounding, since estimates are floats
_PLENTY_OF_MONEY = 3
_PLENTY_OF_TIME = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """The next step, and the limits that keep enough money and time for all that follows it."""

    step: Step | None  # None: write the report
    skipped: Sequence[Step]
    shape: Shape
    short_of: Shortage | None
    turn_limits: CallLimits
    report_limits: CallLimits
    moderates: bool  # a model does; that is given up along with the turns' length
    has_slack: bool  # in money, time and machines, for calls beside the turns
    estimate: Estimate


def make_plan(model: Model, view: DebateView, panel: Panel, last: Plan | None = None) -> Plan:
    """Plans the rest of the debate. Tiers that the `last` plan gave up stay so, or it would waver."""
    if last and _has_plenty(model, last):
        steps = remaining(panel, view)
        if steps and steps == last.shape.kept(steps, view):
            return _kept_to(last, steps)
    return _Planner(model, view, panel).plan(last.shape if last else Shape(panel.rounds))


def full_usd(model: Model, view: DebateView, panel: Panel) -> float:
    """About the least cap under which the rest of the debate would run in full."""
    return Estimator(model, view, panel, remaining(panel, view)).estimate(Shape(panel.rounds)).peak_usd


def _has_plenty(model: Model, last: Plan) -> bool:
    """Whether what is left would cover all of an earlier forecast, even if that was far too low."""
    forecast = last.estimate
    has_money = forecast.peak_usd * _PLENTY_OF_MONEY <= model.usd_left
    has_time = forecast.seconds * _PLENTY_OF_TIME <= model.seconds_left
    return has_money and has_time and last.short_of is None and not forecast.report.is_guess


def _kept_to(last: Plan, steps: Sequence[Step]) -> Plan:
    """The same plan, one step on. To price it again would take a prompt for every role."""
    keep_usd = max(last.turn_limits.keep_usd, Decimal(last.estimate.peak_usd))
    turn_limits = replace(last.turn_limits, keep_usd=keep_usd, steps_left=len(steps))
    return replace(last, step=steps[0], skipped=(), turn_limits=turn_limits)


class _Planner:
    """Walks down the ladder of shapes until one fits."""

    def __init__(self, model: Model, view: DebateView, panel: Panel) -> None:
        self._view = view
        self._panel = panel
        self._steps = remaining(panel, view)
        self._usd = float(model.usd_left)
        self._seconds = model.seconds_left
        self._estimator = Estimator(model, view, panel, self._steps)

    def plan(self, last: Shape) -> Plan:
        best = Shape(self._panel.rounds, tier_drop=last.tier_drop)
        was_over_budget = last.tier_drop > 0 and last.thrifty
        is_over_budget = was_over_budget or self._estimator.estimate(best).peak_usd > self._usd
        shape = self._first_that_fits(best, is_over_budget, self._seconds)
        estimate = self._estimator.estimate(shape)

        short_of: Shortage | None = None
        if shape != Shape(self._panel.rounds):
            # Where both are short, the cap is to blame only if more time would have changed nothing.
            is_the_cap = is_over_budget and shape == self._first_that_fits(best, is_over_budget, math.inf)
            short_of = "budget" if is_the_cap else "deadline"
        has_spare_money = short_of is None and 2 * estimate.peak_usd <= self._usd
        kept = shape.kept(self._steps, self._view)
        next_step = kept[0] if kept else None
        return Plan(
            step=next_step,
            skipped=self._skipped(next_step),
            moderates=self._panel.protocol.has_moderator and shape.turn_share == 1,
            shape=shape,
            short_of=short_of,
            turn_limits=self._turn_limits(shape, estimate, steps_left=len(kept)),
            report_limits=self._report_limits(shape, estimate),
            has_slack=has_spare_money and self._panel.profile.runs_side_calls,
            estimate=estimate,
        )

    def _skipped(self, next_step: Step | None) -> list[Step]:
        """What is passed over for good if this step runs now."""
        if next_step is None:
            return self._steps
        skipped = [step for step in self._steps if step.number < next_step.number]
        whole = self._steps[len(skipped)]
        left_out = [speaker for speaker in whole.speakers if speaker not in next_step.speakers]
        if left_out:
            skipped.append(whole.only(left_out))
        return skipped

    def _first_that_fits(self, best: Shape, is_over_budget: bool, seconds: float) -> Shape:
        has_begun = any(is_scheduled(turn) for turn in self._view.started)
        for shape in ladder(best, is_over_budget, self._view.rounds):
            if self._only_drafts(shape):
                continue
            estimate = self._estimator.estimate(shape)
            # With no speed learned yet, the first step is the way to find out.
            is_speed_unknown = estimate.report.is_guess and not has_begun
            if estimate.peak_usd <= self._usd and (is_speed_unknown or estimate.seconds <= seconds):
                return shape
        return Shape(rounds=0, tier_drop=best.tier_drop, thrifty=is_over_budget, report_share=0)

    def _only_drafts(self, shape: Shape) -> bool:
        """Drafts that nobody will check are worth less than giving their time and money to the writer."""
        is_cut_down = shape.rounds < self._panel.rounds
        speakers = [speaker for step in shape.kept(self._steps, self._view) for speaker in step.speakers]
        return is_cut_down and {speaker.stage.reply_format for speaker in speakers} == {"answer"}

    def _turn_limits(self, shape: Shape, estimate: Estimate, steps_left: int) -> CallLimits:
        # The next step may always start, but its retries may not eat into the report's money.
        conclusion_usd = estimate.report.most_usd + estimate.answer.most_usd
        keep_usd = min(conclusion_usd, self._usd - estimate.next_step_usd * _MONEY_MARGIN)
        keep_s = estimate.report.slow_s + estimate.answer.slow_s
        if estimate.report.is_guess:
            keep_s = min(keep_s, self._seconds * 2 / 3)
        return CallLimits(
            most_tier=shape.turn_tier,
            thrifty=shape.thrifty,
            keep_usd=max(self._estimator.least_usd, Decimal(keep_usd)),
            keep_s=keep_s,
            steps_left=steps_left,
        )

    def _report_limits(self, shape: Shape, estimate: Estimate) -> CallLimits:
        return CallLimits(
            most_tier=shape.report_tier,
            thrifty=shape.thrifty,
            keep_usd=self._estimator.least_answer_usd,
            keep_s=min(estimate.answer.slow_s, self._seconds / 2),
        )
