"""What a model's name cannot be trusted to say: whether it thinks, and which fields it refuses."""

import re

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault

_USUAL_ALLOWANCE, _MOST_ALLOWANCE = 2048, 8192
_REFUSAL = re.compile(
    "unsupported|not supported|does not support|deprecated|unknown|unrecognized", re.IGNORECASE
)
_OPTIONAL_FIELD = re.compile(r"""["'`](temperature|stop|stream_options|max_tokens|thinking_budget)["'`]""")


class Capabilities:
    def __init__(self, endpoint: Endpoint) -> None:
        self._pinned = endpoint.reasoning_tokens is not None
        self._has_thought = False
        self.allowance = endpoint.reasoning_tokens or (
            0 if self._pinned else _USUAL_ALLOWANCE * endpoint.preset.may_think
        )
        self.usual_thinking = self.allowance / 8
        # A model that is declared not to think takes a temperature.
        self.omits = endpoint.preset.omits - ({"temperature"} if endpoint.reasoning_tokens == 0 else set())
        # Open models' chat templates may open the <think> block; vendors' APIs keep thinking apart.
        self.lone_close = bool(endpoint.reasoning_tokens) and endpoint.preset.key_variable is None

    def observe(self, attempt: Attempt, thinking_tokens: int) -> bool:
        """Learns from a finished reply. True if it failed for want of room that it will now get."""
        starved = attempt.is_starved
        thought = starved or thinking_tokens > 0 or attempt.thought_apart or attempt.filter.thought
        self.lone_close = attempt.filter.saw_lone_close or (
            self._pinned and self.lone_close and not attempt.text
        )
        self.usual_thinking += (thinking_tokens - self.usual_thinking) * 0.3
        self._has_thought |= thought
        if self._pinned:
            return False
        if thought:
            wanted = 2 * (attempt.thinking_tokens if starved else thinking_tokens)
            self.allowance = min(max(self.allowance, _USUAL_ALLOWANCE, wanted), _MOST_ALLOWANCE)
        elif not self._has_thought and attempt.text:
            self.allowance = 0
            self.usual_thinking = 0
        return starved and self.allowance > attempt.thinking_tokens

    def observe_refusal(self, attempt: Attempt, fault: Fault) -> bool:
        """True if the endpoint refused a field that it will no longer be sent."""
        found = _OPTIONAL_FIELD.search(str(fault)) if _REFUSAL.search(str(fault)) else None
        if found is None or found[1] in attempt.omits:
            return False
        self.omits |= {found[1]}
        return True
