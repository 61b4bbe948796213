"""Figures on how a debate went. They come from similarity and citations, so they are approximate."""

from collections import Counter, defaultdict
from itertools import combinations
from statistics import fmean
from typing import Literal

from innerpond.events import PointFate, Process, TurnFinished
from innerpond.moderation.verdict import novelty_of
from innerpond.report_schema import Report
from innerpond.runtime.context import DebateContext
from innerpond.text.similarity import cited, likeness

_ARGUMENTS = ("opening", "rebuttal", "evidence")


def measure(context: DebateContext, report: Report | None) -> Process:
    points = context.points.all
    arguments = {said.turn.id: said for said in context.transcript.spoken if said.turn.stage in _ARGUMENTS}
    takers: dict[int, set[str]] = defaultdict(set)  # the turns of other roles that took each point up
    for point in points:
        if point.role != points[point.origin].role:
            takers[point.origin].add(point.turn)
    for said in arguments.values():
        for number in _targets(context, said):
            takers[number].add(said.turn.id)
    agreed = [point for judged in context.transcript.judgements for point in judged.settled]
    sources = map(context.points.source_of, [*agreed, *(report.consensus if report else ())])
    accepted = {source.origin for source in sources if source}
    roles = {point.turn: point.role for point in points}
    fates, replies = [], Counter[tuple[str, str]]()
    for number, point in enumerate(points):
        if point.origin == number and point.turn in arguments:
            answers = [t for t in takers[number] if t in arguments and arguments[t].turn.stage != "opening"]
            fate: Literal["accepted", "rebutted", "ignored"] = "rebutted" if answers else "ignored"
            spread = len({roles[turn] for turn in takers[number]})
            fates.append(
                PointFate(point.turn, point.text, spread, "accepted" if number in accepted else fate)
            )
            replies.update((turn, point.role) for turn in answers)
    matrix: dict[str, dict[str, int]] = {}
    for (speaker, target), count in sorted(Counter((roles[turn], role) for turn, role in replies).items()):
        matrix.setdefault(speaker, {})[target] = count
    rounds = range(1, context.transcript.rounds + 1)
    return Process(
        tuple(fates),
        {turn: round(context.points.novelty[turn], 3) for turn in arguments},
        tuple(round(novelty_of(context, number) or 0, 3) for number in rounds),
        tuple(
            _likeness(context, [s for s in arguments.values() if s.turn.round == number]) for number in rounds
        ),
        matrix,
    )


def _targets(context: DebateContext, said: TurnFinished) -> list[int]:
    """Of each other role's turn that this one cites, the point that it comes nearest."""
    if not (turns := set(cited(said.text))):
        return []
    points, nearness = context.points.all, context.points.similarities(said.text)
    groups = (
        [n for n, p in enumerate(points) if p.turn == turn and p.role != said.turn.role] for turn in turns
    )
    return [points[max(group, key=lambda number: nearness[number])].origin for group in groups if group]


def _likeness(context: DebateContext, turns: list[TurnFinished]) -> float:
    pairs = [(a.text, b.text) for a, b in combinations(turns[:6], 2) if a.turn.role != b.turn.role]
    return round(fmean(likeness(*pair, context.request.question) for pair in pairs), 3) if pairs else 0.0
