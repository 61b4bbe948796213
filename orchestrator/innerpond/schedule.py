"""Who speaks next: a pure function of the panel and what has been said."""

from dataclasses import dataclass

from innerpond.events import Stage
from innerpond.panels.schema import Panel
from innerpond.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Step:
    """Roles that speak at the same time, without hearing each other."""

    stage: Stage
    round: int
    roles: tuple[str, ...]
    optional: bool = False
    is_closing: bool = False  # follows the last round, whichever that turns out to be


def schedule(panel: Panel) -> list[Step]:
    """Every step before the report, if nothing cuts the debate short."""
    speakers = tuple(panel.with_duty("argue"))
    connector, observer = tuple(panel.with_duty("connect")), tuple(panel.with_duty("observe"))
    steps = [Step("brief", 0, tuple(panel.with_duty("brief"))), Step("opening", 1, speakers)]
    for number in range(2, panel.rounds + 1):
        if number == 2:
            steps.append(Step("map", number, connector))
        else:
            steps.append(Step("review", number, observer, optional=number > 3))
        first = (number - 1) % len(speakers)  # rotated, so nobody always has the last word
        stage: Stage = "rebuttal" if number == 2 else "evidence"
        steps += [Step(stage, number, (name,)) for name in speakers[first:] + speakers[:first]]
    if panel.rounds < 3:  # with no deepening, the observer still has its say
        steps.append(Step("review", panel.rounds, observer, is_closing=True))
    steps.append(Step("integration", panel.rounds, connector, is_closing=True))
    if connector:
        steps.append(Step("closing", panel.rounds, speakers, optional=True, is_closing=True))
    return [step for step in steps if step.roles and (panel.optional_turns or not step.optional)]


def remaining(panel: Panel, transcript: Transcript) -> list[Step]:
    steps = schedule(panel)
    taken = {(turn.stage, turn.round, turn.role) for turn in transcript.started}
    stages = {turn.stage for turn in transcript.started}
    begun = [
        at
        for at, step in enumerate(steps)
        if (step.stage in stages if step.is_closing else (step.stage, step.round, step.roles[0]) in taken)
    ]
    return steps[begun[-1] + 1 :] if begun else steps
