"""What the configuration file may say of a model's endpoint, and of a tool server."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)

from innerpond.model import Effort, Tier
from innerpond.panels.schema import Name
from innerpond.validation import Document, suggest
from innerpond_router.endpoints.presets import PRESETS, RELAYED_BY_OLLAMA

CALCULATOR = "calculator"  # the name of the built-in tool, and of its server
_ENGINE_KEYS = ("threads", "gpus", "tensor_parallel", "extra_args", "replicas")
_PROVIDER_KEYS = ("base_url", "api_key_env", "headers")
_LIMIT_FIELDS = {"max_tokens", "max_completion_tokens"}
_NEEDED_FIELDS = {"model", "messages", "input", "stream", "tools", "max_output_tokens"}
# With any of these a call could cost more than was reserved for it.
_COSTLY_FIELDS = {
    "n",
    "best_of",
    "n_predict",
    "max_new_tokens",
    "thinking_budget",
    "models",
    "speed",
    *_LIMIT_FIELDS,
}
_OWN_HEADERS = ("content-length", "content-type", "transfer-encoding")


def _number_as_text(value: object) -> object:
    """YAML reads an unquoted 8 as a number, where a command line needs text."""
    if type(value) in (int, float):
        return str(value)
    return value


def _known_provider(given: object) -> str:
    name = str(given).strip().lower()
    if name not in PRESETS:
        raise ValueError(f"there is no such provider. {suggest(name, list(PRESETS))}")
    return name


def is_http_url(url: str) -> bool:
    """Whether it is an http or https URL with a valid host and port."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message quotes a part of the URL, which may be a password
        return False


def _plain_url(url: str) -> str:
    if not is_http_url(url):
        raise ValueError("expected a URL such as http://127.0.0.1:9000/v1, with a valid host and port")
    parts = urlsplit(url)
    if parts.username or parts.password or parts.query:
        raise ValueError("keep credentials and queries out of the URL; name the key with `api_key_env`")
    return url


def _variable(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("expected the upper-case name of an environment variable, not the key itself")
    return name


def as_list(names: object) -> object:
    """Lets one name stand for a list of one."""
    return [names] if isinstance(names, str) else names


def _not_reserved(server: str) -> str:
    if server == CALCULATOR:
        raise ValueError("this is the built-in tool's name, which needs no entry here")
    return server


HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$")]
Argument = Annotated[str, BeforeValidator(_number_as_text)]
Url = Annotated[str, AfterValidator(_plain_url)]
Variable = Annotated[str, AfterValidator(_variable)]
ServerName = Annotated[Name, AfterValidator(_not_reserved)]


def _one_or_more_urls(given: object) -> str | tuple[str, ...] | None:
    """Checked by hand, since a union would report an error for each of its alternatives."""
    if not isinstance(given, list | tuple):
        return TypeAdapter[str | None](Url | None).validate_python(given)
    urls = TypeAdapter(tuple[Url, ...]).validate_python(given)
    if not urls:
        raise ValueError("expected a URL, or a list of at least one")
    if len({url.rstrip("/") for url in urls}) < len(urls):
        raise ValueError("list each copy's URL only once")
    return urls


class PriceConfig(Document):
    """A model's prices, in USD per million tokens."""

    input: Decimal = Field(ge=0)
    output: Decimal = Field(ge=0)
    cached_input: Decimal | None = Field(None, ge=0)
    cache_write: Decimal | None = Field(None, ge=0)


class EndpointConfig(Document):
    """One model to call: on an engine that InnerPond runs, or at a provider."""

    engine: Literal["vllm", "llamacpp", "auto"] | None = None
    provider: Annotated[str, BeforeValidator(_known_provider)] | None = None
    model: Argument = ""
    tier: Tier
    base_url: Annotated[str | tuple[str, ...] | None, PlainValidator(_one_or_more_urls)] = None
    api_key_env: Variable | None = None
    local: bool = False
    price: PriceConfig | None = None
    context_window: int | None = Field(None, ge=256)
    max_concurrency: int | None = Field(None, ge=1)
    reasoning_tokens: int | None = Field(None, ge=0)
    reasoning_effort: Effort | None = None
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    headers: dict[HeaderName, Argument] = Field(default_factory=dict, repr=False)
    omit: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    threads: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    tensor_parallel: int = Field(1, ge=1)
    extra_args: tuple[Argument, ...] = ()
    replicas: int = Field(1, ge=1)  # on a cluster
    # Not in the repr, whose digest is stored with cached answers.
    rpm: int | None = Field(None, ge=1, le=10**12, repr=False)
    tpm: int | None = Field(None, ge=1, le=10**12, repr=False)
    enabled: bool = Field(True, repr=False)

    @field_validator("extra_body")
    @classmethod
    def _cannot_break_the_cap(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in fields:
            if name in _NEEDED_FIELDS | _COSTLY_FIELDS:
                raise ValueError(f"`{name}` cannot be set here, or the cost cap could not hold")
        return fields

    @field_validator("omit")
    @classmethod
    def _omits_nothing_needed(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in _NEEDED_FIELDS:
                raise ValueError(f"no request can do without `{name}`")
        if set(names) >= _LIMIT_FIELDS:
            raise ValueError("the cost cap needs `max_tokens` or `max_completion_tokens`")
        return names

    @field_validator("headers")
    @classmethod
    def _are_not_ours(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers:
            if name.lower() in _OWN_HEADERS:
                raise ValueError(f"`{name}` is set by InnerPond")
        return headers

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.engine is None) == (self.provider is None):
            raise ValueError(
                "give either `engine` (InnerPond hosts the model) or `provider` (someone else does)"
            )
        if self.provider:
            self._refuse_keys(_ENGINE_KEYS, kind="provider")
            self._check_provider(self.provider)
        else:
            self._refuse_keys(_PROVIDER_KEYS, kind="engine")
        return self

    def _check_provider(self, provider: str) -> None:
        preset = PRESETS[provider]
        if not self.model:
            raise ValueError("`model` is required")
        if not (self.base_url or preset.base_url):
            raise ValueError("`base_url` is required")
        if preset.only_one_limit_field and "max_tokens" in self.omit:
            raise ValueError("the cost cap needs `max_tokens`")
        if provider == "ollama" and self.local and self.model.endswith(RELAYED_BY_OLLAMA):
            raise ValueError("Ollama sends this model's prompts to its cloud, so it cannot be `local`")

    def _refuse_keys(self, keys: tuple[str, ...], kind: str) -> None:
        for key in keys:
            if key in self.model_fields_set:
                raise ValueError(f"`{key}` does not go with `{kind}`")


class ToolServerConfig(Document):
    """One MCP server: at a URL, or a program that InnerPond starts."""

    url: Url | None = Field(None, repr=False)
    command: tuple[Argument, ...] = Field((), repr=False)
    cwd: Path | None = None  # unset: the configuration file's folder
    env: Annotated[tuple[Variable, ...], BeforeValidator(as_list)] = ()
    api_key_env: Variable | None = None
    allow: Annotated[tuple[Argument, ...], BeforeValidator(as_list)]
    price_per_call: Decimal = Field(Decimal(0), ge=0)
    timeout_s: float = Field(30, gt=0)
    local: bool = False

    @field_validator("allow")
    @classmethod
    def _names_each_tool(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names or any("*" in name or not name for name in names):
            raise ValueError("list the name of each tool that speakers may call")
        return tuple(dict.fromkeys(names))

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either `url` (the server is running) or `command` (InnerPond starts it)")
        if self.url and (self.env or self.cwd):
            raise ValueError("`env` and `cwd` do not go with `url`")
        return self
