"""Keeps one slow speaker from holding up a step."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from innerpond.model import ModelError

STRAGGLED = "straggled"
# Of the time that all the others took. It allows for one that had to queue behind them.
_GRACE = 1.25
_DRAFT_LENGTH = 5  # in turns, as their token limits compare
_LEAST_FINISHED = 2  # with fewer, there is no telling what is slow


class Cutoff:
    """Gives a step's last speaker a time limit, once all the others are done."""

    def __init__(self, speakers: int = 0, least_grace_s: float = 0) -> None:
        self._least_grace_s = least_grace_s
        self._now = asyncio.get_running_loop().time
        self._began_at = self._now()
        self._speaking = speakers
        self._finished = 0
        self._others_done_at: float | None = None
        self._timeouts: dict[asyncio.Timeout, bool] = {}  # and whether each is a draft's

    @asynccontextmanager
    async def applied(self, is_draft: bool) -> AsyncIterator[None]:
        """Runs a speaker's call within the limit. Past it, raises `ModelError` with the code `STRAGGLED`."""
        try:
            async with asyncio.timeout_at(self._ends_at(is_draft)) as timeout:
                self._timeouts[timeout] = is_draft
                try:
                    yield
                finally:
                    del self._timeouts[timeout]
        except TimeoutError:
            raise ModelError("it was far slower than the other speakers.", STRAGGLED) from None

    def note_done(self, has_finished: bool) -> None:
        self._speaking -= 1
        if has_finished:
            self._finished += 1
        if self._speaking == 1 and self._finished >= _LEAST_FINISHED:
            self._others_done_at = self._now()
            for timeout, is_draft in self._timeouts.items():
                timeout.reschedule(self._ends_at(is_draft))

    def _ends_at(self, is_draft: bool) -> float | None:
        if self._others_done_at is None:
            return None
        grace_s = max((self._others_done_at - self._began_at) * _GRACE, self._least_grace_s)
        return self._others_done_at + grace_s * (_DRAFT_LENGTH if is_draft else 1)
