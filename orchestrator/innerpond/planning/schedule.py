"""Who speaks next: a pure function of the panel and what has been said."""

from typing import NamedTuple

from innerpond.events import Stage
from innerpond.panels.schema import Panel
from innerpond.prompting.review.findings import contested
from innerpond.transcript import Transcript


class Step(NamedTuple):
    """Roles that speak at the same time, without hearing each other."""

    stage: Stage
    round: int
    roles: tuple[str, ...]
    optional: bool = False
    is_closing: bool = False  # follows the last round, whichever that turns out to be
    ends_round: bool = False
    number: int = 0


def schedule(panel: Panel) -> list[Step]:
    """Every step before the report, if nothing cuts the debate short."""
    speakers = tuple(panel.with_duty("argue"))
    steps = [Step("brief", 0, tuple(panel.with_duty("brief")))]
    if panel.kind == "review":
        steps += [Step("opening", 1, speakers), Step("rebuttal", 2, speakers)][: panel.rounds]
    else:
        openers = [speakers] if panel.moderation.blind_openings else [(name,) for name in speakers]
        steps += _round([Step("opening", 1, roles) for roles in openers], _is_judged(panel, 1))
        steps += _later_rounds(panel) + _closing(panel)
    kept = (step for step in steps if step.roles and (panel.optional_turns or not step.optional))
    return [step._replace(number=number) for number, step in enumerate(kept)]


def remaining(panel: Panel, transcript: Transcript) -> list[Step]:
    steps = schedule(panel)[transcript.step + 1 :]
    if any(judged.stop for judged in transcript.judgements):
        return [step for step in steps if step.is_closing]
    if panel.kind == "review" and steps and steps[0].stage == "rebuttal":
        flaggers = {role for opinions in contested(transcript).values() for role in opinions}
        return (
            [steps[0]._replace(roles=tuple(r for r in steps[0].roles if r in flaggers))] if flaggers else []
        )
    return steps


def unjudged_round(panel: Panel, transcript: Transcript) -> int:
    """The round whose verdict an interruption cut off, or 0."""
    begun = {turn.step: turn.round for turn in transcript.started if turn.step <= transcript.step}
    ended = [begun[step.number] for step in schedule(panel) if step.ends_round and step.number in begun]
    return ended[-1] if len(ended) > len(transcript.judgements) else 0


def _later_rounds(panel: Panel) -> list[Step]:
    order = panel.speakers or tuple(panel.with_duty("argue"))
    steps = []
    for number in range(2, panel.rounds + 1):
        if number == 2:
            steps.append(Step("map", number, tuple(panel.with_duty("connect"))))
        else:
            steps.append(Step("review", number, tuple(panel.with_duty("observe")), optional=number > 3))
        # Rotated, so that nobody always has the last word.
        first = 0 if panel.order == "fixed" else (number - 1) % len(order)
        stage: Stage = "rebuttal" if number == 2 else "evidence"
        steps += _round(
            [Step(stage, number, (name,)) for name in order[first:] + order[:first]],
            _is_judged(panel, number),
        )
    return steps


def _is_judged(panel: Panel, number: int) -> bool:
    """The last verdict waits for the last comments, where there are any: they may hold new objections."""
    if number < panel.rounds:
        return number > 1
    return not (panel.optional_turns and panel.with_duty("connect"))


def _round(steps: list[Step], is_judged: bool) -> list[Step]:
    return [*steps[:-1], steps[-1]._replace(ends_round=is_judged)]


def _closing(panel: Panel) -> list[Step]:
    connector = tuple(panel.with_duty("connect"))
    # With no deepening, the observer still has its say.
    observer = tuple(panel.with_duty("observe")) if panel.rounds < 3 else ()
    speakers = tuple(panel.with_duty("argue")) if connector else ()
    return [
        Step("review", panel.rounds, observer, is_closing=True),
        Step("integration", panel.rounds, connector, is_closing=True),
        Step("closing", panel.rounds, speakers, optional=True, is_closing=True, ends_round=True),
    ]
