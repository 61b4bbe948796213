"""Answers a question by a tuned policy, with whichever of its endpoints can be reached."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from innerpond.auto import answers, trials
from innerpond.auto.policy import Policy
from innerpond.auto.rule import Votes, agreement_on
from innerpond.auto.trials import Trial
from innerpond.events import DebateCompleted, ModeChosen
from innerpond.model import Call, CallLimits, ModelError
from innerpond.report.answer import answer_directly
from innerpond.request import Request
from innerpond.runtime.affordability import least_usd, spendable_usd
from innerpond.runtime.context import DebateContext

# A call that cannot move to another endpoint is given up after this long, and the vote goes on.
_LEAST_PATIENCE_S = 30
_PATIENCE = 5  # times what it takes on a bad day


class Vote:
    """One question's way through a policy. The `limits` leave enough for a direct answer."""

    def __init__(self, context: DebateContext, policy: Policy, limits: CallLimits) -> None:
        self._context = context
        self._policy = policy
        self._rule = policy.rule
        self._limits = limits
        self._heard: dict[str, Trial] = {}
        self._lost: set[str] = set()
        self._asked_models: set[str] = set()
        self._is_as_tuned = _is_asked_as_in_tuning(context.request)

    async def run(self) -> DebateCompleted:
        await self._follow_rule()
        if self._lost and not self._rule.is_settled(self._votes()):
            stand_in = self._unasked_large_endpoint()
            if stand_in:
                self._context.degrade(f"`{stand_in}` was asked to decide, outside the policy.")
                self._rule = replace(self._rule, decider=stand_in)
                await self._follow_rule()

        answer = self._rule.answer(self._votes())
        text = self._text_with(answer)
        if not text:
            self._context.record(ModeChosen("direct", None, "The policy gave no usable answer."))
            return await answer_directly(self._context, "large")
        agreement = agreement_on(answer, {name: trial.normal_form for name, trial in self._heard.items()})
        confidence = None
        if self._is_as_tuned and answer is not None:
            confidence = self._policy.confidence(agreement)
        reason = f"{agreement.agreed} of {agreement.asked} asked gave this answer."
        return replace(trials.adopt(self._context, text, reason), agreement=agreement, confidence=confidence)

    def _votes(self) -> Votes:
        return dict.fromkeys(self._lost) | {name: trial.normal_form for name, trial in self._heard.items()}

    async def _follow_rule(self) -> None:
        while names := self._rule.next_to_ask(self._votes()):
            if self._can_afford_at_once(names):
                async with asyncio.TaskGroup() as work:
                    for name in names:
                        work.create_task(self._ask(name))
            else:  # each gives back most of its reservation as it ends
                for name in names:
                    await self._ask(name)

    def _can_afford_at_once(self, names: Sequence[str]) -> bool:
        model = self._context.model
        calls = [trials.vote_call(self._context, name) for name in names if name in model.endpoints]
        return least_usd(model, calls) <= spendable_usd(model, self._limits)

    async def _ask(self, name: str) -> None:
        context = self._context
        finished = trials.earlier_draft(context, trials.voter_role(name))
        obstacle = "" if finished else self._obstacle(name)
        if obstacle:
            self._go_without(name, obstacle)
            return
        self._note_model(name)
        if finished is None:
            call = trials.vote_call(context, name)
            try:
                finished = await trials.write_draft(context, call, self._limits_for(call))
            except ModelError as error:
                self._go_without(name, str(error))
                return
        self._heard[name] = await trials.read_trial(context.request, finished.text, finished.is_cut)

    def _obstacle(self, name: str) -> str:
        endpoint = self._context.model.endpoints.get(name)
        if endpoint is None:
            return "it is not configured, is drained, or is ruled out by `privacy: local`."
        if endpoint.is_failing:
            return "it has been failing."
        if endpoint.model in self._asked_models:
            return "its model has already been asked."
        return ""

    def _note_model(self, name: str) -> None:
        endpoint = self._context.model.endpoints.get(name)
        if endpoint is None:  # it has gone since it answered
            return
        self._asked_models.add(endpoint.model)
        if endpoint.model != self._policy.models.get(name, endpoint.model):
            self._is_as_tuned = False
            self._context.degrade(f"`{name}` serves another model than the policy was tuned on.")

    def _go_without(self, name: str, cause: str) -> None:
        self._lost.add(name)
        self._is_as_tuned = False
        self._context.degrade(f"The policy went without `{name}`: {cause}")

    def _limits_for(self, call: Call) -> CallLimits:
        model = self._context.model
        limits = self._limits
        if call.endpoint == self._rule.decider and any(trial.text for trial in self._heard.values()):
            limits = CallLimits()  # there is already an answer to fall back on
        quote = model.quote(call)
        if quote is None or quote.is_guess:
            patience_s = max(_LEAST_PATIENCE_S, model.seconds_left / 2)
        else:
            patience_s = max(_LEAST_PATIENCE_S, _PATIENCE * quote.slow_s)
        return replace(limits, keep_s=max(limits.keep_s, model.seconds_left - patience_s))

    def _unasked_large_endpoint(self) -> str | None:
        for name, endpoint in self._context.model.endpoints.items():
            if endpoint.tier == "large" and name not in self._votes() and not self._obstacle(name):
                return name
        return None

    def _text_with(self, answer: str | None) -> str:
        """A reply that gives this answer: the decider's if possible, or else the dearest voter's."""
        names = [self._rule.decider, *reversed(self._rule.ask)]
        heard = [self._heard[name] for name in names if name and name in self._heard]
        texts = [trial.text for trial in heard if trial.text and trial.normal_form == answer]
        return min(texts, key=answers.is_broken_json, default="")


def _is_asked_as_in_tuning(request: Request) -> bool:
    """Whether the request is like a tuning task, which stands alone and sets no format or effort."""
    return not (request.history or request.recalled or request.response_format or request.effort)
