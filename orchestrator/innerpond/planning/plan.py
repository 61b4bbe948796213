"""Fits what is left of a debate to the money and time that are left. Decided again before every step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from typing import Literal

from innerpond.model import Call, Quote, Tier
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import Step, remaining
from innerpond.prompting import calls
from innerpond.runtime.context import CallLimits, DebateContext

Shortage = Literal["budget", "deadline"]

# The highest tier for turns and for the report, as money runs shorter.
_CEILINGS: tuple[tuple[Tier, Tier], ...] = (
    ("large", "large"),
    ("medium", "large"),
    ("medium", "medium"),
    ("small", "small"),
)
_BYTES_PER_TOKEN = 6  # a prompt is reserved by the byte
_FREE = Quote(0, 0, 0, 0, 0, 0, is_guess=False)


@dataclass(frozen=True, slots=True)
class Shape:
    """One rung of the ladder down from the full debate."""

    rounds: int  # 0: no more turns
    ceiling: int = 0
    thrifty: bool = False  # the cheapest endpoint of each tier, whatever the request prefers
    optional: bool = True
    moderated: bool = True
    turn_share: float = 1.0  # of each role's token cap
    report_share: float = 1.0

    def keeps(self, step: Step) -> bool:
        if not self.rounds or (step.optional and not self.optional):
            return False
        return (self.moderated or step.stage == "opening") and (step.is_closing or step.round <= self.rounds)


@dataclass(frozen=True, slots=True)
class Plan:
    step: Step | None  # None: write the report
    skipped: Sequence[Step]
    shape: Shape
    short_of: Shortage | None
    for_turns: CallLimits
    for_report: CallLimits
    has_slack: bool  # in money, time and machines, for calls beside the turns

    @property
    def moderates(self) -> bool:
        """Whether a model moderates. It is given up along with the turns' length."""
        return self.shape.turn_share == 1


@dataclass(frozen=True, slots=True)
class _Bill:
    peak_usd: float  # the most that is spent and reserved at once
    seconds: float
    next_step_usd: float
    report: Quote
    answer: Quote


def make_plan(context: DebateContext, panel: Panel, last: Plan | None = None) -> Plan:
    """Tiers that the `last` plan gave up are not taken back, or the plan would waver."""
    return _Planner(context, panel, remaining(panel, context.transcript)).plan(
        last.shape if last else Shape(0)
    )


def full_usd(context: DebateContext, panel: Panel) -> float:
    """About the least cap under which the rest of the debate would run in full."""
    return _Planner(context, panel, remaining(panel, context.transcript)).full_usd()


class _Planner:
    def __init__(self, context: DebateContext, panel: Panel, steps: list[Step]) -> None:
        self._context, self._panel, self._steps = context, panel, steps
        self._usd, self._seconds = float(context.model.usd_left), context.model.seconds_left
        self._quotes: dict[tuple[object, ...], Quote] = {}
        self._bill = cache(self._work_out_bill)
        self._least, self._answer_usd = calls.least_usd(context, panel)

    def full_usd(self) -> float:
        return self._bill(Shape(self._panel.rounds)).peak_usd

    def plan(self, last: Shape) -> Plan:
        ceiling = last.ceiling
        full = Shape(self._panel.rounds, ceiling)
        is_poor = (ceiling > 0 and last.thrifty) or self._bill(full).peak_usd > self._usd
        shape = next(filter(self._fits, self._ladder(full, is_poor)), None)
        shape = shape or Shape(0, ceiling, is_poor, report_share=0)
        bill = self._bill(shape)
        at = next((at for at, step in enumerate(self._steps) if shape.keeps(step)), len(self._steps))
        # The next step may always start, but its retries may not eat into the report's money.
        keep_usd = min(bill.report.most_usd + bill.answer.most_usd, self._usd - bill.next_step_usd * 1.01)
        keep_s = bill.report.slow_s + bill.answer.slow_s
        keep_s = min(keep_s, self._seconds * 2 / 3) if bill.report.is_guess else keep_s
        turn_tier, report_tier = _CEILINGS[shape.ceiling]
        return Plan(
            self._steps[at] if at < len(self._steps) else None,
            self._steps[:at],
            shape,
            None if shape == Shape(self._panel.rounds) else "budget" if is_poor else "deadline",
            CallLimits(
                turn_tier,
                shape.thrifty,
                max(self._least, Decimal(keep_usd)),
                keep_s,
                sum(map(shape.keeps, self._steps)),
            ),
            CallLimits(
                report_tier, shape.thrifty, self._answer_usd, min(bill.answer.slow_s, self._seconds / 2)
            ),
            shape == Shape(self._panel.rounds) and 2 * bill.peak_usd <= self._usd and not self._panel.compact,
        )

    def _ladder(self, full: Shape, is_poor: bool) -> Iterator[Shape]:
        """Optional turns go first, then length, then rounds, then tiers, and last the debate itself."""
        reached = self._context.transcript.rounds
        ceilings = range(full.ceiling, len(_CEILINGS))
        yield full
        for ceiling in ceilings:
            shape = replace(full, ceiling=ceiling, thrifty=is_poor)
            yield shape
            yield replace(shape, optional=False)
            shape = replace(shape, optional=False, turn_share=0.5)
            for rounds in range(full.rounds, max(reached, 1) - 1, -1):
                yield replace(shape, rounds=rounds)
            # Money buys a whole debate on a lower tier, which beats bare openings. Time seldom does.
            if reached or not is_poor:
                yield replace(shape, rounds=1, moderated=False)
                yield replace(shape, rounds=1, moderated=False, report_share=0.5)
        for ceiling in ceilings:
            yield Shape(1, ceiling, is_poor, optional=False, moderated=False, turn_share=0.5, report_share=0)
        for ceiling in ceilings:
            yield from (Shape(0, ceiling, is_poor, report_share=share) for share in (1, 0.5, 0))

    def _fits(self, shape: Shape) -> bool:
        bill = self._bill(shape)
        # With nothing learned yet, the first step is the way to find out.
        is_blind = bill.report.is_guess and not any(t.step >= 0 for t in self._context.transcript.started)
        return bill.peak_usd <= self._usd and (is_blind or bill.seconds <= self._seconds)

    def _work_out_bill(self, shape: Shape) -> _Bill:
        spent = peak = seconds = growth = 0.0
        reservations = []
        for step in filter(shape.keeps, self._steps):
            quotes = [self._turn_quote(name, step, shape) for name in step.roles]
            rate = sum(quote.usd_per_token for quote in quotes)
            reservations.append(sum(quote.most_usd for quote in quotes) + growth * rate * _BYTES_PER_TOKEN)
            peak = max(peak, spent + reservations[-1] + float(self._least))
            spent += sum(quote.usd for quote in quotes) + growth * rate
            seconds += max(quote.seconds for quote in quotes)
            growth += sum(quote.tokens for quote in quotes)
        report, answer = self._closing_quotes(shape)
        closing = report.most_usd + growth * report.usd_per_token * _BYTES_PER_TOKEN + answer.most_usd
        # Turns may run only if the report would still be in time on a bad day.
        seconds += report.slow_s + answer.slow_s if reservations else (report.seconds + answer.seconds) * 1.15
        return _Bill(
            max(peak, spent + closing), seconds, reservations[0] if reservations else 0, report, answer
        )

    def _turn_quote(self, name: str, step: Step, shape: Shape) -> Quote:
        tier = _CEILINGS[shape.ceiling][0]
        key = (name, tier, shape.thrifty, shape.turn_share)
        if key not in self._quotes:
            call = calls.for_turn(self._context, self._panel, name, step.stage, shape.turn_share)
            self._quotes[key] = self._quote(call, tier, shape)
        return self._quotes[key]

    def _closing_quotes(self, shape: Shape) -> tuple[Quote, Quote]:
        context, panel, tier = self._context, self._panel, _CEILINGS[shape.ceiling][1]
        key = (tier, shape.thrifty, shape.report_share)
        if ("report", key) not in self._quotes:
            report = calls.for_report(context, panel, shape.report_share)
            self._quotes["report", key] = self._quote(report, tier, shape)
            if calls.needs_answer(context, panel):
                answer = calls.for_answer(context, panel, "word " * report.max_tokens)
                self._quotes["answer", key] = self._quote(answer, tier, shape)
        return self._quotes["report", key], self._quotes.get(("answer", key), _FREE)

    def _quote(self, call: Call, tier: Tier, shape: Shape) -> Quote:
        return self._context.model.quote(replace(call, most_tier=tier, thrifty=shape.thrifty)) or _FREE
