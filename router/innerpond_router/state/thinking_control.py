"""How much each call on an endpoint thinks, and how many tokens it is allowed for that."""

from dataclasses import dataclass

from innerpond.model import Call, Effort
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.thinking_modes import ThinkingMode
from innerpond_router.providers import options
from innerpond_router.providers.attempt import Attempt, Thinking
from innerpond_router.providers.request import merged

_LEAST_ROOM = 2048
_MOST_ROOM = 8192
_ROOM_PER_REPLY_TOKEN = 3
_SHORT_REPLY_TOKENS = 256  # whoever asks for fewer is not waiting for an essay's worth of thought
_LEARNING_RATE = 0.3
_PEAK_DECAY = 0.9


@dataclass
class _Habit:
    """What replies have shown of the model's thinking, when it is asked for one effort in one way."""

    thinks: bool = False
    is_sure: bool = False  # the server said so. Tags in the text prove less: a prompt can ask for them
    peak_tokens: float = 0
    usual_tokens: float = 0
    lone_closes: int = 0  # in a row, up to 2. A reply that is lost for want of one takes 1 away


class ThinkingControl:
    """Chooses a call's effort, and learns the room that it needs. It learns for each tenant apart."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.is_hidden = endpoint.preset.hides_thinking
        self._habits: dict[tuple[str, Effort | None, str], _Habit] = {}
        self._modes = {
            effort: [mode for mode in modes if self._is_left_to_us(mode)]
            for effort, modes in endpoint.preset.thinking_modes.items()
        }

    def plan(self, call: Call, tenant: str, waived: frozenset[str], is_sparing: bool) -> Thinking:
        """`is_sparing` gives up the thinking that nobody asked for."""
        effort = "none" if "thinking_after_tool" in waived else self._effort(call, is_sparing)
        mode = self._mode(effort, waived)
        if "thinking_room" in waived:
            return Thinking(effort, mode)
        habit = self._habits.get((tenant, effort, mode.name if mode else ""))

        configured = self._endpoint.reasoning_tokens
        is_off = mode is not None and mode.thinks == "no"
        if configured is not None and not is_off and (configured or effort == "none"):
            # An open model's template may open the block itself. Vendors send thinking in a field of its own.
            lone_close = bool(configured) and self._endpoint.preset.key_variable is None
            if habit:
                return Thinking(effort, mode, configured, habit.usual_tokens, False, habit.lone_closes > 0)
            return Thinking(effort, mode, configured, configured / 8, False, lone_close)

        is_known_to_think = self._endpoint.preset.thinks == "yes" and not is_off
        if not (is_known_to_think or (habit.thinks if habit else self._may_think(effort, mode))):
            return Thinking(effort, mode, can_grow=True)
        room = _first_room(call, effort)
        if habit is None:
            return Thinking(effort, mode, room, _LEAST_ROOM / 8, can_grow=room < _MOST_ROOM)
        room = max(room, min(int(2 * habit.peak_tokens), _MOST_ROOM))
        return Thinking(effort, mode, room, habit.usual_tokens, room < _MOST_ROOM, habit.lone_closes > 0)

    def observe(self, attempt: Attempt, tenant: str) -> bool:
        """Learns from a finished reply. True if it had too little room to think, and will get more."""
        thinking = attempt.thinking
        is_starved = attempt.is_starved
        has_tags = attempt.filter.thought
        is_sure = attempt.thought_apart or attempt.best_usage().reasoning_tokens > 0
        if is_sure and not (attempt.thought_apart or has_tags):
            self.is_hidden = True
        says_nothing = not (attempt.text or attempt.tool_calls or is_starved or is_sure or has_tags)
        if says_nothing or (attempt.filter.is_prompted and self._endpoint.preset.thinks == "unknown"):
            return False

        key = (tenant, thinking.effort, thinking.mode.name if thinking.mode else "")
        habit = self._habits.setdefault(
            key, _Habit(usual_tokens=thinking.usual_tokens, lone_closes=int(thinking.expects_lone_close))
        )
        habit.is_sure = is_sure or (habit.is_sure and thinking.effort != "none")
        habit.thinks = habit.is_sure or has_tags or is_starved
        tokens = attempt.thinking_tokens
        habit.usual_tokens += (tokens - habit.usual_tokens) * _LEARNING_RATE
        habit.peak_tokens = max(habit.peak_tokens * _PEAK_DECAY, tokens, thinking.tokens if is_starved else 0)
        if attempt.filter.saw_lone_close:
            habit.lone_closes = min(habit.lone_closes + 1, 2)
        elif attempt.text:
            habit.lone_closes = 0
        elif not self._endpoint.reasoning_tokens:
            habit.lone_closes = max(habit.lone_closes - 1, 0)
        return is_starved and thinking.can_grow

    def _effort(self, call: Call, is_sparing: bool) -> Effort | None:
        endpoint = self._endpoint
        preset = endpoint.preset
        if call.tools and call.tools.choice == "required" and not preset.forces_tools_while_thinking:
            return "none"
        if call.effort:
            return call.effort
        if call.is_routine:
            return "none"
        if endpoint.reasoning_effort:
            return endpoint.reasoning_effort
        if is_sparing or not call.thinks_by_default or endpoint.reasoning_tokens == 0:
            return "none"
        has_no_room = preset.thinks == "unknown" and endpoint.reasoning_tokens is None
        if has_no_room and (preset.slow_prefill or call.max_tokens < _SHORT_REPLY_TOKENS):
            return "none"
        return None

    def _mode(self, effort: Effort | None, waived: frozenset[str]) -> ThinkingMode | None:
        if effort is None or options.ANY_THINKING_MODE in waived:
            return None
        for mode in self._modes.get(effort, ()):
            if not waived or options.of_thinking_mode(mode.name) not in waived:
                return mode
        return None

    def _may_think(self, effort: Effort | None, mode: ThinkingMode | None) -> bool:
        """Before any reply has shown it."""
        if mode:
            return mode.thinks == "yes"
        thinks = self._endpoint.preset.thinks
        return thinks == "maybe" or (thinks == "unknown" and effort not in (None, "none"))

    def _is_left_to_us(self, mode: ThinkingMode) -> bool:
        """False where the endpoint's `omit` or `extra_body` would overrule it."""
        extra = self._endpoint.extra_body
        is_overruled = merged(mode.fields, extra) != merged(extra, mode.fields)
        return not is_overruled and self._endpoint.omit.isdisjoint(mode.fields)


def _first_room(call: Call, effort: Effort | None) -> int:
    if effort in ("none", "low"):
        return _LEAST_ROOM
    room = min(max(_ROOM_PER_REPLY_TOKEN * call.max_tokens, _LEAST_ROOM), _MOST_ROOM)
    return 2 * room if effort == "high" else room
