"""How providers differ, as data."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class Preset:
    """The defaults and quirks of one kind of provider."""

    base_url: str | None = None
    base_path: str = ""  # added to a `base_url` that is only a host
    key_variable: str | None = None
    key_header: str = "Authorization"
    price_list: str | None = None  # its id in genai-prices
    cache_write_rate: Decimal | None = None  # times the input price, where a `price` gives none
    self_hosted: bool = False  # free unless given a price
    protocol: Literal["chat", "anthropic"] = "chat"
    limit_field: str = "max_tokens"
    thinking_field: str | None = None  # where thinking is capped apart from the reply
    schemas: Literal["json_schema", "json_object", "grammar"] = "json_schema"
    may_think: bool = False  # assume so until a reply shows otherwise
    omits: frozenset[str] = frozenset()  # fields that its newer models refuse
    quota_is_a_throttle: bool = False  # `insufficient_quota` passes within a minute
    takes_salt: bool = False  # accepts `cache_salt`
    states_cost: bool = False  # its usage says what the call cost
    bills_cancelled: bool = False  # goes on generating after we hang up
    slow_prefill: bool = False  # reading the prompt is most of the wait, and pauses other streams
    context_window: int = 32_768
    max_concurrency: int = 256
    suggested: tuple[str, str] | None = None  # a medium and a large model, for `innerpond init`

    def url(self, given: str | None) -> str:
        url = (given or self.base_url or "").rstrip("/")
        if urlsplit(url).path:
            return url
        return url + self.base_path


RELAYED_BY_OLLAMA = ("-cloud", ":cloud")  # models with these endings run on its maker's servers

_SAMPLING = frozenset({"temperature", "stop"})

PRESETS: dict[str, Preset] = {
    "openai-compatible": Preset(),
    "openai": Preset(
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        price_list="openai",
        cache_write_rate=Decimal("1.25"),
        limit_field="max_completion_tokens",
        may_think=True,
        omits=_SAMPLING,
        context_window=128_000,
        suggested=("gpt-6-luna", "gpt-6.2-sol"),
    ),
    # `model` is a deployment's name, which says nothing of its price.
    "azure": Preset(
        base_path="/openai/v1",
        key_variable="AZURE_OPENAI_API_KEY",
        key_header="api-key",
        cache_write_rate=Decimal("1.25"),
        limit_field="max_completion_tokens",
        may_think=True,
        omits=_SAMPLING,
        context_window=128_000,
    ),
    "anthropic": Preset(
        base_url="https://api.anthropic.com/v1",
        base_path="/v1",
        key_variable="ANTHROPIC_API_KEY",
        key_header="x-api-key",
        price_list="anthropic",
        cache_write_rate=Decimal("1.25"),
        protocol="anthropic",
        omits=_SAMPLING,
        context_window=200_000,
        suggested=("claude-haiku-5-5", "claude-sonnet-5-5"),
    ),
    "deepseek": Preset(
        base_url="https://api.deepseek.com/v1",
        key_variable="DEEPSEEK_API_KEY",
        price_list="deepseek",
        schemas="json_object",
        may_think=True,
        context_window=128_000,
        suggested=("deepseek-flash", "deepseek-v4-pro"),
    ),
    "gemini": Preset(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        price_list="google",
        may_think=True,
        context_window=1_000_000,
        suggested=("gemini-3.5-flash-lite", "gemini-3.8-flash"),
    ),
    "openrouter": Preset(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        price_list="openrouter",
        may_think=True,
        states_cost=True,
        bills_cancelled=True,
        suggested=("openai/gpt-6-luna", "anthropic/claude-sonnet-5.5"),
    ),
    "dashscope": Preset(
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        thinking_field="thinking_budget",
        schemas="json_object",
        may_think=True,
        quota_is_a_throttle=True,
        suggested=("qwen-flash", "qwen-plus"),
    ),
    "vllm": Preset(base_path="/v1", self_hosted=True, takes_salt=True),
    "llamacpp": Preset(
        base_path="/v1",
        self_hosted=True,
        schemas="grammar",
        slow_prefill=True,
        context_window=4096,
        max_concurrency=2,
    ),
    # Past its context window it silently drops old messages, so the window is ours to respect.
    "ollama": Preset(
        base_url="http://127.0.0.1:11434/v1",
        base_path="/v1",
        self_hosted=True,
        slow_prefill=True,
        context_window=4096,
        max_concurrency=1,
    ),
}
