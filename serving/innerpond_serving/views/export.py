"""A stored debate as a file for people or for programs."""

from collections.abc import Sequence
from typing import Any

import orjson

from innerpond.events import DebateCompleted, DebateFailed, Event
from innerpond.transcript import Transcript
from innerpond_serving.store import codec
from innerpond_serving.views import narration
from innerpond_serving.views.account import state


def as_json(log: Sequence[Event]) -> dict[str, Any]:
    return state(Transcript(log)) | {"events": [orjson.loads(codec.encode(event)) for event in log]}


def as_markdown(log: Sequence[Event]) -> str:
    transcript = Transcript(log)
    assert transcript.start is not None
    sections = {
        "Question": transcript.start.request.question,
        "Debate": narration.reasoning(transcript).strip(),
        "Answer": outcome(transcript),
        "Degraded": "\n".join(f"- {note}" for note in transcript.degraded),
        "Receipt": receipt_table(transcript),
    }
    return "\n".join(f"# {title}\n\n{body}\n" for title, body in sections.items() if body)


def outcome(transcript: Transcript) -> str:
    match end := transcript.end:
        case DebateCompleted():
            return end.answer
        case DebateFailed():
            return f"The debate failed. {end.message}"
    return f"There is none: the debate is {transcript.status}."


def receipt_table(transcript: Transcript) -> str:
    rows = [
        f"| {r.turn} | {r.role} | {r.endpoint} | {r.status} | {r.usage.prompt_tokens} | "
        f"{r.usage.completion_tokens} | {r.cost_usd:.6f}{' (estimated)' * r.estimated} | {r.duration_s:.1f} |"
        for r in transcript.receipts
    ]
    table = ["| Turn | Role | Endpoint | Status | In | Out | USD | Seconds |", "|---" * 8 + "|", *rows]
    return "\n".join(table) + f"\n\nTotal: ${transcript.cost_usd:.6f}"
