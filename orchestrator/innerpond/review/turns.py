"""The turns of a review: a reviewer's first look at a part, and a later rating of what was found there."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from innerpond.changes.parts import Part
from innerpond.debate import tool_use
from innerpond.events import Turn, TurnFinished, TurnLost, TurnRestarted
from innerpond.model import Call, CallLimits, ModelError, Reply
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Shortage
from innerpond.prompting.reviewing import ReviewCalls, Reviewer, place_of
from innerpond.protocols.review import BRIEF, CODE_REVIEW, FIRST_LOOK
from innerpond.protocols.spec import StageSpec
from innerpond.quoting.check import QuoteCheck
from innerpond.report_schema import Finding
from innerpond.review.locating import is_same_file, located
from innerpond.review.planning import calls_at_once
from innerpond.review.pool import CallPool
from innerpond.review.replies import read_claims
from innerpond.review.threads import Thread
from innerpond.runtime.affordability import has_room, spendable_usd
from innerpond.runtime.context import DebateContext

_MOST_LOOKS = 3  # of one reviewer at one part, if it has more to say than a reply holds
_MOST_UNUSABLE = 2
_MOST_RATED = 12  # in one call; any more stand as they are
_NEAR_LINES = 30
_UNREADABLE = "the reply could not be read"
_TOO_MANY = "it had more findings than there was room for"
_WHY_SHORT: dict[Shortage, str] = {
    "budget": "the cost cap was reached",
    "deadline": "the deadline was reached",
}


class _Lost(Exception):
    """A turn got no reply, for the reason in the message."""


class ReviewTurns:
    """Takes each turn that the transcript does not have yet, so it both starts and resumes a review."""

    def __init__(self, context: DebateContext, panel: Panel, calls: ReviewCalls) -> None:
        self.short_of: Shortage | None = None
        self.has_failed_call = False
        self._context = context
        self._panel = panel
        self._calls = calls
        self._pool = CallPool(context, calls_at_once(panel))
        self._interrupted = set(context.transcript.speaking)

    async def brief(self, chair: Reviewer, part: Part, limits: CallLimits) -> None:
        if self._context.transcript.spoken:
            return
        try:
            turn, reply = await self._ask(
                BRIEF, part, limits, lambda: self._calls.brief(self._context.view(), chair, part)
            )
        except _Lost as lost:
            self._context.degrade(f"The brief was lost: {lost}.")
        else:
            self._context.record(TurnFinished(turn, reply.text.strip()))

    async def first_look(self, reviewer: Reviewer, part: Part, limits: CallLimits) -> str:
        """Why the reviewer did not get through the part, or "" if it did."""
        unusable: list[str] = []  # the endpoints that gave such replies

        def call() -> Call:
            known = [found for look in self._taken(FIRST_LOOK, reviewer, part) for found in look.findings]
            asking = self._calls.first_look(self._context.view(), reviewer, part, known)
            return replace(asking, avoid=frozenset(unusable))

        while len(unusable) < _MOST_UNUSABLE:
            looks = self._taken(FIRST_LOOK, reviewer, part)
            if looks and not looks[-1].is_cut:
                return ""
            if len(looks) == _MOST_LOOKS:
                return _TOO_MANY
            try:
                turn, reply = await self._ask(FIRST_LOOK, part, limits, call)
            except _Lost as lost:
                return str(lost)
            if not self._record_findings(turn, reply, part):
                unusable.append(reply.endpoint)
        return _UNREADABLE

    async def rate(
        self, stage: StageSpec, reviewer: Reviewer, part: Part, threads: Sequence[Thread], limits: CallLimits
    ) -> None:
        """Has a reviewer rate the threads again. If the turn is lost, the findings stand as they were."""
        if not threads or self._taken(stage, reviewer, part):
            return
        if len(threads) > _MOST_RATED:
            self._context.degrade(f"Some findings stand without their {stage.name}: there were too many.")
            threads = threads[:_MOST_RATED]
        try:
            turn, reply = await self._ask(
                stage, part, limits, lambda: self._rating_call(stage, reviewer, part, threads, limits)
            )
        except _Lost as lost:
            self._context.degrade(f"Some findings stand without their {stage.name}: {lost}.")
            return
        ratings = []
        unasked = []
        for claim in read_claims(reply.text).findings:
            rated = _rated_place(claim, threads)
            if rated:
                ratings.append(replace(rated, severity=claim.severity, issue=claim.issue, fix=""))
            elif claim.severity != "none":
                unasked.append(replace(located(claim, part), reviewers=(reviewer.name,)))
        if ratings or unasked:
            self._finish(turn, [*ratings, *unasked])  # in this order, no rating covers a new finding
        else:
            self._context.record(TurnLost(turn, _UNREADABLE))
            self._context.degrade(f"Some findings stand without their {stage.name}: {_UNREADABLE}.")

    def close(self) -> None:
        for turn in sorted(self._interrupted, key=lambda turn: turn.id):
            self._context.record(TurnLost(turn, "it was interrupted."))

    def _taken(self, stage: StageSpec, reviewer: Reviewer, part: Part) -> list[TurnFinished]:
        return [
            finished
            for finished in self._context.transcript.finished
            if (finished.turn.part, finished.turn.role, finished.turn.stage)
            == (part.number, reviewer.name, stage.name)
        ]

    def _rating_call(
        self, stage: StageSpec, reviewer: Reviewer, part: Part, threads: Sequence[Thread], limits: CallLimits
    ) -> Call:
        context = self._context
        claims = [thread.claims for thread in threads]
        call = self._calls.rating(context.view(), reviewer, part, stage, claims)
        quote = context.quote(call, limits)
        if quote and quote.most_usd <= context.model.usd_left - limits.keep_usd:
            return call
        if not all(thread.place.located for thread in threads):  # an excerpt could omit what proves it
            return call
        excerpt = part.near([(thread.place.file, thread.place.line) for thread in threads], _NEAR_LINES)
        return self._calls.rating(context.view(), reviewer, excerpt, stage, claims)

    def _record_findings(self, turn: Turn, reply: Reply, part: Part) -> bool:
        claims = read_claims(reply.text)
        self._context.model.rate(turn.role, reply.endpoint, is_good=claims.is_usable)
        if not claims.is_usable:
            self._context.record(TurnLost(turn, _UNREADABLE))
            return False
        fewest, most = self._panel.profile.findings
        has_stopped_early = len(claims.findings) == most or claims.has_unreadable or reply.finish == "length"
        may_have_more = has_stopped_early and fewest < most  # a compact review asks for exactly one
        self._finish(turn, [located(claim, part) for claim in claims.findings], may_have_more)
        return True

    def _finish(self, turn: Turn, findings: Sequence[Finding], is_cut: bool = False) -> None:
        quotes = QuoteCheck.of(self._context)
        checked = tuple(replace(finding, issue=quotes.checked(finding.issue)) for finding in findings)
        lines = [f"- {finding.severity} · `{place_of(finding)}` · {finding.issue}" for finding in checked]
        text = "\n".join(lines) or "No findings."
        self._context.record(
            TurnFinished(turn, text, findings=checked, is_cut=is_cut, cites=quotes.cites(text))
        )

    async def _ask(
        self, stage: StageSpec, part: Part, limits: CallLimits, build: Callable[[], Call]
    ) -> tuple[Turn, Reply]:
        """Opens a turn and gets its reply, or raises `_Lost`."""
        context = self._context
        async with self._pool.place_for(build, limits) as call:
            self._check_terms(call, limits)
            turn = self._open(stage, call.role, part)
            if stage is FIRST_LOOK and await self._use_tools(turn, call, limits):
                call = build()  # with the tools' results in it
            try:
                return turn, await context.call(replace(call, turn=turn.id), limits)
            except ModelError as error:
                context.record(TurnLost(turn, str(error)))
                self.has_failed_call = True
                if error.code == "deadline":
                    raise self._short_of("deadline") from error
                raise _Lost(str(error).rstrip(".")) from error

    def _check_terms(self, call: Call, limits: CallLimits) -> None:
        model = self._context.model
        if model.seconds_left <= limits.keep_s:
            raise self._short_of("deadline")
        if not has_room(model, [call]):
            raise _Lost("it does not fit any model's context window")
        if model.least_usd(call) > spendable_usd(model, limits):
            self._context.was_limited_by_cap = True
            raise self._short_of("budget")

    def _short_of(self, shortage: Shortage) -> _Lost:
        self.short_of = shortage
        return _Lost(_WHY_SHORT[shortage])

    def _open(self, stage: StageSpec, role: str, part: Part) -> Turn:
        for turn in self._interrupted:
            if (turn.stage, turn.role, turn.part) == (stage.name, role, part.number):
                self._interrupted.remove(turn)
                self._context.record(TurnRestarted(turn))
                return turn
        step = CODE_REVIEW.stages.index(stage)
        return self._context.open_turn(role, stage.name, stage.rounds.start, step, part=part.number)

    async def _use_tools(self, turn: Turn, call: Call, limits: CallLimits) -> bool:
        context = self._context
        offering = tool_use.with_tools(context, call, limits)
        if offering is None:
            return False
        try:
            reply = await context.call(offering, limits)
        except ModelError as error:
            tool_use.note_failure(context, turn, error)
            return False
        await tool_use.ToolRunner(context, turn, turn.role, limits).run(reply.tool_calls)
        return True


def _rated_place(claim: Finding, threads: Sequence[Thread]) -> Finding | None:
    places = [thread.place for thread in threads if thread.place.line == claim.line]
    exact = [place for place in places if place.file == claim.file]
    alike = [place for place in places if is_same_file(place.file, claim.file)]
    matches = exact or alike
    return matches[0] if len(matches) == 1 else None  # a bare name may fit files in several folders
