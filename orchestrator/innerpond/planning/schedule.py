"""Who speaks next: a pure function of the panel's protocol and what has been said."""

from dataclasses import dataclass, replace

from innerpond.panels.schema import Panel
from innerpond.prompting.review.findings import contested
from innerpond.protocols.spec import StageSpec
from innerpond.runtime.view import DebateView


@dataclass(frozen=True, slots=True)
class Step:
    """Roles that speak at the same time, without hearing each other."""

    stage: StageSpec
    round: int
    roles: tuple[str, ...]
    number: int  # its place in the schedule, which is stored with its turns
    optional: bool
    is_closing: bool  # follows the last round, whichever that turns out to be
    ends_round: bool = False  # a verdict follows it


def schedule(panel: Panel) -> list[Step]:
    """Every step before the report, if nothing cuts the debate short."""
    stages = panel.protocol.stages
    steps: list[Step] = []
    for round in range(panel.rounds + 1):
        for stage in stages:
            if round in stage.rounds:
                _add_stage(steps, panel, stage, round, is_closing=False)
    last_round = steps[-1].round if steps else 0
    for stage in stages:
        if not stage.rounds or (stage.is_never_left_out and stage.rounds.start > panel.rounds):
            _add_stage(steps, panel, stage, last_round, is_closing=True)
    if panel.protocol.has_verdicts:
        for number in _steps_before_verdicts(panel, steps):
            steps[number] = replace(steps[number], ends_round=True)
    return steps


def remaining(panel: Panel, view: DebateView) -> list[Step]:
    steps = schedule(panel)[view.step + 1 :]
    if any(judged.stop for judged in view.judgements):
        return [step for step in steps if step.is_closing]
    while steps and steps[0].stage.speaking == "flaggers":
        flaggers = {role for opinions in contested(view).values() for role in opinions}
        if flaggers:
            roles = tuple(role for role in steps[0].roles if role in flaggers)
            return [replace(steps[0], roles=roles), *steps[1:]]
        steps = steps[1:]
    return steps


def lacked_flaggers(panel: Panel, view: DebateView) -> bool:
    """Whether a round was left out because no line had been flagged twice."""
    return any(step.stage.speaking == "flaggers" and step.round > view.rounds for step in schedule(panel))


def unjudged_round(panel: Panel, view: DebateView) -> int:
    """The round whose verdict an interruption cut off, or 0."""
    round_of_step = {turn.step: turn.round for turn in view.started if turn.step <= view.step}
    ended = [step for step in schedule(panel) if step.ends_round and step.number in round_of_step]
    if len(ended) > len(view.judgements):
        return round_of_step[ended[-1].number]
    return 0


def _add_stage(steps: list[Step], panel: Panel, stage: StageSpec, round: int, is_closing: bool) -> None:
    optional = stage.give_up == "first" or round > stage.optional_after_round
    if optional and not panel.optional_turns:
        return
    if stage.needs and not any(step.stage.name == stage.needs for step in steps):
        return
    for roles in _speakers(panel, stage, round):
        steps.append(Step(stage, round, roles, number=len(steps), optional=optional, is_closing=is_closing))


def _speakers(panel: Panel, stage: StageSpec, round: int) -> list[tuple[str, ...]]:
    """The roles of each of the stage's steps."""
    roles = tuple(panel.with_duty(stage.duty))
    if not roles:
        return []
    if stage.speaking == "in_turn":
        if stage.duty == "argue" and panel.speakers:
            roles = panel.speakers
        # Rotated, so that nobody always has the last word.
        first = 0 if panel.order == "fixed" else (round - 1) % len(roles)
        return [(role,) for role in roles[first:] + roles[:first]]
    if stage.speaking == "blind" and not panel.moderation.blind_openings:
        return [(role,) for role in roles]
    return [roles]


def _steps_before_verdicts(panel: Panel, steps: list[Step]) -> list[int]:
    """The last step of each round. The last verdict waits for any last words, which may hold objections."""
    last_step: dict[int, int] = {}
    for step in steps:
        if not step.is_closing or step.stage.contribution == "last_word":
            last_step[step.round] = step.number
    # Blind openings have not met yet, so the first round is judged only if there is no other.
    first_judged = min(2, max(last_step, default=0))
    return [number for round, number in last_step.items() if round >= max(first_judged, 1)]
