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

_StatsKey = tuple[str, Effort | None, str]  # a tenant, an effort, and the name of a mode


@dataclass
class _ThinkingStats:
    """What replies have shown of the model's thinking, when it is asked for one effort in one way."""

    thinks: bool = False
    is_sure: bool = False  # the server said so. Tags in the text prove less: a prompt can ask for them
    peak_tokens: float = 0
    usual_tokens: float = 0
    # Replies in a row, up to 2, that had `</think>` with no opening tag. An empty reply takes 1 away.
    lone_closes: int = 0


class ThinkingControl:
    """Chooses a call's effort, and learns the room that it needs. It learns for each tenant apart."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.is_hidden = endpoint.preset.hides_thinking
        self._stats: dict[_StatsKey, _ThinkingStats] = {}
        self._modes = {
            effort: [mode for mode in modes if self._is_left_to_us(mode)]
            for effort, modes in endpoint.preset.thinking_modes.items()
        }

    def plan(self, call: Call, tenant: str, waived: frozenset[str], is_sparing: bool) -> Thinking:
        """The effort to ask for, and the room for it. `is_sparing` drops thinking that nobody asked for."""
        effort = "none" if "thinking_after_tool" in waived else self._effort(call, is_sparing)
        mode = self._mode(effort, waived)
        if "thinking_room" in waived:
            return Thinking(effort, mode)
        stats = self._stats.get(_stats_key(tenant, effort, mode))

        configured = self._endpoint.reasoning_tokens
        is_off = mode is not None and mode.thinks == "no"
        if configured is not None and not is_off and (configured or effort == "none"):
            return self._with_configured_room(effort, mode, configured, stats)

        if self._endpoint.preset.thinks == "yes" and not is_off:
            will_think = True
        elif stats:
            will_think = stats.thinks
        else:
            will_think = self._may_think(effort, mode)
        if not will_think:
            return Thinking(effort, mode, can_grow=True)
        return _with_learned_room(effort, mode, _first_room(call, effort), stats)

    def observe(self, attempt: Attempt, tenant: str) -> bool:
        """Learns from a finished reply. True if it had too little room to think, and will get more."""
        thinking = attempt.thinking
        is_starved = attempt.is_starved
        has_tags = attempt.filter.thought
        is_sure = attempt.thought_apart or attempt.best_usage().reasoning_tokens > 0
        if is_sure and not attempt.showed_thinking:
            self.is_hidden = True
        says_nothing = not (attempt.text or attempt.tool_calls or is_starved or is_sure or has_tags)
        if says_nothing or (attempt.filter.is_prompted and self._endpoint.preset.thinks == "unknown"):
            return False

        first = _ThinkingStats(
            usual_tokens=thinking.usual_tokens, lone_closes=int(thinking.expects_lone_close)
        )
        stats = self._stats.setdefault(_stats_key(tenant, thinking.effort, thinking.mode), first)
        stats.is_sure = is_sure or (stats.is_sure and thinking.effort != "none")
        stats.thinks = stats.is_sure or has_tags or is_starved
        tokens = attempt.thinking_tokens
        stats.usual_tokens += (tokens - stats.usual_tokens) * _LEARNING_RATE
        stats.peak_tokens = max(stats.peak_tokens * _PEAK_DECAY, tokens)
        if is_starved:
            stats.peak_tokens = max(stats.peak_tokens, thinking.tokens)
        if attempt.filter.saw_lone_close:
            stats.lone_closes = min(stats.lone_closes + 1, 2)
        elif attempt.text:
            stats.lone_closes = 0
        elif not self._endpoint.reasoning_tokens:
            stats.lone_closes = max(stats.lone_closes - 1, 0)
        return is_starved and thinking.can_grow

    def _with_configured_room(
        self, effort: Effort | None, mode: ThinkingMode | None, room: int, stats: _ThinkingStats | None
    ) -> Thinking:
        if stats:
            usual_tokens = stats.usual_tokens
            expects_lone_close = stats.lone_closes > 0
        else:
            usual_tokens = room / 8
            # An open model's template may open the block itself. Vendors send thinking in a field of its own.
            expects_lone_close = room > 0 and self._endpoint.preset.key_variable is None
        return Thinking(
            effort, mode, tokens=room, usual_tokens=usual_tokens, expects_lone_close=expects_lone_close
        )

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
        """A guess, for use until a reply has shown whether the model thinks."""
        if mode:
            return mode.thinks == "yes"
        thinks = self._endpoint.preset.thinks
        return thinks == "maybe" or (thinks == "unknown" and effort not in (None, "none"))

    def _is_left_to_us(self, mode: ThinkingMode) -> bool:
        """False where the endpoint's `omit` or `extra_body` would overrule it."""
        extra = self._endpoint.extra_body
        is_overruled = merged(mode.fields, extra) != merged(extra, mode.fields)
        return not is_overruled and self._endpoint.omit.isdisjoint(mode.fields)


def _stats_key(tenant: str, effort: Effort | None, mode: ThinkingMode | None) -> _StatsKey:
    return tenant, effort, mode.name if mode else ""


def _with_learned_room(
    effort: Effort | None, mode: ThinkingMode | None, first_room: int, stats: _ThinkingStats | None
) -> Thinking:
    """Allows twice the most that the model has lately thought, and never less than `first_room`."""
    stats = stats or _ThinkingStats(usual_tokens=_LEAST_ROOM / 8)
    room = max(first_room, min(int(2 * stats.peak_tokens), _MOST_ROOM))
    return Thinking(
        effort,
        mode,
        tokens=room,
        usual_tokens=stats.usual_tokens,
        can_grow=room < _MOST_ROOM,
        expects_lone_close=stats.lone_closes > 0,
    )


def _first_room(call: Call, effort: Effort | None) -> int:
    if effort in ("none", "low"):
        return _LEAST_ROOM
    room = min(max(_ROOM_PER_REPLY_TOKEN * call.max_tokens, _LEAST_ROOM), _MOST_ROOM)
    return 2 * room if effort == "high" else room
