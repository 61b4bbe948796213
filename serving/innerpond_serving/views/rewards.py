"""Each speaker's turn with its prompt and a reward, for training."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mean
from typing import Any

from innerpond.events import CallFinished, DebateCompleted, Event, TurnFinished, TurnRuledOut
from innerpond.text.similarity import cited
from innerpond.transcript import Transcript


def rewards(log: Sequence[Event], feedback: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    transcript = Transcript(log)
    end = transcript.end
    if transcript.start is None or not isinstance(end, DebateCompleted) or end.process is None:
        return
    opinions = [(given["rating"] - 1) / 4 for given in feedback if given.get("rating")]
    opinions += [
        float(side == "better_than")
        for g in feedback
        for side in ("better_than", "worse_than")
        if g.get(side)
    ]
    in_report = {
        turn for said in transcript.finished if said.turn.stage == "report" for turn in cited(said.text)
    }
    last_call: dict[str, CallFinished] = {}
    for event in log:
        if isinstance(event, CallFinished) and event.output:
            last_call[event.receipt.turn] = event
        if not isinstance(event, TurnFinished | TurnRuledOut) or event.turn.id not in last_call:
            continue
        turn, call = event.turn, last_call[event.turn.id]
        if isinstance(event, TurnRuledOut):
            signals = {"ruled_out": -1.0}
        elif turn.id in end.process.novelty_by_turn:
            fates = [point.fate for point in end.process.points if point.turn == turn.id]
            signals = {
                "novelty": end.process.novelty_by_turn[turn.id],
                "uptake": mean({"accepted": 1, "rebutted": 0.5, "ignored": 0}[fate] for fate in fates)
                if fates
                else 0,
                "cited": float(turn.id in in_report),
                **({"feedback": mean(opinions)} if opinions else {}),
            }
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
