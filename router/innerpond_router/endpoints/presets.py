"""How providers differ, as data. `known_models.py` has what differs among one provider's models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal
from urllib.parse import urlsplit

from innerpond_router.endpoints import thinking_modes
from innerpond_router.endpoints.thinking_modes import ThinkingModes

Protocol = Literal["chat", "responses", "anthropic"]

_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")


@dataclass(frozen=True, slots=True)
class PriceTiers:
    """A request field that changes the price. Left unset, it follows a setting of the account."""

    field: str
    standard: str  # the value that we pin
    rates: Mapping[str, Decimal]  # times the standard price, where no list has the model's own
    unpinned: str  # the dearest that an account's setting can choose


@dataclass(frozen=True, slots=True)
class Preset:
    """The defaults and quirks of one kind of provider."""

    base_url: str | None = None
    base_path: str = ""  # added to a `base_url` that is only a host
    key_variable: str | None = None
    key_header: str = "Authorization"
    protocol: Protocol = "chat"
    has_responses: bool = False  # it also speaks Responses, which some models need
    context_window: int = 32_768
    max_concurrency: int = 256
    slow_prefill: bool = False  # reading the prompt is most of the wait, and pauses other streams
    suggested: tuple[str, str] | None = None  # a medium and a large model, for `innerpond init`

    price_list: str | None = None  # its id in genai-prices
    price_tiers: PriceTiers | None = None
    cache_write_rate: Decimal | None = None  # times the input price, where a `price` gives none
    self_hosted: bool = False  # free unless given a price
    states_cost: bool = False  # its usage says what the call cost
    bills_cancelled: bool = False  # goes on generating after we hang up
    quota_is_a_throttle: bool = False  # `insufficient_quota` passes within a minute

    limit_field: str = "max_tokens"
    only_one_limit_field: bool = False  # it ignores the other name
    # Its replies may hold a model's raw markup for thinking and tool calls. A vendor's own are parsed.
    is_raw: bool = True
    schemas: Literal["json_schema", "json_object", "grammar"] = "json_schema"
    refuses_bounds: bool = False  # in a schema, such as `maxItems`
    omits: frozenset[str] = frozenset()  # fields that it refuses
    omits_while_thinking: frozenset[str] = frozenset()
    cache_marks: Literal["breakpoint", "cache_control"] | None = None  # None: it caches by itself, if at all
    takes_salt: bool = False  # accepts `cache_salt`

    # `maybe` gets room to think until a reply shows that it needs none, and `unknown` until one shows that
    # it does.
    thinks: Literal["yes", "maybe", "unknown", "no"] = "unknown"
    thinking_modes: ThinkingModes = field(default_factory=lambda: thinking_modes.OPEN_MODEL)
    has_template_switch: bool = False  # `chat_template_kwargs` reaches the chat template
    thinking_field: str | None = None  # where thinking is capped apart from the reply
    hides_thinking: bool = False  # nothing at all is sent meanwhile

    # How a call can be required: of one tool by name, of any that is offered, or only by asking in words.
    forces_tools: Literal["by_name", "any", "never"] = "by_name"
    forces_tools_while_thinking: bool = True
    tools_need_responses: bool = False  # unless thinking is off
    # What it wants back with a tool call. Where we do not have it, it gets a stand-in that it accepts.
    wants_back: Literal["reasoning_content", "thought_signature"] | None = None

    def url(self, given: str | None) -> str:
        url = _ROUTE.sub("", (given or self.base_url or "").rstrip("/"))
        if urlsplit(url).path:
            return url
        return url + self.base_path


RELAYED_BY_OLLAMA = ("-cloud", ":cloud")  # models with these endings run on its maker's servers

_OPEN_SAMPLING = frozenset({"top_k", "min_p", "repetition_penalty"})
_PENALTIES = frozenset({"presence_penalty", "frequency_penalty", "logit_bias"})

_OPENAI = Preset(
    base_url="https://api.openai.com/v1",
    key_variable="OPENAI_API_KEY",
    has_responses=True,
    context_window=128_000,
    suggested=("gpt-6-luna", "gpt-6.2-sol"),
    price_list="openai",
    price_tiers=PriceTiers(
        field="service_tier",
        standard="default",
        rates={"flex": Decimal("0.5"), "priority": Decimal(2), "fast": Decimal(2), "ultrafast": Decimal(6)},
        unpinned="priority",
    ),
    cache_write_rate=Decimal("1.25"),
    limit_field="max_completion_tokens",
    is_raw=False,
    omits=_OPEN_SAMPLING | {"stop"},
    omits_while_thinking=_PENALTIES | {"temperature", "top_p"},
    cache_marks="breakpoint",
    thinks="maybe",
    thinking_modes=thinking_modes.OPENAI,
    hides_thinking=True,
)

PRESETS: dict[str, Preset] = {
    "openai-compatible": Preset(has_responses=True, has_template_switch=True),
    "openai": _OPENAI,
    # `model` is a deployment's name, which says nothing of its price or its ways.
    "azure": replace(
        _OPENAI,
        base_url=None,
        base_path="/openai/v1",
        key_variable="AZURE_OPENAI_API_KEY",
        key_header="api-key",
        suggested=None,
        price_list=None,
    ),
    "anthropic": Preset(
        base_url="https://api.anthropic.com/v1",
        base_path="/v1",
        key_variable="ANTHROPIC_API_KEY",
        key_header="x-api-key",
        protocol="anthropic",
        context_window=200_000,
        suggested=("claude-haiku-5-5", "claude-sonnet-5-5"),
        price_list="anthropic",
        price_tiers=PriceTiers(
            field="inference_geo", standard="global", rates={"us": Decimal("1.1")}, unpinned="us"
        ),
        cache_write_rate=Decimal("1.25"),
        only_one_limit_field=True,
        is_raw=False,
        refuses_bounds=True,
        omits=_OPEN_SAMPLING | _PENALTIES | {"seed", "temperature", "top_p"},
        cache_marks="cache_control",
        thinks="maybe",
        thinking_modes=thinking_modes.CLAUDE,
    ),
    "deepseek": Preset(
        base_url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        context_window=128_000,
        suggested=("deepseek-flash", "deepseek-v4-pro"),
        price_list="deepseek",
        only_one_limit_field=True,
        is_raw=False,
        schemas="json_object",
        omits=_OPEN_SAMPLING | {"seed", "logit_bias"},
        omits_while_thinking=_PENALTIES | {"temperature", "top_p"},
        thinks="maybe",
        thinking_modes=thinking_modes.DEEPSEEK,
        forces_tools_while_thinking=False,
        wants_back="reasoning_content",
    ),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        context_window=1_000_000,
        suggested=("gemini-3.5-flash-lite", "gemini-3.8-flash"),
        price_list="google",
        omits=_OPEN_SAMPLING | _PENALTIES | {"seed"},
        thinks="maybe",
        thinking_modes=thinking_modes.LOW_AT_LEAST,
        hides_thinking=True,
        wants_back="thought_signature",
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        suggested=("openai/gpt-6-luna", "anthropic/claude-sonnet-5.5"),
        price_list="openrouter",
        states_cost=True,
        bills_cancelled=True,
        thinks="maybe",
        thinking_modes=thinking_modes.OPENROUTER,
        hides_thinking=True,
    ),
    "dashscope": Preset(
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        suggested=("qwen-flash", "qwen-plus"),
        quota_is_a_throttle=True,
        only_one_limit_field=True,
        schemas="json_object",
        thinks="maybe",
        thinking_modes=thinking_modes.DASHSCOPE,
        thinking_field="thinking_budget",
        forces_tools_while_thinking=False,
    ),
    "vllm": Preset(base_path="/v1", self_hosted=True, takes_salt=True, has_template_switch=True),
    "llamacpp": Preset(
        base_path="/v1",
        context_window=4096,
        max_concurrency=2,
        slow_prefill=True,
        self_hosted=True,
        schemas="grammar",
        thinking_modes=thinking_modes.TEMPLATE_ONLY,
        has_template_switch=True,
        forces_tools="any",
    ),
    # Past its context window it silently drops old messages, so the window is ours to respect.
    "ollama": Preset(
        base_url="http://127.0.0.1:11434/v1",
        base_path="/v1",
        context_window=4096,
        max_concurrency=1,
        slow_prefill=True,
        self_hosted=True,
        only_one_limit_field=True,
        forces_tools="never",
    ),
}
