"""How each provider is told how much to think, as data.

An effort has a list of modes, the best first. Where a model refuses one, the next is tried.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from innerpond.model import Effort

_LEVELS: tuple[Effort, ...] = ("low", "medium", "high")


@dataclass(frozen=True, slots=True)
class ThinkingMode:
    """One way to ask for an effort: the fields to add to a request, and what comes of them."""

    name: str
    fields: Mapping[str, Any]
    # `unknown` is for an open model, whose chat template may ignore the request.
    thinks: Literal["yes", "no", "unknown"] = "yes"


ThinkingModes = Mapping[Effort, tuple[ThinkingMode, ...]]


def _modes(off: tuple[ThinkingMode, ...], levels: Mapping[Effort, ThinkingMode]) -> ThinkingModes:
    """A model that cannot stop thinking gets the lowest level."""
    modes: dict[Effort, tuple[ThinkingMode, ...]] = {effort: (mode,) for effort, mode in levels.items()}
    modes["none"] = (*off, levels["low"])
    return modes


_BY_EFFORT = {level: ThinkingMode(level, {"reasoning_effort": level}) for level in _LEVELS}
_MINIMAL = ThinkingMode("minimal", {"reasoning_effort": "minimal"})
_DISABLED = ThinkingMode("disabled", {"thinking": {"type": "disabled"}}, thinks="no")

NEVER_THINKS: ThinkingModes = {}
OPENAI = _modes((ThinkingMode("none", {"reasoning_effort": "none"}, thinks="no"), _MINIMAL), _BY_EFFORT)
MINIMAL_AT_LEAST = _modes((_MINIMAL,), _BY_EFFORT)
LOW_AT_LEAST = _modes((), _BY_EFFORT)
OPEN_MODEL = _modes((ThinkingMode("none", {"reasoning_effort": "none"}, thinks="unknown"),), _BY_EFFORT)
TEMPLATE_ONLY: ThinkingModes = {**OPEN_MODEL, "none": ()}
DEEPSEEK = _modes((_DISABLED,), _BY_EFFORT)

_ADAPTIVE = {
    level: ThinkingMode(level, {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}})
    for level in _LEVELS
}
_BETWEEN_TOOLS = ThinkingMode("between_tools", {"thinking": {"type": "between_tools"}}, thinks="no")
CLAUDE = _modes((_DISABLED, _BETWEEN_TOOLS), _ADAPTIVE)
CLAUDE_BETWEEN_TOOLS = _modes((_BETWEEN_TOOLS,), _ADAPTIVE)
CLAUDE_LOW_AT_LEAST = _modes((), _ADAPTIVE)
CLAUDE_WITH_BUDGET: ThinkingModes = {
    level: (ThinkingMode("enabled", {"thinking": {"type": "enabled"}}),) for level in _LEVELS
}

_BY_REASONING = {level: ThinkingMode(level, {"reasoning": {"effort": level}}) for level in _LEVELS}
OPENROUTER = _modes((ThinkingMode("none", {"reasoning": {"effort": "none"}}, thinks="no"),), _BY_REASONING)
OPENROUTER_LOW_AT_LEAST = _modes((), _BY_REASONING)

DASHSCOPE = _modes(
    (ThinkingMode("disabled", {"enable_thinking": False}, thinks="no"),),
    {level: ThinkingMode("enabled", {"enable_thinking": True}) for level in _LEVELS},
)
