"""A server's log: JSON lines that name debates, and never quote them."""

import logging
import time
import traceback
from datetime import UTC, datetime

import orjson

from innerpond import events
from innerpond.model import Receipt
from innerpond.transcript import Transcript
from innerpond_serving.runs.observers import RunInfo

log = logging.getLogger("innerpond")
_HARMLESS_STATUSES = ("ok", "cancelled", "outrun")


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


class JsonLines(logging.Formatter):
    """Formats each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _error_locations(record.exc_info[1])
        return orjson.dumps(line).decode()


def _error_locations(error: BaseException) -> list[str]:
    """Where each error arose, but not its message, which may hold a prompt."""
    if isinstance(error, BaseExceptionGroup):
        locations = []
        for inner in error.exceptions:
            locations += _error_locations(inner)
        return locations
    frames = traceback.extract_tb(error.__traceback__)
    innermost_first = " < ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
    return [f"{type(error).__name__} at {innermost_first}"]


class DebateLog:
    """Observes one run, and logs its start, its failed calls and its end."""

    def __init__(self, info: RunInfo) -> None:
        self._common_fields = {"debate_id": info.debate_id, "tenant": info.tenant, "panel": info.label}
        self._transcript = Transcript(info.earlier)
        self._started_at = time.monotonic()

    def see(self, event: events.Event) -> None:
        self._transcript.apply(event)
        if isinstance(event, events.DebateStarted | events.DebateResumed):
            self._log(logging.INFO, event.type.replace(".", " "))
        elif isinstance(event, events.DebateDequeued):
            self._log(logging.INFO, "debate started", queued_s=round(event.waited_s, 3))
        elif isinstance(event, events.CallFinished):
            self._log_call_if_failed(event.receipt)
        elif isinstance(event, events.Ending):
            self._log_ending(event)

    def close(self) -> None:
        if self._transcript.end is None:
            self._log(logging.INFO, "debate handed over")

    def _log_call_if_failed(self, receipt: Receipt) -> None:
        if receipt.status in _HARMLESS_STATUSES:
            return
        self._log(
            logging.WARNING,
            "call failed",
            turn=receipt.turn,
            endpoint=receipt.endpoint,
            status=receipt.status,
        )

    def _log_ending(self, end: events.Ending) -> None:
        level = logging.INFO
        reason = None
        if isinstance(end, events.DebateFailed):
            level = logging.WARNING
            reason = end.code
        elif isinstance(end, events.DebateCompleted):
            reason = end.stop_reason
        self._log(
            level,
            f"debate {self._transcript.status}",
            reason=reason,
            cost_usd=float(self._transcript.cost_usd),
            calls=len(self._transcript.receipts),
            seconds=round(time.monotonic() - self._started_at, 3),
        )

    def _log(self, level: int, message: str, **fields: object) -> None:
        log.log(level, message, extra={"fields": self._common_fields | fields})
