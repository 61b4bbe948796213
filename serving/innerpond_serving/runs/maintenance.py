"""A replica's chores: its lease, cancellations asked of other replicas, abandoned debates and old ones."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from innerpond.events import DebateCancelled
from innerpond.validation import ConfigError
from innerpond_serving.errors import RequestError
from innerpond_serving.runs import resuming
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.run import INTERRUPTED
from innerpond_serving.store import debates, leases, memories
from innerpond_serving.store.appending import Conflict
from innerpond_serving.store.database import StoreError

log = logging.getLogger("innerpond")
CANCELLED = DebateCancelled(on_request=True)
_CANCELLATIONS_S = 0.25
_EXPIRY_S = 600


@asynccontextmanager
async def maintained(replica: Replica, is_server: bool) -> AsyncIterator[None]:
    """Only a server takes over others' background debates, since a command would soon drop them again."""
    lease_s = replica.config.serve.lease_s
    await replica.store.write(leases.renew, replica.id, lease_s)
    chores = [
        repeat(lambda: replica.store.write(leases.renew, replica.id, lease_s), lease_s / 5),
        repeat(lambda: _obey_cancellations(replica), _CANCELLATIONS_S),
        repeat(lambda: _rescue(replica, is_server), min(1, lease_s / 5)),
        repeat(lambda: _expire(replica), _EXPIRY_S),
    ]
    try:
        yield
    finally:
        replica.admission.is_closed = True
        runs = list(replica.runs.values())
        for run in runs:
            run.stop(INTERRUPTED if is_server else DebateCancelled())
        await asyncio.gather(*(run.finished for run in runs))
        await replica.writer.close(2)
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        with suppress(StoreError):  # so that others need not wait for the lease to run out
            await replica.store.write(leases.release, replica.id)


async def drain(replica: Replica) -> None:
    """Takes no more debates, and gives those that are running their time to finish."""
    if replica.admission.is_closed:
        return
    replica.admission.is_closed = True
    with suppress(TimeoutError):
        async with asyncio.timeout(replica.config.serve.drain_s):
            while replica.active:
                for run in replica.runs.values():
                    if run.is_job:
                        run.stop(INTERRUPTED)  # another replica will find the scope still due
                await asyncio.sleep(0.05)


def repeat(chore: Callable[[], Awaitable[object]], seconds: float) -> asyncio.Task[None]:
    async def for_ever() -> None:
        while True:
            try:
                await chore()
            except StoreError:
                pass  # the store has logged it
            except Exception:
                log.exception("chore failed")
            await asyncio.sleep(seconds)

    return asyncio.create_task(for_ever())


async def _obey_cancellations(replica: Replica) -> None:
    for debate_id in await replica.store.read(leases.to_cancel, replica.id) if replica.runs else ():
        if run := replica.runs.get(debate_id):
            run.stop(CANCELLED)


async def _rescue(replica: Replica, is_server: bool) -> None:
    for row in await replica.store.read(leases.orphans, replica.id, replica.active):
        # A debate in a newer format is left to the newer replicas of a rolling update.
        with suppress(Conflict, ConfigError, RequestError):
            if row.id in replica.active:
                continue
            if row.must_cancel or not row.is_background:
                await resuming.close(replica, row, CANCELLED if row.must_cancel else INTERRUPTED)
            elif is_server and not (replica.admission.is_full or replica.admission.is_closed):
                await resuming.take_over(replica, row)


async def _expire(replica: Replica) -> None:
    await replica.store.write(memories.purge_expired)
    if days := replica.config.retention.days:
        while await replica.store.write(debates.expire, time.time() - days * 86_400):
            pass
