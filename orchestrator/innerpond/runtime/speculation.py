"""Calls that begin before their turn, while the moderator is still ruling on the turn before.

Nearly every turn stands, so the next speaker's call is usually the one that would have been made anyway. Its
text is held back until then. If it is not wanted after all, it is cancelled, and the receipt says so.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from innerpond.model import Call, Reply

OnText = Callable[[str], None]
OnRestart = Callable[[], None]


class SpeculativeCall:
    """A call in flight whose text is held until its turn adopts it."""

    def __init__(
        self, call: Call, complete: Callable[[OnText, OnRestart], Coroutine[Any, Any, Reply]]
    ) -> None:
        self.call = call
        self._held: list[str] = []
        self._on_text: OnText = self._held.append
        self._on_restart: OnRestart = self._held.clear
        self._task = asyncio.create_task(complete(self._forward_text, self._forward_restart))

    async def adopt(self, on_text: OnText, on_restart: OnRestart) -> Reply:
        self._on_text = on_text
        self._on_restart = on_restart
        if self._held:
            on_text("".join(self._held))
        return await self._task

    def cancel(self) -> asyncio.Task[Reply]:
        """Cancels the call. Its receipt is recorded by the time that the returned task is done."""
        self._task.cancel()
        return self._task

    def _forward_text(self, text: str) -> None:
        self._on_text(text)

    def _forward_restart(self) -> None:
        self._on_restart()
