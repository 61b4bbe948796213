"""A stored debate as a file for people or for programs."""

from collections.abc import Sequence
from typing import Any

import orjson

from innerpond.events import UNKNOWN_EVENT, DebateCompleted, DebateFailed, Event
from innerpond.model import Receipt
from innerpond.protocols.spec import RECORD
from innerpond.transcript import Transcript
from innerpond_serving.store import codec
from innerpond_serving.views import narration
from innerpond_serving.views.account import state

_RECEIPT_COLUMNS = ("Turn", "Role", "Endpoint", "Status", "In", "Out", "USD", "Seconds")


def as_json(log: Sequence[Event]) -> dict[str, Any]:
    events = [orjson.loads(codec.encode(event)) for event in log if event is not UNKNOWN_EVENT]
    return state(Transcript(log)) | {"events": events}


def as_markdown(log: Sequence[Event]) -> str:
    transcript = Transcript(log)
    assert transcript.start is not None
    record = transcript.concluded.get(RECORD)
    sections = {
        "Question": transcript.start.request.question,
        "Debate": narration.reasoning(transcript).strip(),
        "Answer": outcome(transcript),
        "Record": record.text if record else "",
        "Degraded": "\n".join(f"- {note}" for note in transcript.degraded),
        "Receipt": receipt_table(transcript),
    }
    return "\n".join(f"# {title}\n\n{body}\n" for title, body in sections.items() if body)


def outcome(transcript: Transcript) -> str:
    end = transcript.end
    match end:
        case DebateCompleted() if end.tool_calls:
            return f"{end.answer}\n\nIt called: {', '.join(call.name for call in end.tool_calls)}".strip()
        case DebateCompleted():
            return end.answer
        case DebateFailed():
            return f"The debate failed. {end.message}"
    return f"There is none: the debate is {transcript.status}."


def receipt_table(transcript: Transcript) -> str:
    lines = [_table_row(_RECEIPT_COLUMNS), "|---" * len(_RECEIPT_COLUMNS) + "|"]
    for receipt in transcript.receipts:
        lines.append(_table_row(_receipt_cells(receipt)))
    return "\n".join(lines) + f"\n\nTotal: ${transcript.cost_usd:.6f}"


def _receipt_cells(receipt: Receipt) -> list[str]:
    cost = f"{receipt.cost_usd:.6f}"
    if receipt.estimated:
        cost += " (estimated)"
    return [
        receipt.turn,
        receipt.role,
        f"{receipt.endpoint} ({receipt.model})" if receipt.is_of_a_tool else receipt.endpoint,
        receipt.status,
        str(receipt.usage.prompt_tokens),
        str(receipt.usage.completion_tokens),
        cost,
        f"{receipt.duration_s:.1f}",
    ]


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
