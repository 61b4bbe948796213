"""How long an endpoint takes, learned from our own calls to it."""

import math
from collections import deque

from innerpond_router.endpoints.presets import Preset

SHORTEST_PAUSE_S = 3.0  # the least silence in mid-reply that counts as a stall


def blend(old: float, new: float, idle_s: float) -> float:
    """A moving average that trusts a new sample more the longer it has gone without one."""
    return old + (new - old) * min(0.7, max(0.15, 1 - math.exp(-idle_s / 30)))


class LatencyEstimate:
    def __init__(self, preset: Preset) -> None:
        self._slow_prefill = preset.slow_prefill
        self._waits: deque[float] = deque(maxlen=40)
        self.seen_at = -math.inf
        self.knows_speed = False
        # Hopeful guesses, so that a new endpoint gets tried. First-token times are for a prompt of size 1.
        self.first_token_s = 1.0
        self.tail_s = 60.0 if preset.slow_prefill else 20.0 if preset.may_think else 5.0
        self.token_s = 0.02
        self.call_s = 5.0
        self.token_scale = 1.0  # its count of a reply's tokens, over our estimate
        self.cache_share = 0.5  # of the tokens that could have come from its cache, how many did

    def size(self, fresh_tokens: float) -> float:
        """How much longer than usual a prompt with this many uncached tokens takes to read."""
        return (fresh_tokens + 100) / 300 if self._slow_prefill else max(1.0, fresh_tokens / 4000)

    def observe_wait(self, seconds: float, fresh_tokens: float, now: float) -> None:
        wait = seconds / self.size(fresh_tokens)
        self.first_token_s = blend(self.first_token_s, wait, now - self.seen_at) if self._waits else wait
        self._waits.append(wait)
        self.seen_at = now
        ordered = sorted(self._waits)
        # A heavy tail's own p95 is too long to wait for, so the median bounds it.
        usual_worst = min(ordered[len(ordered) * 95 // 100], 3 * ordered[len(ordered) // 2])
        self.tail_s = usual_worst * 1.5 + (1.0 if len(ordered) >= 5 else 2.0)

    def observe_speed(self, seconds: float, tokens: float, idle_s: float) -> None:
        if tokens >= 8:
            token_s = seconds / (tokens - 1)
            self.token_s = blend(self.token_s, token_s, idle_s) if self.knows_speed else token_s
            self.knows_speed = True

    def longest_pause_s(self) -> float:
        """Silence in mid-reply beyond which the reply is given up."""
        if self._slow_prefill:
            return 180.0
        return max(SHORTEST_PAUSE_S, 40 * self.token_s, self.tail_s) if self.knows_speed else 10.0
