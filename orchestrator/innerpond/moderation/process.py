"""Figures on how a debate went. They come from similarity and citations, so they are approximate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal

from innerpond.events import PointFate, Process, TurnFinished
from innerpond.moderation.verdict import novelty_of
from innerpond.panels.schema import Panel
from innerpond.report_schema import Report
from innerpond.runtime.context import DebateContext
from innerpond.text.points import Points
from innerpond.text.similarity import cited, likeness

_MOST_COMPARED = 6  # turns of one round


def measure(context: DebateContext, panel: Panel, report: Report | None) -> Process:
    points = context.points
    arguments: dict[str, TurnFinished] = {}
    reply_turns = set()
    for finished in context.transcript.spoken:
        stage = panel.protocol.stage(finished.turn.stage)
        if stage.is_argument:
            arguments[finished.turn.id] = finished
        if stage.contribution == "reply":
            reply_turns.add(finished.turn.id)
    role_of = {point.turn: point.role for point in points.all}
    takers = _takers(points, arguments.values())
    accepted = _accepted(context, report)

    fates = []
    answered: set[tuple[str, str]] = set()  # a reply's turn, and a role that it answered
    for number, point in enumerate(points.all):
        if point.origin != number or point.turn not in arguments:
            continue
        replies = takers[number] & reply_turns
        answered.update((turn, point.role) for turn in replies)
        fate: Literal["accepted", "rebutted", "ignored"] = "ignored"
        if number in accepted:
            fate = "accepted"
        elif replies:
            fate = "rebutted"
        spread = len({role_of[turn] for turn in takers[number]})
        fates.append(PointFate(point.turn, point.text, spread, fate))

    novelty_by_round = []
    likeness_by_round = []
    for number in range(1, context.transcript.rounds + 1):
        turns = [finished for finished in arguments.values() if finished.turn.round == number]
        novelty_by_round.append(round(novelty_of(context, panel, number) or 0, 3))
        likeness_by_round.append(round(_likeness(turns, context.request.question), 3))
    return Process(
        points=tuple(fates),
        novelty_by_turn={turn: round(points.novelty[turn], 3) for turn in arguments},
        novelty_by_round=tuple(novelty_by_round),
        likeness_by_round=tuple(likeness_by_round),
        replies=_count_replies((role_of[turn], target) for turn, target in answered),
    )


def _takers(points: Points, arguments: Iterable[TurnFinished]) -> dict[int, set[str]]:
    """For each point, the turns of other roles that restated or cited it."""
    takers: dict[int, set[str]] = defaultdict(set)
    for point in points.all:
        if point.role != points.all[point.origin].role:
            takers[point.origin].add(point.turn)
    for finished in arguments:
        for number in _cited_points(points, finished):
            takers[number].add(finished.turn.id)
    return takers


def _cited_points(points: Points, finished: TurnFinished) -> list[int]:
    """Of each other role's turn that this one cites, the point that it comes nearest."""
    turns = set(cited(finished.text))
    if not turns:
        return []
    nearness = points.similarities(finished.text)
    numbers_by_turn = defaultdict(list)
    for number, point in enumerate(points.all):
        if point.turn in turns and point.role != finished.turn.role:
            numbers_by_turn[point.turn].append(number)
    nearest = [max(numbers, key=lambda number: nearness[number]) for numbers in numbers_by_turn.values()]
    return [points.all[number].origin for number in nearest]


def _accepted(context: DebateContext, report: Report | None) -> set[int]:
    claims = [point for judged in context.transcript.judgements for point in judged.settled]
    if report:
        claims += report.consensus
    sources = [context.points.source_of(claim) for claim in claims]
    return {source.origin for source in sources if source}


def _count_replies(pairs: Iterable[tuple[str, str]]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = {}
    for (speaker, target), count in sorted(Counter(pairs).items()):
        counts.setdefault(speaker, {})[target] = count
    return counts


def _likeness(turns: Sequence[TurnFinished], question: str) -> float:
    scores = [
        likeness(first.text, second.text, question)
        for first, second in combinations(turns[:_MOST_COMPARED], 2)
        if first.turn.role != second.turn.role
    ]
    return fmean(scores) if scores else 0.0
