"""What a model's name cannot be trusted to say: whether it thinks, and which fields it refuses."""

import re

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import Fault

_USUAL_ALLOWANCE = 2048
_MOST_ALLOWANCE = 8192
_LEARNING_RATE = 0.3
_REFUSAL = re.compile(
    "unsupported|not supported|does not support|deprecated|unknown|unrecognized", re.IGNORECASE
)
_OPTIONAL_FIELD = re.compile(r"""["'`](temperature|stop|stream_options|max_tokens|thinking_budget)["'`]""")


class Capabilities:
    """Learns from an endpoint's replies how much room it needs to think, and which fields to leave out."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._is_configured = endpoint.reasoning_tokens is not None
        self._has_thought = False

        self.allowance = 0  # tokens for thinking, on top of a call's own limit
        if endpoint.reasoning_tokens is not None:
            self.allowance = endpoint.reasoning_tokens
        elif endpoint.preset.may_think:
            self.allowance = _USUAL_ALLOWANCE
        self.usual_thinking = self.allowance / 8

        self.omits = endpoint.preset.omits
        if endpoint.reasoning_tokens == 0:  # a model that does not think takes a temperature
            self.omits -= {"temperature"}

        # Whether to expect a </think> with no <think>. An open model's chat template may open the block
        # itself, while vendors' APIs send thinking in a field of its own.
        self.lone_close = bool(endpoint.reasoning_tokens) and endpoint.preset.key_variable is None

    def observe(self, attempt: Attempt, thinking_tokens: int) -> bool:
        """Learns from a finished reply. True if it had too little room to think, and will get more."""
        is_starved = attempt.is_starved
        did_think = is_starved or thinking_tokens > 0 or attempt.thought_apart or attempt.filter.thought
        if did_think:
            self._has_thought = True
        self.usual_thinking += (thinking_tokens - self.usual_thinking) * _LEARNING_RATE

        if attempt.filter.saw_lone_close:
            self.lone_close = True
        elif attempt.text or not self._is_configured:
            self.lone_close = False

        if self._is_configured:
            return False
        if did_think:
            used = attempt.thinking_tokens if is_starved else thinking_tokens
            self.allowance = min(max(self.allowance, _USUAL_ALLOWANCE, 2 * used), _MOST_ALLOWANCE)
        elif not self._has_thought and attempt.text:
            self.allowance = 0
            self.usual_thinking = 0
        return is_starved and self.allowance > attempt.thinking_tokens

    def observe_refusal(self, attempt: Attempt, fault: Fault) -> bool:
        """True if the endpoint refused a field that it will no longer be sent."""
        message = str(fault)
        if not _REFUSAL.search(message):
            return False
        field = _OPTIONAL_FIELD.search(message)
        if field is None or field[1] in attempt.omits:
            return False
        self.omits |= {field[1]}
        return True
