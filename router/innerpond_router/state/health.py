"""Whether an endpoint should be called: its breaker, its rate limit and its record."""

import math

from innerpond_router.providers.faults import FINAL, OF_THE_REQUEST, Fault

_FAILURES_TO_OPEN = 3
_FIRST_COOLDOWN_S, _LONGEST_COOLDOWN_S = 5.0, 60.0
_LOCKOUT_S = 300.0  # after which a topped-up account is noticed without a restart


class Health:
    def __init__(self) -> None:
        self.ready_at = -math.inf  # when it asked us to come back
        self.locked_until = -math.inf
        self.lockout: Fault | None = None
        self._failures = 0  # in a row
        self._open_until = -math.inf
        self._cooldown_s = _FIRST_COOLDOWN_S
        self._rate, self._rate_at = 0.0, 0.0

    def is_open(self, now: float, load: int) -> bool:
        """After its cooldown an open breaker lets one call through at a time, until one succeeds."""
        return self._failures >= _FAILURES_TO_OPEN and (now < self._open_until or load > 0)

    def failure_rate(self, now: float) -> float:
        return self._rate * math.exp((self._rate_at - now) / 60) if self._rate > 0.001 else 0.0

    def succeed(self, now: float) -> None:
        self._failures, self._cooldown_s = 0, _FIRST_COOLDOWN_S
        self._rate, self._rate_at = self.failure_rate(now) * 0.9, now

    def fail(self, fault: Fault, now: float) -> None:
        if fault.kind in OF_THE_REQUEST or fault.kind == "too_slow":
            return
        if fault.kind in FINAL:
            self.lockout, self.locked_until = fault, now + _LOCKOUT_S
            return
        self._failures += 1
        self._rate, self._rate_at = self.failure_rate(now) * 0.9 + 0.1, now
        if fault.retry_after_s is not None or fault.kind == "rate_limited":
            wait = 1.0 if fault.retry_after_s is None else min(fault.retry_after_s, 3600)
            self.ready_at = max(self.ready_at, now + wait)
        if self._failures >= _FAILURES_TO_OPEN and now >= self._open_until:
            self._open_until = now + self._cooldown_s
            self._cooldown_s = min(self._cooldown_s * 2, _LONGEST_COOLDOWN_S)
