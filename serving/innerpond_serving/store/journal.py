"""Writes one debate's events as they happen, without ever holding the debate up."""

import asyncio
import logging
import time
from decimal import Decimal
from functools import partial
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from innerpond import events
from innerpond_serving.store.database import Store

log = logging.getLogger("innerpond")


class Journal:
    def __init__(self, store: Store, debate_id: str) -> None:
        self._store, self._id = store, debate_id
        self._row: dict[str, Any] = {
            "created_at": time.time(),
            "status": "running",
            "cost_usd": "0",
            "tokens": 0,
        }
        self._written = 0
        self._pending: list[tuple[float, events.Event]] = []
        self._writer: asyncio.Task[None] | None = None

    def append(self, event: events.Event) -> None:
        self._index(event)
        self._pending.append((time.time(), event))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    async def flush(self, seconds: float) -> bool:
        """Whether everything so far is stored within this time. The writing goes on regardless."""
        if self._writer:
            await asyncio.wait([self._writer], timeout=seconds)
        return not self._pending

    async def _write(self) -> None:
        while batch := list(self._pending):
            try:
                await self._store.run(
                    partial(self._store.append, self._id, self._written, batch, dict(self._row))
                )
            except SQLAlchemyError as error:
                # The batch stays pending, and is tried again with the next event.
                log.error("debate %s: cannot write to the store: %s", self._id, getattr(error, "orig", error))
                return
            self._written += len(batch)
            del self._pending[: len(batch)]

    def _index(self, event: events.Event) -> None:
        row = self._row
        if isinstance(event, events.DebateStarted):
            row["panel"] = event.panel.name if event.panel else None
            row["title"] = " ".join(event.request.question[:200].replace("\0", " ").split())
        elif isinstance(event, events.ModeChosen):
            row["panel"] = event.panel.name if event.panel else None
        elif isinstance(event, events.CallFinished):
            row["cost_usd"] = str(Decimal(row["cost_usd"]) + event.receipt.cost_usd)
            row["tokens"] += event.receipt.usage.prompt_tokens + event.receipt.usage.completion_tokens
        elif isinstance(event, events.Ending):
            row["status"] = event.type.removeprefix("debate.")
