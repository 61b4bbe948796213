"""What a tool gives back. It goes into an agent's context, so it has no transcript."""

import math

from innerpond.changes.change import Change
from innerpond.events import DebateCancelled, DebateCompleted, DebateFailed, DebateWaiting
from innerpond.report_schema import FailOn
from innerpond.review.markdown import render, words_in
from innerpond.review.verdict import report_of
from innerpond.transcript import Transcript
from innerpond_serving.errors import RequestError
from innerpond_serving.mcp_server.arguments import ToolResult

_FETCH_AGAIN = "The debate goes on. Call `fetch` with this id."


def of_debate(transcript: Transcript) -> ToolResult:
    assert transcript.start is not None
    debate_id = transcript.start.debate_id
    result: ToolResult = {"id": debate_id, "status": transcript.status}
    end = transcript.end
    match end:
        case DebateCompleted():
            if end.report and end.report.verdict:
                result["verdict"] = end.report.verdict
            result["answer"] = end.answer
        case DebateFailed():
            result["error"] = {"code": end.code, "message": end.message}
        case DebateCancelled():
            result["error"] = {"code": "cancelled", "message": "The debate was cancelled before its answer."}
        case DebateWaiting():
            result["escalation"] = end.question
            result["next"] = (
                "The panel cannot agree, and waits for a person's ruling. They give it with "
                f"`innerpond debates resume {debate_id} --ruling TEXT`, "
                f"or `POST /v1/debates/{debate_id}/resume`. Then call `fetch`."
            )
        case _:
            result["next"] = _FETCH_AGAIN
    return result | {"cost_usd": float(transcript.cost_usd), "degraded": list(transcript.degraded)}


def of_abandoned(transcript: Transcript) -> ToolResult:
    result = of_debate(transcript)
    result["status"] = "failed"
    result["error"] = {"code": "interrupted", "message": "The process that ran this debate has ended."}
    result["next"] = f"A person can finish it with `innerpond debates resume {result['id']}`."
    return result


def of_unread(debate_id: str, error: RequestError) -> ToolResult:
    """For a debate that began but could not be read. After an error, the agent would ask and pay again."""
    return {"id": debate_id, "status": "running", "next": f"{error} {_FETCH_AGAIN}"}


def of_nothing_to_review(change: Change, fail_on: FailOn) -> ToolResult:
    words = words_in("en")
    report = report_of(change, [], [], fail_on, words)
    answer = render(report, words)
    return {"status": "completed", "verdict": report.verdict, "answer": answer, "cost_usd": 0, "degraded": []}


def of_refusal(error: RequestError) -> ToolResult:
    cause: ToolResult = {"code": error.code, "message": str(error)}
    if error.status == 429 and error.code != "insufficient_quota":
        cause["retry_after_s"] = math.ceil(error.retry_after_s)
    return {"error": cause}
