"""`innerpond/auto`: the cheapest way to an answer that can be trusted."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace

from innerpond.auto import answers, trials
from innerpond.auto.policy import Policy
from innerpond.auto.rule import agreement_on
from innerpond.auto.small_talk import answer_small_talk, reason_by_words
from innerpond.auto.triage import UNKNOWN, Triage, triage
from innerpond.auto.trials import Trial
from innerpond.auto.voting import Vote
from innerpond.changes.change import is_too_long
from innerpond.events import DebateCompleted, Mode, ModeChosen
from innerpond.model import NO_LIMITS, CallLimits, Model, ModelError, Tier, estimate_tokens
from innerpond.panels.schema import Panel
from innerpond.planning.plan import make_plan
from innerpond.profiles import Profile
from innerpond.prompting import calls
from innerpond.protocols.spec import DRAFT
from innerpond.reading.opening import set_pasted_aside, with_pasted_aside
from innerpond.report.answer import answer_directly
from innerpond.runtime.affordability import has_room, least_usd, spendable_usd
from innerpond.runtime.context import DebateContext

_LONGEST_GREETING = 30  # tokens
_LONGEST_REPLY = 1000  # tokens, of the coordinator's own

Outcome = DebateCompleted | Panel  # an answer, or the panel that is to give one


@dataclass(frozen=True)
class AutoChoices:
    """What `auto` may choose from. With no panels, it never debates."""

    panels: Mapping[str, Panel]
    default: str
    profile: Profile
    policy: Policy | None = None  # for questions with a short answer


async def run_auto(context: DebateContext, choices: AutoChoices) -> Outcome:
    """Answers the request cheaply if that can be trusted, and otherwise chooses a panel for it."""
    least = calls.least_calls(context.view(), panel=None)
    if not has_room(context.model, least) or least_usd(context.model, least) > context.model.usd_left:
        set_pasted_aside(context, choices.panels.get(choices.default))  # or it could not be answered at all
    if context.transcript.concluded:  # just before an interruption
        return await _with_agreement(context, await answer_directly(context, "large"))
    return await _Cascade(context, choices).run()


async def _with_agreement(context: DebateContext, end: DebateCompleted, text: str = "") -> DebateCompleted:
    """Adds how many trial answers match the final one. `text` is the final one, with its marker."""
    transcript = context.transcript
    if not any(finished.turn.stage == DRAFT for finished in transcript.finished):
        return end
    endpoints = {receipt.turn: receipt.endpoint for receipt in transcript.receipts if receipt.status == "ok"}
    votes = {}
    for finished in transcript.finished:
        turn = finished.turn.id
        voter = turn if _may_sample_twice(context.model) else endpoints.get(turn, turn)
        trial = await trials.read_trial(context.request, finished.text, finished.is_cut)
        votes[voter] = trial.normal_form
    final = await trials.read_trial(context.request, text or end.answer, is_cut=False)
    return replace(end, agreement=agreement_on(final.normal_form, votes))


def _may_sample_twice(model: Model) -> bool:
    """With a cheap tier missing, one endpoint's second sample is a second opinion."""
    return not (model.has_tier("small") and model.has_tier("medium"))


class _Cascade:
    """Tries cheap ways first, always leaving the money and time for one direct answer."""

    def __init__(self, context: DebateContext, choices: AutoChoices) -> None:
        self._context = context
        self._choices = choices
        model = context.model
        view = context.view()
        quote = model.quote(calls.for_direct_answer(view, "large"))
        self._limits = CallLimits(
            keep_usd=least_usd(model, calls.least_calls(view, panel=None)),
            keep_s=min(quote.slow_s if quote else 0, model.seconds_left / 2),
        )

    async def run(self) -> Outcome:
        context = self._context
        request = context.request
        panels = self._choices.panels
        default = panels.get(self._choices.default)
        is_short = estimate_tokens(request.question) <= _LONGEST_GREETING
        reason = reason_by_words(request)
        if request.brings_tool_results and request.tools:  # for an earlier answer, which had no debate
            return await self._direct("large", "The caller's tools have replied.")
        if reason and request.history:
            return await answer_small_talk(context, reason)
        if panels or is_short:
            found = await triage(context, panels, self._choices.profile, self._limits)
        else:  # nothing is left for the coordinator to decide
            found = Triage("check", "No debate is allowed, so two cheap models are asked first.")
        if reason and found.route != "reply":
            return await self._direct("small", reason)

        match found.route:
            case "debate" | "brainstorm" as mode:
                panel = panels.get(found.panel, default)
                if panel and panel.protocol.reviews_code and "\n" not in request.question.strip():
                    panel = default  # a small coordinator sends even plain questions to a review
                if panel and self._can_debate(panel):
                    return self._choose(panel, mode, found.reason)
                return await self._direct(
                    "large", f"{found.reason} A debate does not fit the request's terms."
                )
            case "check" | "reply" if request.files or request.tools:
                return await self._direct("medium", found.reason)  # trial answers have neither
            case "check" if self._choices.policy:
                context.record(ModeChosen("direct", None, "The tuned policy chooses whom to ask."))
                return await Vote(context, self._choices.policy, self._limits).run()
            case "check":
                context.record(ModeChosen("direct", None, found.reason))
                # Two replies to what may be a greeting always differ, and that is no reason to debate it.
                may_be_greeting = found is UNKNOWN and is_short
                return await self._check(None if may_be_greeting else default)
            case "reply":
                fits = estimate_tokens(found.reply) <= (request.max_tokens or _LONGEST_REPLY)
                if found.reply and fits and not request.response_format:
                    return trials.adopt(context, found.reply, found.reason)
                return await self._direct("small", found.reason)
            case "direct":
                return await self._direct("medium", found.reason)

    async def _check(self, panel: Panel | None) -> Outcome:
        """Two cheap models answer. If they differ, the large tier does, and then perhaps the panel."""
        context = self._context
        # Where there is no medium tier, the second opinion is another small model, or another sample.
        second_tier: Tier = "medium" if context.model.has_tier("medium") else "small"
        async with asyncio.TaskGroup() as work:
            first_task = work.create_task(self._trial_answer("first", "small"))
            second_task = work.create_task(self._trial_answer("second", second_tier))
        first = first_task.result()
        second = second_task.result()

        are_independent = self._are_independent()
        if first.agrees_with(second) and are_independent:
            better = first if answers.is_broken_json(second.text) else second
            return await self._adopt(better.text, "Two independent answers agree.")
        why = "The first two answers are not both usable"
        if are_independent and None not in (first.normal_form, second.normal_form):
            why = "The first two answers differ"
        if second.text and self._lacks_time_for_large():
            context.degrade("The answer is a cheap model's, unconfirmed, to meet the deadline.")
            return await self._adopt(second.text, f"{why}, and there is no time to ask the large tier.")
        if panel is None or not self._can_debate(panel):
            end = await self._direct("large", f"{why}, so the large tier answers.")
            return await _with_agreement(context, end)

        third = await self._trial_answer("third", "large")
        if third.agrees_with(first) or third.agrees_with(second):
            return await self._adopt(third.text, f"{why}, and the large tier sides with one.")
        if self._can_debate(panel):
            return self._choose(panel, "debate", f"{why}, and the large tier sides with neither.")
        if third.text:
            return await self._adopt(third.text, f"{why}, so the large tier answers.")
        return await _with_agreement(context, await self._direct("large", f"{why}."))

    def _are_independent(self) -> bool:
        """After a failover both cheap answers may have come from one model, although there are two."""
        endpoints = {
            receipt.endpoint
            for receipt in self._context.transcript.receipts
            if receipt.role in ("first", "second") and receipt.status == "ok"
        }
        return len(endpoints) > 1 or _may_sample_twice(self._context.model)

    def _lacks_time_for_large(self) -> bool:
        model = self._context.model
        quote = model.quote(calls.for_direct_answer(self._context.view(), "large"))
        return quote is not None and not quote.is_guess and quote.seconds > model.seconds_left

    async def _trial_answer(self, role: str, tier: Tier) -> Trial:
        context = self._context
        finished = trials.earlier_draft(context, role)
        if finished is None:
            call = trials.trial_call(context, role, tier)
            if role == "second":
                call = replace(call, opposes=("first",))
            try:
                finished = await trials.write_draft(context, call, self._limits)
            except ModelError:
                return Trial()
        return await trials.read_trial(context.request, finished.text, finished.is_cut)

    def _can_debate(self, panel: Panel) -> bool:
        """Whether the money and the time reach to at least the openings."""
        context = self._context
        model = context.model
        is_review = panel.protocol.reviews_code
        if is_review and (context.request.files or is_too_long(context.request.question)):
            return False
        view = replace(context.view(), request=with_pasted_aside(context, panel))
        least = calls.least_calls(view, panel)
        can_report = has_room(model, least) and least_usd(model, least) <= spendable_usd(model, NO_LIMITS)
        if is_review:
            return can_report
        plan = make_plan(model, view, panel)
        if plan.short_of == "budget":
            context.was_limited_by_cap = True
        return plan.step is not None and can_report

    def _choose(self, panel: Panel, mode: Mode, reason: str) -> Panel:
        self._context.record(ModeChosen(mode, panel, reason))
        return panel

    async def _direct(self, tier: Tier, reason: str) -> DebateCompleted:
        self._context.record(ModeChosen("direct", None, reason))
        return await answer_directly(self._context, tier)

    async def _adopt(self, text: str, reason: str) -> DebateCompleted:
        return await _with_agreement(self._context, trials.adopt(self._context, text, reason), text)
