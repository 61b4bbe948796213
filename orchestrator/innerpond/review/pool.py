"""Runs a review's calls side by side, as far as the cap allows."""

import asyncio
from collections.abc import AsyncIterator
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
        self._queue = asyncio.Lock()
        self._one_has_ended = asyncio.Event()

    @asynccontextmanager
    async def place_for(self, call: Call, limits: CallLimits) -> AsyncIterator[None]:
        async with self._queue:
            while self._must_wait(call, limits):
                self._one_has_ended.clear()
                await self._one_has_ended.wait()
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._one_has_ended.set()

    def _must_wait(self, call: Call, limits: CallLimits) -> bool:
        if self._running == 0:
            return False
        if self._running >= self._most_at_once:
            return True
        quote = self._context.quote(call, limits)
        return quote is not None and quote.most_usd > spendable_usd(self._context.model, limits)
