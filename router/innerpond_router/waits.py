"""Times what an attempt waits for before it is sent, for its receipt."""

from collections import defaultdict

from innerpond.model import WaitCause

_WORTH_TELLING_S = 0.1


class Waits:
    """One attempt's waits. Only one is under way at a time."""

    def __init__(self) -> None:
        self._seconds: defaultdict[WaitCause, float] = defaultdict(float)
        self._cause: WaitCause | None = None
        self._since = 0.0

    def begin(self, cause: WaitCause, now: float) -> None:
        self.end(now)
        self._cause = cause
        self._since = now

    def end(self, now: float) -> None:
        if self._cause:
            self._seconds[self._cause] += now - self._since
        self._cause = None

    def longest(self) -> tuple[WaitCause | None, float]:
        """Its cause and its length, unless it was too short to matter."""
        cause, seconds = max(self._seconds.items(), key=lambda wait: wait[1], default=(None, 0.0))
        if seconds < _WORTH_TELLING_S:
            return None, 0.0
        return cause, seconds
