"""Whether an endpoint should be called: its circuit breaker, its rate limit and its failure rate."""

import math
import time
from dataclasses import dataclass

from innerpond_router.providers.faults import FINAL, REQUEST_FAULTS, Fault

_FAILURES_TO_OPEN = 3
_FIRST_COOLDOWN_S = 5.0
_LONGEST_COOLDOWN_S = 60.0
_LOCKOUT_S = 300.0  # after which a topped-up account is noticed without a restart
_DEFAULT_RETRY_AFTER_S = 1.0
_LONGEST_RETRY_AFTER_S = 3600
_RATE_DECAY_S = 60
_NEGLIGIBLE_RATE = 0.001


@dataclass(frozen=True, slots=True)
class LastError:
    """An endpoint's latest fault, in words that are safe to store."""

    at: float  # on the wall clock
    kind: str
    message: str


class Health:
    """Tracks an endpoint's failures, so that calls keep away from it until it is likely to work."""

    def __init__(self) -> None:
        self.ready_at = -math.inf  # when it asked us to come back
        self.locked_until = -math.inf
        self.lockout: Fault | None = None  # a bad key, or an empty account
        self.last_error: LastError | None = None
        self._failures_in_a_row = 0
        self._open_until = -math.inf
        self._cooldown_s = _FIRST_COOLDOWN_S
        self._rate = 0.0
        self._rate_updated_at = 0.0

    def is_open(self, now: float, load: int) -> bool:
        """After its cooldown an open breaker lets one call through at a time, until one succeeds."""
        return self._failures_in_a_row >= _FAILURES_TO_OPEN and (now < self._open_until or load > 0)

    def failure_rate(self, now: float) -> float:
        """A moving average over recent calls, which also fades with time."""
        if self._rate <= _NEGLIGIBLE_RATE:
            return 0.0
        return self._rate * math.exp((self._rate_updated_at - now) / _RATE_DECAY_S)

    def succeed(self, now: float) -> None:
        self._failures_in_a_row = 0
        self._cooldown_s = _FIRST_COOLDOWN_S
        self._rate = self.failure_rate(now) * 0.9
        self._rate_updated_at = now

    def unlock(self) -> None:
        self.lockout = None
        self.locked_until = -math.inf

    def fail(self, fault: Fault, now: float) -> None:
        self.last_error = LastError(time.time(), fault.kind, fault.summary)
        if fault.kind in REQUEST_FAULTS or fault.kind in ("too_slow", "botched"):
            return
        if fault.kind in FINAL:
            self.lockout = fault
            self.locked_until = now + _LOCKOUT_S
            return

        self._failures_in_a_row += 1
        self._rate = self.failure_rate(now) * 0.9 + 0.1
        self._rate_updated_at = now

        if fault.retry_after_s is not None:
            self.ready_at = max(self.ready_at, now + min(fault.retry_after_s, _LONGEST_RETRY_AFTER_S))
        elif fault.kind == "rate_limited":
            self.ready_at = max(self.ready_at, now + _DEFAULT_RETRY_AFTER_S)

        if self._failures_in_a_row >= _FAILURES_TO_OPEN and now >= self._open_until:
            self._open_until = now + self._cooldown_s
            self._cooldown_s = min(self._cooldown_s * 2, _LONGEST_COOLDOWN_S)
