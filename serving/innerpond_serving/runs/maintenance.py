"""A replica's recurring tasks: its lease, cancellations asked of it, abandoned debates and old ones."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from innerpond_serving.config import Config
from innerpond_serving.runs.replica import Replica
from innerpond_serving.runs.rescue import Rescuer
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.runs.run import CANCELLED
from innerpond_serving.store import debates, leases, memories, uploads
from innerpond_serving.store.database import Store, StoreError

log = logging.getLogger("innerpond")
_CANCELLATIONS_S = 0.25
_EXPIRY_S = 600
_TIDY_S = 1


@asynccontextmanager
async def maintained(
    config: Config, store: Store, replica: Replica, resumer: Resumer, is_server: bool
) -> AsyncIterator[None]:
    """Runs these tasks during the block, and then ends the replica's runs and gives up its lease.

    Only a server takes over others' background debates, since a command would soon drop them again.
    """
    lease_s = config.serve.lease_s
    renew_lease = partial(store.write, leases.renew, replica.id, lease_s)
    with suppress(StoreError):  # on a full disk, the server is needed to delete
        await renew_lease()
    rescuer = Rescuer(store, replica, resumer, takes_over=is_server)
    tasks = [
        repeat(renew_lease, lease_s / 5),
        repeat(partial(_stop_cancelled_runs, store, replica), _CANCELLATIONS_S),
        repeat(rescuer.rescue_all, min(1, lease_s / 5)),
        repeat(partial(_expire, store, config.retention.days), _EXPIRY_S),
        repeat(store.tidy, _TIDY_S),
    ]
    try:
        yield
    finally:
        await replica.stop(as_interrupted=is_server)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        with suppress(StoreError):  # so that others need not wait for the lease to run out
            await store.write(leases.release, replica.id)


def repeat(action: Callable[[], Awaitable[object]], seconds: float) -> asyncio.Task[None]:
    """Runs the action now, and again after each pause, until the task is cancelled. Errors are logged."""

    async def for_ever() -> None:
        while True:
            try:
                await action()
            except StoreError:
                pass  # the store has logged it
            except Exception:
                log.exception("chore failed")
            await asyncio.sleep(seconds)

    return asyncio.create_task(for_ever())


async def _stop_cancelled_runs(store: Store, replica: Replica) -> None:
    if not replica.runs:
        return
    for debate_id in await store.read(leases.to_cancel, replica.id):
        if debate_id in replica.runs:
            replica.runs[debate_id].stop(CANCELLED)


async def _expire(store: Store, retention_days: float | None) -> None:
    """Deletes what is older than the retention, and uploads and memories whose own time is up."""
    before = 0.0
    if retention_days:
        before = time.time() - retention_days * 86_400
        try:
            while await store.write(debates.expire, before):
                pass
        except StoreError:  # a full disk may have no room to delete many at once
            while await store.write(debates.expire, before, most=1):
                pass
    while await store.write(uploads.expire, before):
        pass
    await store.write(memories.purge_expired)
