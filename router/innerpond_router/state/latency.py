"""How long an endpoint takes, learned from our own calls to it."""

import math
from collections import deque

from innerpond_router.endpoints.presets import Preset

SHORTEST_PAUSE_S = 3.0  # the least silence in mid-reply that counts as a stall
_UNMEASURED_PAUSE_S = 10.0
_SLOW_PREFILL_PAUSE_S = 180.0  # reading another call's prompt pauses every stream
_STALL_TOKENS = 40  # silence for as long as this many tokens take is a stall
_FEWEST_TOKENS_TO_TIME = 8
_USUAL_TOKEN_S = 0.02


def blend(old: float, new: float, idle_s: float) -> float:
    """A moving average that trusts a new sample more the longer it has gone without one."""
    staleness = 1 - math.exp(-idle_s / 30)
    weight = min(0.7, max(0.15, staleness))
    return old + (new - old) * weight


class LatencyEstimate:
    """Predicts an endpoint's time to first token and its time per token."""

    def __init__(self, preset: Preset) -> None:
        self._slow_prefill = preset.slow_prefill
        self._waits: deque[float] = deque(maxlen=40)  # the latest times to first token
        self.seen_at = -math.inf
        self.knows_speed = False
        # Hopeful guesses, so that a new endpoint gets tried. First-token times are for a prefill factor of 1.
        self.first_token_s = 1.0
        self.tail_s = _first_tail_s(preset)  # a first token is late after this
        self.token_s = _USUAL_TOKEN_S
        self.call_s = 5.0
        self.token_scale = 1.0  # its count of a reply's tokens, over our estimate
        self.cache_share = 0.5  # of the tokens that could have come from its cache, how many did

    @property
    def knows_wait(self) -> bool:
        return bool(self._waits)

    def prefill_factor(self, fresh_tokens: float) -> float:
        """How much longer than usual a prompt with this many uncached tokens takes to read."""
        if self._slow_prefill:
            return (fresh_tokens + 100) / 300
        return max(1.0, fresh_tokens / 4000)

    def observe_wait(self, seconds: float, fresh_tokens: float, now: float) -> None:
        wait_s = seconds / self.prefill_factor(fresh_tokens)
        if self._waits:
            self.first_token_s = blend(self.first_token_s, wait_s, now - self.seen_at)
        else:
            self.first_token_s = wait_s
        self._waits.append(wait_s)
        self.seen_at = now

        ordered = sorted(self._waits)
        median_s = ordered[len(ordered) // 2]
        p95_s = ordered[len(ordered) * 95 // 100]
        # A heavy tail's own p95 is too long to wait for, so the median bounds it.
        usual_worst_s = min(p95_s, 3 * median_s)
        margin_s = 1.0 if len(ordered) >= 5 else 2.0
        self.tail_s = usual_worst_s * 1.5 + margin_s

    def observe_speed(self, seconds: float, tokens: float, idle_s: float) -> None:
        if tokens < _FEWEST_TOKENS_TO_TIME:
            return
        token_s = seconds / (tokens - 1)
        if self.knows_speed:
            self.token_s = blend(self.token_s, token_s, idle_s)
        else:
            self.token_s = token_s
            self.knows_speed = True

    def thinking_s(self, tokens: int) -> float:
        """How long a healthy call may be silent while it thinks this many tokens."""
        return tokens * max(self.token_s, _USUAL_TOKEN_S)

    def longest_pause_s(self) -> float:
        """Silence in mid-reply beyond which the reply is given up."""
        if self._slow_prefill:
            return _SLOW_PREFILL_PAUSE_S
        if not self.knows_speed:
            return _UNMEASURED_PAUSE_S
        return max(SHORTEST_PAUSE_S, _STALL_TOKENS * self.token_s, self.tail_s)


def _first_tail_s(preset: Preset) -> float:
    if preset.slow_prefill:
        return 60.0
    if preset.thinks in ("yes", "maybe"):
        return 20.0
    return 5.0
