"""A debate's `usage` and `innerpond` objects."""

from dataclasses import asdict
from typing import Any

from innerpond.events import DebateCompleted, DebateFailed, DebateWaiting
from innerpond.model import Receipt
from innerpond.transcript import Transcript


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
    start, hit = transcript.start, transcript.cache_hit
    end = transcript.end if isinstance(transcript.end, DebateCompleted) else None
    assert start is not None
    return {
        "debate_id": start.debate_id,
        "panel": transcript.panel.name if transcript.panel else None,
        "mode": transcript.mode,
        "rounds": transcript.rounds,
        "stop_reason": end.stop_reason if end else "escalated" if transcript.status == "waiting" else None,
        "degraded": transcript.degraded,
        "cost_usd": float(transcript.cost_usd),
        "max_cost_usd": float(transcript.terms.max_cost_usd),
        "all_large_cost_usd": float(sum(receipt.large_usd for receipt in transcript.receipts)),
        "deadline_s": start.terms.deadline_s,
        "cached": hit and {"part": hit.part, "debate_id": hit.debate_id},
        "memories": [asdict(recalled) for recalled in transcript.recalled],
        "turns": [
            {"id": said.turn.id, "role": said.turn.role, "round": said.turn.round, "text": said.text}
            for said in transcript.finished
        ],
        "calls": [call(receipt) for receipt in transcript.receipts],
        "report": asdict(end.report) if end and end.report else None,
        "process": asdict(end.process) if end and end.process else None,
    }


def state(transcript: Transcript) -> dict[str, Any]:
    """A debate as `/v1/debates/{id}` gives it."""
    end = transcript.end
    assert transcript.start is not None
    return {
        "id": transcript.start.debate_id,
        "object": "debate",
        "status": transcript.status,
        "question": transcript.start.request.question,
        "answer": end.answer if isinstance(end, DebateCompleted) else None,
        "error": {"code": end.code, "message": end.message} if isinstance(end, DebateFailed) else None,
        "escalation": end.question if isinstance(end, DebateWaiting) else None,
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
        "tier": receipt.tier,
        "reason": receipt.reason,
        "status": receipt.status,
        **asdict(receipt.usage),
        "estimated": receipt.estimated,
        "cost_usd": float(receipt.cost_usd),
        "start_s": round(receipt.start_s, 3),
        "ttft_s": None if receipt.ttft_s is None else round(receipt.ttft_s, 3),
        "duration_s": round(receipt.duration_s, 3),
    }
