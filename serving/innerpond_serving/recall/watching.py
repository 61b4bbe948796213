"""Stops work as soon as a memory that it holds is forgotten, on whichever replica that happens."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from innerpond.runtime.context import DebateContext
from innerpond_serving.store import lineage
from innerpond_serving.store.database import Store, StoreError

_POLL_S = 0.25
_LEAST_WAIT_S = 0.3  # that the store gets to answer, even past the deadline


class Forgotten(Exception):
    """The work was stopped, since it held a memory that is gone."""


@asynccontextmanager
async def watching(
    store: Store, context: DebateContext, held: Callable[[], Collection[str]]
) -> AsyncIterator[None]:
    """Raises `Forgotten` once a `held` memory is gone. It checks around each call, and polls in between."""
    scope = asyncio.timeout(None)  # only a means to cancel the block

    async def check() -> None:
        if await _is_any_gone(store, context, list(held())):
            if not scope.expired():
                scope.reschedule(0)
            await asyncio.Event().wait()  # until that cancels the caller

    async def poll() -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            await check()

    unwatched = context.may_go_on
    context.may_go_on = check
    polling = asyncio.create_task(poll())
    try:
        async with scope:
            await check()
            yield
    except TimeoutError:
        if scope.expired():
            raise Forgotten from None
        raise
    finally:
        polling.cancel()
        context.may_go_on = unwatched


async def _is_any_gone(store: Store, context: DebateContext, ids: Collection[str]) -> bool:
    if not ids:
        return False
    try:
        async with asyncio.timeout(max(context.model.seconds_left, _LEAST_WAIT_S)):
            return bool(await store.read(lineage.missing, ids))
    except (TimeoutError, StoreError):
        return False  # no call is sent while the store is down, and the next check may tell
