"""How one provider's models differ from its preset, as data.

These only save a refused request: a model that is not here is learned from its refusals. The exception is
the price tier, which is never given up on a provider's word.
"""

import re
from dataclasses import replace
from typing import Any

from innerpond_router.endpoints import thinking_modes
from innerpond_router.endpoints.presets import PRESETS, Preset

_ALWAYS_THINKING_GPT = r"gpt-6\.\d+-sol|gpt-6[.\d]*-astra"
_ALWAYS_THINKING_CLAUDE = r"claude-(opus-5[-.][56]\b|sonnet-5[-.]6\b|fable|mythos)"
_SONNET_5_5 = r"claude-sonnet-5[-.]5\b"

# Every pattern that a model's name matches applies, in order.
_CHANGES: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "openai": [
        (r"^(ft:)?(gpt-[34]|chatgpt|o\d|gpt-5(\.[1-5])?(-|$))", {"cache_marks": None}),
        (
            r"^(ft:)?(gpt-[34]|chatgpt)",
            {
                "thinks": "no",
                "thinking_modes": thinking_modes.NEVER_THINKS,
                "omits_while_thinking": frozenset(),
            },
        ),
        (r"^o\d", {"thinks": "yes", "thinking_modes": thinking_modes.LOW_AT_LEAST}),
        (r"^gpt-5(-|$)", {"thinks": "yes", "thinking_modes": thinking_modes.MINIMAL_AT_LEAST}),
        (r"^gpt-(5\.[5-9]|6)", {"thinks": "yes", "tools_need_responses": True}),
        (_ALWAYS_THINKING_GPT, {"thinking_modes": thinking_modes.LOW_AT_LEAST}),
        (r"-(pro|codex|cyber|deep-research)\b", {"protocol": "responses"}),
    ],
    "anthropic": [
        (r"claude-\w+-5\b|claude-(fable|mythos)", {"thinks": "yes"}),
        (r"claude-(3|\w+-4\b)", {"thinks": "no"}),
        (
            r"claude-(3|\w+-4-([015]\b|20))",
            {
                "price_tiers": None,  # they have only the one price, and refuse the field
                "thinking_modes": thinking_modes.CLAUDE_WITH_BUDGET,
                "omits": PRESETS["anthropic"].omits - {"temperature"},
                "omits_while_thinking": frozenset({"temperature"}),
                "forces_tools_while_thinking": False,
            },
        ),
        (_SONNET_5_5, {"thinking_modes": thinking_modes.CLAUDE_BETWEEN_TOOLS, "forces_tools": "never"}),
        (
            _ALWAYS_THINKING_CLAUDE,
            {"thinking_modes": thinking_modes.CLAUDE_LOW_AT_LEAST, "forces_tools": "never"},
        ),
    ],
    "gemini": [
        (r"gemini-", {"is_raw": False}),
        (r"gemini-3", {"thinks": "yes"}),
        (r"gemini-3(\.[1-6])?-flash", {"thinking_modes": thinking_modes.MINIMAL_AT_LEAST}),
        (r"gemini-2\.5-flash", {"thinking_modes": thinking_modes.OPENAI}),
    ],
    "openrouter": [
        (r"^(anthropic/|openai/(?!gpt-oss)|google/gemini)", {"is_raw": False}),
        (r"^anthropic/", {"cache_marks": "cache_control", "refuses_bounds": True}),
        (r"^openai/gpt-(5\.[6-9]|6)", {"cache_marks": "breakpoint", "thinks": "yes"}),
        (r"claude-\w+-5\b", {"thinks": "yes"}),
        (f"{_SONNET_5_5}|{_ALWAYS_THINKING_CLAUDE}", {"forces_tools": "never"}),
        (
            f"{_SONNET_5_5}|{_ALWAYS_THINKING_CLAUDE}|{_ALWAYS_THINKING_GPT}|gemini-3",
            {"thinks": "yes", "thinking_modes": thinking_modes.OPENROUTER_LOW_AT_LEAST},
        ),
    ],
}


def preset_for(provider: str, model: str) -> Preset:
    preset = PRESETS[provider]
    for pattern, changes in _CHANGES.get(provider, ()):
        if re.search(pattern, model):
            preset = replace(preset, **changes)
    return preset
