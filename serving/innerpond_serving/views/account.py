"""A debate's `usage` and `innerpond` objects."""

from dataclasses import asdict
from typing import Any

from innerpond.events import DebateCompleted, DebateFailed, DebateWaiting, TurnFinished
from innerpond.model import Receipt
from innerpond.transcript import Transcript
from innerpond_serving.views.sources import reading, sources


def usage(transcript: Transcript) -> dict[str, Any]:
    total = transcript.usage
    return {
        "prompt_tokens": total.prompt_tokens,
        "completion_tokens": total.completion_tokens,
        "total_tokens": total.prompt_tokens + total.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": total.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": total.completion_tokens - transcript.answer_tokens},
    }


def account(transcript: Transcript) -> dict[str, Any]:
    """The `innerpond` object: what a debate did, and what it cost."""
    start = transcript.start
    assert start is not None

    panel_name = transcript.panel.name if transcript.panel else None
    cached = None
    if transcript.cache_hit:
        cached = {"part": transcript.cache_hit.part, "debate_id": transcript.cache_hit.debate_id}

    end = transcript.end
    report = None
    process = None
    agreement = None
    confidence = None
    if isinstance(end, DebateCompleted):
        confidence = end.confidence
        if end.agreement:
            agreement = asdict(end.agreement)
        if end.report:
            report = asdict(end.report)
        if end.process:
            process = asdict(end.process)

    return {
        "debate_id": start.debate_id,
        "panel": panel_name,
        "mode": transcript.mode,
        "rounds": transcript.rounds,
        "stop_reason": _stop_reason(transcript),
        "degraded": transcript.degraded,
        "agreement": agreement,
        "confidence": confidence,
        "cost_usd": float(transcript.cost_usd),
        "max_cost_usd": float(transcript.terms.max_cost_usd),
        "all_large_cost_usd": float(sum(receipt.large_usd for receipt in transcript.receipts)),
        "deadline_s": start.terms.deadline_s,
        "cached": cached,
        "memories": [asdict(recalled) for recalled in transcript.recalled],
        "sources": sources(transcript),
        "reading": reading(transcript.evidence),
        "continues": (transcript.advice and transcript.advice.debate_id) or None,
        "turns": [_turn(finished) for finished in transcript.turns],
        "calls": [call(receipt) for receipt in transcript.receipts],
        "report": report,
        "process": process,
    }


def state(transcript: Transcript) -> dict[str, Any]:
    """A debate as `/v1/debates/{id}` gives it."""
    assert transcript.start is not None
    answer = None
    error = None
    escalation = None
    end = transcript.end
    match end:
        case DebateCompleted():
            answer = end.answer
        case DebateFailed():
            error = {"code": end.code, "message": end.message}
        case DebateWaiting():
            escalation = end.question

    return {
        "id": transcript.start.debate_id,
        "object": "debate",
        "status": transcript.status,
        "question": transcript.start.request.question,
        "answer": answer,
        "error": error,
        "escalation": escalation,
        "ruling": transcript.ruling or None,
        "usage": usage(transcript),
        **account(transcript),
    }


def call(receipt: Receipt) -> dict[str, Any]:
    return {
        "turn": receipt.turn,
        "role": receipt.role,
        "endpoint": receipt.endpoint,
        "model": receipt.model,
        "tier": "tool" if receipt.is_of_a_tool else receipt.tier,
        "reason": receipt.reason,
        "status": receipt.status,
        **asdict(receipt.usage),
        "estimated": receipt.estimated,
        "cost_usd": float(receipt.cost_usd),
        "max_cost_usd": float(max(receipt.cost_usd, receipt.held_usd)),
        "start_s": round(receipt.start_s, 3),
        "ttft_s": None if receipt.ttft_s is None else round(receipt.ttft_s, 3),
        "duration_s": round(receipt.duration_s, 3),
    }


def _stop_reason(transcript: Transcript) -> str | None:
    if isinstance(transcript.end, DebateCompleted):
        return transcript.end.stop_reason
    if transcript.status == "waiting":
        return "escalated"
    return None


def _turn(finished: TurnFinished) -> dict[str, Any]:
    turn = finished.turn
    fields = {"id": turn.id, "role": turn.role, "round": turn.round, "text": finished.text}
    if turn.option:
        fields["option"] = turn.option
    return fields
