"""A code review: each reviewer reads each part, doubtful findings are tested, and code gives the verdict."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from innerpond.changes.change import Change
from innerpond.changes.parsing import read_change
from innerpond.changes.parts import Part, split
from innerpond.debate.tool_use import open_toolbox
from innerpond.events import DebateCompleted, ReviewPlanned, StopReason
from innerpond.model import NO_LIMITS, Call, Message
from innerpond.moderation import process
from innerpond.panels.schema import Panel
from innerpond.planning.plan import PURPOSES
from innerpond.prompting.calls import MODERATOR_TURN
from innerpond.prompting.reviewing import ReviewCalls, Reviewer, reviewers_of
from innerpond.protocols.review import CHALLENGE, SECOND_LOOK
from innerpond.protocols.spec import REPORT
from innerpond.report_schema import Report, Severity, SkippedFile, is_at_least
from innerpond.review import answer, markdown
from innerpond.review.planning import ReviewPlanner
from innerpond.review.threads import Thread, threads_of
from innerpond.review.turns import ReviewTurns
from innerpond.review.verdict import report_of
from innerpond.runtime.context import DebateContext
from innerpond.text.language import language_of


async def run_review(context: DebateContext, panel: Panel) -> DebateCompleted:
    """Goes on from wherever the transcript stands, so it both starts and resumes a review."""
    words = markdown.words_in(language_of(context.request.question))
    change = read_change(context.request.question)
    stop_reason: StopReason = "max_rounds"
    written = context.transcript.concluded.get(REPORT)
    if written and written.report and written.report.verdict:  # just before an interruption
        report = written.report
    else:
        await open_toolbox(context, panel)
        plan = context.transcript.review_plan or await _new_plan(context, panel, change)
        review = _Review(context, panel, change, plan)
        gaps = await review.run()
        report = report_of(change, review.threads(), gaps, panel.fail_on, words)
        stop_reason = review.stop_reason()
    _note_gaps(context, report)
    conclusion = await answer.give(context, panel, report, markdown.render(report, words))
    return DebateCompleted(
        answer=conclusion.answer,
        report=report,
        stop_reason=stop_reason,
        finish_reason=conclusion.finish_reason,
        process=process.measure(context, panel, report),
        tool_calls=conclusion.tool_calls,
    )


async def _new_plan(context: DebateContext, panel: Panel, change: Change) -> ReviewPlanned:
    plan = await ReviewPlanner(context.model, context.view(), panel, change).plan()
    context.record(plan)
    if plan.short_of == "budget":
        context.was_limited_by_cap = True
    if plan.short_of and plan.is_combined:
        context.degrade(f"One reviewer took every role, {PURPOSES[plan.short_of]}.")
    return plan


class _Review:
    """Runs the stages in order, so that money goes to covering the change before it goes to second looks."""

    def __init__(self, context: DebateContext, panel: Panel, change: Change, plan: ReviewPlanned) -> None:
        self._context = context
        self._panel = panel
        self._plan = plan
        self._parts = list(split(change.to_review, self._plan.part_tokens))
        self._reviewers = reviewers_of(panel, self._plan.is_combined)
        self._turns = ReviewTurns(context, panel, ReviewCalls(panel, change))
        self._held_back = answer.held_back(context, panel)
        self._limits = replace(self._held_back, most_tier=self._plan.most_tier, thrifty=self._plan.thrifty)

    async def run(self) -> list[SkippedFile]:
        """Returns the files that some reviewer did not get through."""
        if self._parts:
            for name in self._panel.with_duty("brief"):
                await self._turns.brief(Reviewer(name, self._panel.roles[name]), self._parts[0], self._limits)
        gaps = await self._first_looks()
        await self._check_for_an_outage()
        if self._panel.rounds > 1:
            await self._second_looks()
            await self._challenges()
        self._turns.close()
        return gaps

    def threads(self) -> list[Thread]:
        # An earlier release's turns name no part. They are taken again, since it dropped some findings.
        return threads_of(finished for finished in self._context.transcript.spoken if finished.turn.part)

    def stop_reason(self) -> StopReason:
        short_of = self._turns.short_of or self._plan.short_of
        if short_of:
            return short_of
        if self._context.transcript.rounds < min(self._panel.rounds, 2):  # nothing needed a second look
            return "no_new_points"
        return "max_rounds"

    async def _first_looks(self) -> list[SkippedFile]:
        async with asyncio.TaskGroup() as work:
            looks = {
                (part.number, reviewer.name): work.create_task(
                    self._turns.first_look(reviewer, part, self._limits)
                )
                for part in self._parts
                for reviewer in self._reviewers
            }
        gaps = []
        for part in self._parts:
            failures = {
                reviewer.name: looks[part.number, reviewer.name].result() for reviewer in self._reviewers
            }
            gaps += _gaps_in(part, failures)
        return gaps

    async def _second_looks(self) -> None:
        contested = [thread for thread in self.threads() if len(thread.reviewers) > 1]
        async with asyncio.TaskGroup() as work:
            for part in self._parts:
                for reviewer in self._reviewers:
                    own = [thread for thread in _in(part, contested) if reviewer.name in thread.reviewers]
                    work.create_task(self._turns.rate(SECOND_LOOK, reviewer, part, own, self._limits))

    async def _challenges(self) -> None:
        lone = [thread for thread in self.threads() if self._is_serious_and_lone(thread)]
        maintainer = Reviewer(*self._panel.reporter)
        async with asyncio.TaskGroup() as work:
            for part in self._parts:
                work.create_task(
                    self._turns.rate(CHALLENGE, maintainer, part, _in(part, lone), self._held_back)
                )

    def _is_serious_and_lone(self, thread: Thread) -> bool:
        ratings = thread.ratings.values()
        thresholds: tuple[Severity, ...] = ("high", self._panel.fail_on)
        return any(sum(is_at_least(rating, least) for rating in ratings) == 1 for least in thresholds)

    async def _check_for_an_outage(self) -> None:
        """Raises `ModelError` if no model answers at all. That is an error, which a caller can retry."""
        context = self._context
        has_a_reply = any(receipt.status == "ok" for receipt in context.transcript.receipts)
        if has_a_reply or not self._turns.has_failed_call or self._turns.short_of:
            return
        name, role = self._panel.reporter
        probe = Call(
            turn=MODERATOR_TURN,
            role=name,
            messages=(Message("user", ("Reply with one word.",)),),
            tier=role.tier,
            max_tokens=16,
            is_routine=True,
        )
        await context.call(probe, NO_LIMITS)


def _in(part: Part, threads: Sequence[Thread]) -> list[Thread]:
    return [thread for thread in threads if thread.part == part.number]


def _gaps_in(part: Part, failures: dict[str, str]) -> list[SkippedFile]:
    """`failures` has each reviewer's reason, which is empty if it got through the part."""
    reviewers = defaultdict(list)
    for name, reason in failures.items():
        if reason:
            reviewers[reason].append(name)
    gaps = []
    for reason, names in reviewers.items():
        if len(names) < len(failures):
            reason = f"for {', '.join(names)}, {reason}"
        gaps += [SkippedFile(file.path, reason) for file in part.files]
    return gaps


def _note_gaps(context: DebateContext, report: Report) -> None:
    for reason in dict.fromkeys(skipped.reason for skipped in report.unreviewed):
        context.degrade(f"Some code was not reviewed: {reason}.")
