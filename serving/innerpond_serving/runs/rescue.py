"""Finds the debates whose replica has gone, and resumes or closes each."""

import logging
import time
from contextlib import suppress

from innerpond.events import DebateFailed
from innerpond_serving.errors import RequestError
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.runs.run import INTERRUPTED
from innerpond_serving.store import leases
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import Store
from innerpond_serving.store.debates import Row
from innerpond_serving.store.event_log import UnreadableDebate

log = logging.getLogger("innerpond")

# An unreadable debate is left this long for a newer replica. Then it is closed, to free its key's money.
GRACE_S = 60.0
_UNREADABLE = DebateFailed("No replica could read its record.", "unreadable_debate")


class Rescuer:
    """Deals with abandoned debates one by one, so that none can hold up the others."""

    def __init__(self, store: Store, replica: Replica, resumer: Resumer, takes_over: bool) -> None:
        self._store = store
        self._replica = replica
        self._resumer = resumer
        self._takes_over = takes_over
        self._unreadable_since: dict[str, float] = {}

    async def rescue_all(self) -> None:
        rows = await self._store.read(leases.orphans, self._replica.id, self._replica.active)
        for gone in self._unreadable_since.keys() - {row.id for row in rows}:
            del self._unreadable_since[gone]
        for row in rows:
            if row.id in self._replica.active:
                continue
            # Another replica was quicker, or this one has no room or no store. The next round tries again.
            with suppress(Conflict, RequestError):
                await self._try_to_rescue(row)

    async def _try_to_rescue(self, row: Row) -> None:
        try:
            await self._rescue(row)
        except UnreadableDebate:
            await self._close_after_grace(row)
        except (Conflict, RequestError):
            raise
        except Exception as error:  # noqa: BLE001 - whatever one debate's record causes stays with it
            await self._close_after_grace(row, error)

    async def _rescue(self, row: Row) -> None:
        if row.must_cancel:
            await self._resumer.cancel(row)
        elif not row.is_background:
            await self._resumer.close(row, INTERRUPTED)
        elif self._takes_over and self._replica.admission.has_room(row.tenant):
            await self._resumer.take_over(row)

    async def _close_after_grace(self, row: Row, error: Exception | None = None) -> None:
        if row.id not in self._unreadable_since:
            self._unreadable_since[row.id] = time.monotonic()
            log.error("debate cannot be read", exc_info=error, extra={"fields": {"debate_id": row.id}})
        elif time.monotonic() >= self._unreadable_since[row.id] + GRACE_S:
            await self._resumer.close_unread(row, _UNREADABLE)
