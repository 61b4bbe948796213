"""Each speaker's turn with its prompt and a reward, for training."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mean
from typing import Any

from innerpond.events import CallFinished, DebateCompleted, Event, Process, TurnFinished, TurnRuledOut
from innerpond.protocols.spec import RECORD, REPORT
from innerpond.text.similarity import cited
from innerpond.transcript import Transcript

_UPTAKE_BY_FATE = {"accepted": 1, "rebutted": 0.5, "ignored": 0}


def rewards(log: Sequence[Event], feedback: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    transcript = Transcript(log)
    end = transcript.end
    if transcript.start is None or not isinstance(end, DebateCompleted) or end.process is None:
        return
    feedback_scores = _feedback_scores(feedback)
    cited_in_report = _cited_in_report(transcript)

    for event, call in _turns_with_calls(log):
        turn = event.turn
        if isinstance(event, TurnRuledOut):
            signals = {"ruled_out": -1.0}
        elif turn.id in end.process.novelty_by_turn:
            signals = {
                "novelty": end.process.novelty_by_turn[turn.id],
                "uptake": _uptake(end.process, turn.id),
                "cited": float(turn.id in cited_in_report),
            }
            if feedback_scores:
                signals["feedback"] = mean(feedback_scores)
        else:
            continue
        yield {
            "debate_id": transcript.start.debate_id,
            "turn": turn.id,
            "role": turn.role,
            "model": call.receipt.model,
            "messages": [{"role": message.role, "content": message.text} for message in call.input],
            "completion": call.output,
            "signals": signals,
            "reward": round(mean(signals.values()), 4),
        }


def _turns_with_calls(log: Sequence[Event]) -> Iterator[tuple[TurnFinished | TurnRuledOut, CallFinished]]:
    """Each finished or ruled-out turn, with the last call that had written text for it."""
    last_call: dict[str, CallFinished] = {}
    for event in log:
        if isinstance(event, CallFinished) and event.output:
            last_call[event.receipt.turn] = event
        elif isinstance(event, TurnFinished | TurnRuledOut) and event.turn.id in last_call:
            yield event, last_call[event.turn.id]


def _feedback_scores(feedback: Sequence[Mapping[str, Any]]) -> list[float]:
    """Each rating and each comparison with another debate, as a score from 0 to 1."""
    scores = []
    for given in feedback:
        if given.get("rating") and not given.get("replaced"):
            scores.append((given["rating"] - 1) / 4)  # ratings run from 1 to 5
        if given.get("better_than"):
            scores.append(1.0)
        if given.get("worse_than"):
            scores.append(0.0)
    return scores


def _cited_in_report(transcript: Transcript) -> set[str]:
    turn_ids: set[str] = set()
    for finished in transcript.finished:
        if finished.turn.stage in (REPORT, RECORD):
            turn_ids.update(cited(finished.text))
    return turn_ids


def _uptake(process: Process, turn_id: str) -> float:
    """How far the other roles took up a turn's points, from 0 to 1."""
    scores = [_UPTAKE_BY_FATE[point.fate] for point in process.points if point.turn == turn_id]
    if not scores:
        return 0
    return mean(scores)
