"""Decides what a debate does next. The decision is a value, and making it changes nothing."""

from dataclasses import dataclass

from innerpond.moderation import verdict
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan, Shortage, make_plan
from innerpond.planning.schedule import Step
from innerpond.runtime.context import DebateContext


@dataclass(frozen=True, slots=True)
class Progress:
    """What one pass of the loop hands to the next, beyond what is in the transcript."""

    unjudged_round: int  # 0 if no verdict is due
    plan: Plan | None = None
    cut_by: Shortage | None = None  # set once a step that was not optional has been skipped


@dataclass(frozen=True, slots=True)
class Judge:
    """Give the verdict that is due before anything else, since it may change what follows."""

    plan: Plan


@dataclass(frozen=True, slots=True)
class Speak:
    """Run a step, and beside it any verdict that is due."""

    plan: Plan
    step: Step


@dataclass(frozen=True, slots=True)
class Conclude:
    """Write the report, and beside it any verdict that is due."""

    plan: Plan


Action = Judge | Speak | Conclude


def decide(context: DebateContext, panel: Panel, progress: Progress) -> Action:
    plan = make_plan(context.model, context.view(), panel, progress.plan)
    if progress.unjudged_round and _must_wait_for_verdict(context, panel, plan, progress.unjudged_round):
        return Judge(plan)
    if plan.step is None or context.transcript.concluded:
        return Conclude(plan)
    return Speak(plan, plan.step)


def _must_wait_for_verdict(context: DebateContext, panel: Panel, plan: Plan, round: int) -> bool:
    if not panel.protocol.has_moderator:  # a verdict by rule takes no time
        return True
    if plan.step is None:
        return not plan.has_slack or panel.on_deadlock != "keep_both" or bool(context.transcript.concluded)
    return not panel.profile.runs_side_calls or verdict.may_stop(context, panel, round)
