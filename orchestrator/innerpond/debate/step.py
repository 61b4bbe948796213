"""Runs one step of the schedule, with whatever can be done beside it."""

import asyncio
from dataclasses import replace

from innerpond.debate.stragglers import Cutoff
from innerpond.debate.turn import speak
from innerpond.events import TurnFinished, TurnRestarted
from innerpond.model import Call
from innerpond.moderation import verdict
from innerpond.moderation.moderator import pick_speaker
from innerpond.panels.schema import Panel
from innerpond.planning.plan import Plan, make_plan
from innerpond.planning.schedule import Step, remaining
from innerpond.prompting import calls, context_window
from innerpond.prompting.speakers import Speaker
from innerpond.prompting.summarising import make_room
from innerpond.reading import choosing
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView

_FRESH = 0.8  # after a turn with so much that is new, the debate is unlikely to stop
_FAR_FROM_FULL = 0.25
_ROOM_FOR_A_TASK = 2000  # tokens, with its reply


async def run_step(context: DebateContext, panel: Panel, plan: Plan, step: Step, unjudged_round: int) -> None:
    limits = plan.turn_limits
    share = plan.shape.turn_share
    if _is_picked_by_moderator(panel, step) and plan.moderates:
        [scheduled] = step.speakers
        picked = await pick_speaker(context, panel, scheduled.role, limits)
        step = step.only([replace(scheduled, role=picked)])
    await choosing.for_speakers(context, panel, step.speakers, share)
    may_need_room = not (panel.protocol.is_shuffled or _is_far_from_full(context.view(), tokens_to_come=0))
    for speaker in step.speakers:
        # A draft quotes no turns, and a summary of drafts is of no use to whoever must amend one.
        if speaker.stage.reply_format != "answer" and may_need_room:
            await make_room(context, calls.for_turn(context.view(), panel, speaker, share), limits)

    # All are built from one view, so that parallel speakers cannot hear each other.
    view = context.view()
    turn_calls = _calls_for(context, view, panel, step, share)
    verdict_call = None
    wanted = list(turn_calls)
    if unjudged_round and plan.moderates:
        verdict_call = verdict.call_for(view, panel)
        wanted.append(verdict_call)
    await context.cancel_speculations(but_for=wanted)

    round = round_of(context, step)
    turns = [
        context.open_turn(speaker.role, speaker.stage.name, round, step.number, speaker.option, speaker.model)
        for speaker in step.speakers
    ]
    cutoff = _cutoff(context, panel, len(turns))
    speculator = _Speculator(context, panel, plan, step, awaits_verdict=bool(unjudged_round))
    async with asyncio.TaskGroup() as work:
        for turn, call in zip(turns, turn_calls, strict=True):
            work.create_task(speak(context, panel, plan, turn, call, cutoff, speculator.note_turn))
        if unjudged_round:
            work.create_task(verdict.judge(context, panel, unjudged_round, verdict_call, limits))
        if plan.has_slack and not panel.protocol.is_shuffled:
            tokens_to_come = sum(call.max_tokens for call in turn_calls)
            work.create_task(_summarise_ahead(context, panel, plan, tokens_to_come))


async def finish_interrupted_step(context: DebateContext, panel: Panel) -> None:
    """Asks again for the turns that an interruption cut off."""
    view = context.view()
    turns = [turn for turn in view.started if turn in view.speaking]
    if not turns:
        return
    plan = make_plan(context.model, view, panel)
    earlier = view.before(turns[0].step)
    cutoff = _cutoff(context, panel, len(turns))
    async with asyncio.TaskGroup() as work:
        for turn in turns:
            context.record(TurnRestarted(turn))
            call = calls.for_turn(earlier, panel, Speaker.of(panel, turn), plan.shape.turn_share)
            work.create_task(speak(context, panel, plan, turn, call, cutoff))


def round_of(context: DebateContext, step: Step) -> int:
    return context.transcript.rounds if step.is_closing else step.round


class _Speculator:
    """Starts the next step's calls once all that is left of this one is the moderator's ruling."""

    def __init__(
        self, context: DebateContext, panel: Panel, plan: Plan, step: Step, awaits_verdict: bool
    ) -> None:
        self._context = context
        self._panel = panel
        self._plan = plan
        self._step = step
        self._spoken: dict[str, TurnFinished] = {}
        self._verdicts_needed = len(context.transcript.judgements)
        if awaits_verdict:
            self._verdicts_needed += 1

    def note_turn(self, finished: TurnFinished) -> None:
        transcript = self._context.transcript
        self._spoken[finished.turn.id] = finished
        is_last = len(self._spoken) == len(self._step.roles)
        has_verdict = len(transcript.judgements) == self._verdicts_needed
        awaits_ruling = finished.turn in transcript.speaking
        if is_last and has_verdict and awaits_ruling and self._plan.has_slack:
            self._start_next_step(list(self._spoken.values()))

    def _start_next_step(self, spoken: list[TurnFinished]) -> None:
        context = self._context
        panel = self._panel
        view = context.view()
        steps = remaining(panel, view)
        if not steps or context.speculations or _is_picked_by_moderator(panel, steps[0]):
            return
        if view.evidence.is_searched or context.tools:  # the next calls depend on what is yet to be fetched
            return
        supposed = view.supposing(spoken)
        if self._step.ends_round:
            if context.points.compare(spoken[-1].text).novelty < _FRESH:
                return
            context.speculate(verdict.call_for(supposed, panel), self._plan.turn_limits)
        for call in _calls_for(context, supposed, panel, steps[0], share=1):
            if context_window.fits_whole(supposed, call):
                context.speculate(call, self._plan.turn_limits)


def _calls_for(
    context: DebateContext, view: DebateView, panel: Panel, step: Step, share: float
) -> list[Call]:
    step_calls = []
    for ahead, speaker in enumerate(step.speakers):
        call = calls.for_turn(view, panel, speaker, share)
        step_calls.append(replace(call, turn=context.next_turn_id(ahead=ahead)))
    return step_calls


def _cutoff(context: DebateContext, panel: Panel, speakers: int) -> Cutoff:
    grace_s = panel.protocol.straggler_grace_s
    if grace_s is None:
        return Cutoff()
    if context.tools:  # whoever takes longest may be the one who brings evidence
        return Cutoff()
    if not panel.profile.runs_side_calls:  # the speakers share one engine, so the last is not slow
        return Cutoff()
    return Cutoff(speakers, grace_s)


def _is_picked_by_moderator(panel: Panel, step: Step) -> bool:
    return (
        panel.order == "coordinator"
        and step.stage.speaking == "in_turn"
        and step.stage.duty == "argue"
        and len(step.speakers) == 1
    )


async def _summarise_ahead(context: DebateContext, panel: Panel, plan: Plan, tokens_to_come: int) -> None:
    """Summarises old turns while this step runs, so that the next need not wait for room."""
    view = context.view()
    if _is_far_from_full(view, tokens_to_come):
        return
    steps = remaining(panel, view)
    if steps:
        call = calls.for_turn(view, panel, steps[0].speakers[0])
        await make_room(context, call, plan.turn_limits, tokens_to_come)


def _is_far_from_full(view: DebateView, tokens_to_come: int) -> bool:
    """Whether there is so much room that it is not worth building the next prompt to measure it."""
    if view.evidence.files or view.evidence.sources:  # which may fill most of a prompt
        return False
    tokens = context_window.size(view.spoken) + tokens_to_come + _ROOM_FOR_A_TASK
    tightest = min(view.context_windows, key=view.context_windows.__getitem__)
    return tokens < context_window.room(view, tightest, "", 0) * _FAR_FROM_FULL
