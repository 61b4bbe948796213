"""Runs a review's calls side by side, as far as the cap allows."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from innerpond.model import Call, CallLimits
from innerpond.runtime.affordability import spendable_usd
from innerpond.runtime.context import DebateContext


class CallPool:
    """Most of a call's reservation comes back, so one that finds the money held waits for the others."""

    def __init__(self, context: DebateContext, most_at_once: int) -> None:
        self._context = context
        self._most_at_once = most_at_once
        self._running = 0
        self._waiting = 0
        self._queue = asyncio.Lock()
        self._one_has_ended = asyncio.Event()

    @asynccontextmanager
    async def place_for(self, build: Callable[[], Call], limits: CallLimits) -> AsyncIterator[Call]:
        """Gives the call once it may run. One that had to wait is built again, from what is known by then."""
        call = build()
        if self._waiting or self._must_wait(call, limits):
            await self._wait_in_line(call, limits)
            call = build()
        self._running += 1
        try:
            yield call
        finally:
            self._running -= 1
            self._one_has_ended.set()

    async def _wait_in_line(self, call: Call, limits: CallLimits) -> None:
        self._waiting += 1
        try:
            async with self._queue:
                while self._must_wait(call, limits):
                    self._one_has_ended.clear()
                    await self._one_has_ended.wait()
        finally:
            self._waiting -= 1

    def _must_wait(self, call: Call, limits: CallLimits) -> bool:
        if self._running == 0:
            return False
        if self._running >= self._most_at_once:
            return True
        quote = self._context.quote(call, limits)
        return quote is not None and quote.most_usd > spendable_usd(self._context.model, limits)
