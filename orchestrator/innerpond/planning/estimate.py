"""What the rest of a debate would cost, in money and time, in a given shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from innerpond.model import Call, CallLimits, Model, Quote, Tier
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import Step
from innerpond.planning.shapes import Shape
from innerpond.prompting import calls
from innerpond.prompting.speakers import Speaker
from innerpond.runtime import affordability
from innerpond.runtime.view import DebateView

_TIME_MARGIN = 1.15
_FREE = Quote(
    tokens=0,
    usd=0,
    most_usd=0,
    usd_per_token=0,
    most_usd_per_token=0,
    spare_usd=0,
    headroom_usd=0,
    seconds=0,
    slow_s=0,
    is_guess=False,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """The forecast for one shape."""

    peak_usd: float  # the most that is spent and reserved at once
    seconds: float  # with a margin, for planning
    usual_usd: float
    usual_s: float
    next_step_usd: float  # that it reserves
    report: Quote
    answer: Quote


class Estimator:
    """Prices shapes with the router's quotes. A prompt is slow to build, so each quote is kept."""

    def __init__(self, model: Model, view: DebateView, panel: Panel, steps: Sequence[Step]) -> None:
        self._model = model
        self._view = replace(view, is_forecast=True) if view.evidence.is_searched else view
        self._panel = panel
        self._steps = steps
        self._estimates: dict[Shape, Estimate] = {}
        self._turn_quotes: dict[tuple[object, ...], Quote] = {}
        self._conclusion_quotes: dict[tuple[Tier, bool, float], tuple[Quote, Quote]] = {}
        report, *answer = calls.least_calls(view, panel)
        # What the smallest report and answer need, and the answer alone.
        self.least_answer_usd = affordability.least_usd(model, answer)
        self.least_usd = model.least_usd(report) + self.least_answer_usd

    def estimate(self, shape: Shape) -> Estimate:
        if shape not in self._estimates:
            self._estimates[shape] = self._add_up(shape)
        return self._estimates[shape]

    def _add_up(self, shape: Shape) -> Estimate:
        spent_usd = 0.0
        peak_usd = 0.0
        seconds = 0.0
        added_tokens = 0.0  # of turns still to come, which each later prompt will quote
        reservations = []
        for step in shape.kept(self._steps, self._view):
            quotes = [self._turn_quote(speaker, shape) for speaker in step.speakers]
            added_usd = added_tokens * sum(quote.usd_per_token for quote in quotes)
            reservations.append(sum(_reserved_usd(quote, added_tokens) for quote in quotes))
            peak_usd = max(peak_usd, spent_usd + reservations[-1] + float(self.least_usd))
            spent_usd += sum(quote.usd for quote in quotes) + added_usd
            seconds += max(quote.seconds for quote in quotes)
            added_tokens += sum(quote.tokens for quote in quotes)

        report, answer = self._report_and_answer_quotes(shape)
        conclusion_usd = _reserved_usd(report, added_tokens) + answer.most_usd
        usual_usd = spent_usd + report.usd + added_tokens * report.usd_per_token + answer.usd
        usual_s = seconds + report.seconds + answer.seconds
        if reservations:  # turns may run only if the report would still be in time on a bad day
            seconds += report.slow_s + answer.slow_s
        else:
            seconds += (report.seconds + answer.seconds) * _TIME_MARGIN
        return Estimate(
            peak_usd=max(peak_usd, spent_usd + conclusion_usd),
            seconds=seconds,
            usual_usd=usual_usd,
            usual_s=usual_s,
            next_step_usd=reservations[0] if reservations else 0,
            report=report,
            answer=answer,
        )

    def _turn_quote(self, speaker: Speaker, shape: Shape) -> Quote:
        """A role's next turn stands for its later ones, whose tasks are of much the same length."""
        key = (
            speaker.role,
            speaker.model,
            speaker.stage.most_tokens,
            speaker.stage.reply_format,
            self._view.evidence.is_searched and speaker.stage.passage_tokens,
            shape.turn_tier,
            shape.thrifty,
            shape.turn_share,
        )
        if key not in self._turn_quotes:
            call = calls.for_turn(self._view, self._panel, speaker, shape.turn_share)
            quote = self._quote(call, shape.turn_tier, shape)
            if shape.turn_share < 1:  # a shortened turn is likely to use all its room
                quote = replace(quote, tokens=call.max_tokens)
            self._turn_quotes[key] = quote
        return self._turn_quotes[key]

    def _report_and_answer_quotes(self, shape: Shape) -> tuple[Quote, Quote]:
        key = (shape.report_tier, shape.thrifty, shape.report_share)
        if key not in self._conclusion_quotes:
            report = calls.for_report(self._view, self._panel, calls.ReportTask(share=shape.report_share))
            answer_quote = _FREE
            if calls.needs_answer(self._view.request, self._panel):
                answer = calls.for_answer(self._view, self._panel, report="word " * report.max_tokens)
                answer_quote = self._quote(answer, shape.report_tier, shape)
            quote = self._quote(report, shape.report_tier, shape)
            is_of_usual_length = self._view.request.max_tokens is None and self._view.prefer != "quality"
            if self._panel.style == "answer" and is_of_usual_length:
                # The writer's limit is lowered to the money that is left. Its headroom is planned for, but
                # turns that ran long may take it, which is better than a lower tier.
                spare_usd = quote.spare_usd if self._steps else quote.spare_usd + quote.headroom_usd
                quote = replace(quote, most_usd=quote.most_usd - spare_usd)
            self._conclusion_quotes[key] = quote, answer_quote
        return self._conclusion_quotes[key]

    def _quote(self, call: Call, tier: Tier, shape: Shape) -> Quote:
        limits = CallLimits(most_tier=tier, thrifty=shape.thrifty)
        return self._model.quote(replace(call, limits=limits)) or _FREE


def _reserved_usd(quote: Quote, added_tokens: float) -> float:
    return quote.most_usd + added_tokens * quote.most_usd_per_token
