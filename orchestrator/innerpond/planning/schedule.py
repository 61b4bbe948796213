"""Who speaks next: a pure function of the panel's protocol and what has been said."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import cycle

from innerpond.panels.schema import Panel
from innerpond.prompting.speakers import Speaker, options_of
from innerpond.protocols.spec import StageSpec
from innerpond.runtime.view import DebateView

_TWO_SIDES = 2  # of the options or the models; further ones are the first to go


@dataclass(frozen=True, slots=True)
class Step:
    """Speakers who speak at the same time, without hearing each other."""

    speakers: tuple[Speaker, ...]
    round: int
    number: int  # its place in the schedule, which is stored with its turns
    is_closing: bool  # follows the last round, whichever that turns out to be
    ends_round: bool = False  # a verdict follows it

    @property
    def stage(self) -> StageSpec:
        """The first speaker's."""
        return self.speakers[0].stage

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(speaker.role for speaker in self.speakers)

    @property
    def optional(self) -> bool:
        return all(speaker.is_optional for speaker in self.speakers)

    def only(self, speakers: Iterable[Speaker]) -> "Step":
        return replace(self, speakers=tuple(speakers))


def schedule(
    panel: Panel, options: Sequence[str] = ("for", "against"), models: Sequence[str] = ("",)
) -> list[Step]:
    """Every step before the report, if nothing cuts the debate short. `models` has the best first."""
    stages = panel.protocol.stages
    steps: list[Step] = []

    def add(stage: StageSpec, round: int, is_closing: bool) -> None:
        speakers = _speakers(panel, stage, round, options, models)
        if not panel.optional_turns:
            speakers = [speaker for speaker in speakers if not speaker.is_optional]
        scheduled = {speaker.stage.name for step in steps for speaker in step.speakers}
        if not speakers or (stage.needs and stage.needs not in scheduled):
            return
        if stage.joins_previous and steps and (steps[-1].round, steps[-1].is_closing) == (round, is_closing):
            steps[-1] = steps[-1].only([*steps[-1].speakers, *speakers])
        elif _is_one_by_one(panel, stage):
            for speaker in speakers:
                steps.append(Step((speaker,), round, len(steps), is_closing))
        else:
            steps.append(Step(tuple(speakers), round, len(steps), is_closing))

    for round in range(panel.rounds + 1):
        for stage in stages:
            if round in stage.rounds:
                add(stage, round, is_closing=False)
    last_round = steps[-1].round if steps else 0
    for stage in stages:
        if not stage.rounds or (stage.is_never_left_out and stage.rounds.start > panel.rounds):
            add(stage, last_round, is_closing=True)
    if panel.protocol.has_verdicts:
        for number in _steps_before_verdicts(steps):
            steps[number] = replace(steps[number], ends_round=True)
    return steps


def remaining(panel: Panel, view: DebateView) -> list[Step]:
    steps = _schedule_of(_PanelKey(panel), options_of(view), tuple(view.models))[view.step + 1 :]
    if any(judged.stop for judged in view.judgements):
        return [step for step in steps if step.is_closing]
    return steps


@dataclass(frozen=True, slots=True)
class _PanelKey:
    """A panel as a cache's key. It has no hash of its own, but one debate keeps to one object."""

    panel: Panel

    def __hash__(self) -> int:
        return id(self.panel)


@lru_cache(maxsize=512)  # it is asked for several times at every step
def _schedule_of(key: _PanelKey, options: tuple[str, ...], models: tuple[str, ...]) -> list[Step]:
    return schedule(key.panel, options, models)


def unjudged_round(panel: Panel, view: DebateView) -> int:
    """The round whose verdict an interruption cut off, or 0."""
    round_of_step = {turn.step: turn.round for turn in view.started if turn.step <= view.step}
    ended = [step for step in schedule(panel) if step.ends_round and step.number in round_of_step]
    if len(ended) > len(view.judgements):
        return round_of_step[ended[-1].number]
    return 0


def _speakers(
    panel: Panel, stage: StageSpec, round: int, options: Sequence[str], models: Sequence[str]
) -> list[Speaker]:
    roles = tuple(panel.with_duty(stage.duty))
    if not roles:
        return []
    is_optional = stage.give_up == "first" or round > stage.optional_after_round
    is_essential = stage.give_up == "last"
    if stage.speaking == "per_option":
        return [
            Speaker(
                role, stage, option, is_optional=is_optional, is_essential=is_essential and place < _TWO_SIDES
            )
            for place, (option, role) in enumerate(zip(options, cycle(roles)))
        ]
    if stage.speaking == "per_model":
        return [
            Speaker(
                role,
                stage,
                model=model,
                is_optional=is_optional or place >= _TWO_SIDES,
                is_essential=is_essential and place == 0,
            )
            for place, (model, role) in enumerate(zip(models[: panel.profile.most_models], cycle(roles)))
        ]
    if stage.speaking == "in_turn":
        if stage.duty == "argue" and panel.speakers:
            roles = panel.speakers
        # Rotated, so that nobody always has the last word.
        first = 0 if panel.order == "fixed" else (round - 1) % len(roles)
        roles = roles[first:] + roles[:first]
    return [Speaker(role, stage, is_optional=is_optional, is_essential=is_essential) for role in roles]


def _is_one_by_one(panel: Panel, stage: StageSpec) -> bool:
    return stage.speaking == "in_turn" or (stage.speaking == "blind" and not panel.moderation.blind_openings)


def _steps_before_verdicts(steps: list[Step]) -> list[int]:
    """The last step of each round. The last verdict waits for any last words, which may hold objections."""
    last_step: dict[int, int] = {}
    for step in steps:
        if not step.is_closing or step.stage.contribution == "last_word":
            last_step[step.round] = step.number
    # Blind openings have not met yet, so the first round is judged only if there is no other.
    first_judged = min(2, max(last_step, default=0))
    return [number for round, number in last_step.items() if round >= max(first_judged, 1)]
