"""A server's log: JSON lines that name debates, and never quote them."""

import logging
import time
import traceback
from datetime import UTC, datetime

import orjson

from innerpond import events
from innerpond.transcript import Transcript
from innerpond_serving.runs.observers import RunInfo

log = logging.getLogger("innerpond")


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _places(record.exc_info[1])
        return orjson.dumps(line).decode()


def _places(error: BaseException) -> list[str]:
    """Where each error arose, but not its message, which may hold a prompt."""
    if isinstance(error, BaseExceptionGroup):
        return [place for inner in error.exceptions for place in _places(inner)]
    frames = " < ".join(
        f"{f.filename}:{f.lineno}" for f in reversed(traceback.extract_tb(error.__traceback__))
    )
    return [f"{type(error).__name__} at {frames}"]


class DebateLog:
    def __init__(self, info: RunInfo) -> None:
        self._names = {"debate_id": info.debate_id, "tenant": info.tenant, "panel": info.label}
        self._transcript, self._began = Transcript(info.earlier), time.monotonic()

    def see(self, event: events.Event) -> None:
        transcript = self._transcript
        transcript.apply(event)
        if isinstance(event, events.DebateStarted | events.DebateResumed):
            self._say(logging.INFO, event.type.replace(".", " "))
        elif isinstance(event, events.CallFinished) and event.receipt.status not in (
            "ok",
            "cancelled",
            "outrun",
        ):
            receipt = event.receipt
            self._say(
                logging.WARNING,
                "call failed",
                turn=receipt.turn,
                endpoint=receipt.endpoint,
                status=receipt.status,
            )
        elif isinstance(event, events.Ending):
            self._say(
                logging.WARNING if isinstance(event, events.DebateFailed) else logging.INFO,
                f"debate {transcript.status}",
                reason=getattr(event, "code", None) or getattr(event, "stop_reason", None),
                cost_usd=float(transcript.cost_usd),
                calls=len(transcript.receipts),
                seconds=round(time.monotonic() - self._began, 3),
            )

    def close(self) -> None:
        if self._transcript.end is None:
            self._say(logging.INFO, "debate handed over")

    def _say(self, level: int, message: str, **fields: object) -> None:
        log.log(level, message, extra={"fields": self._names | fields})
