"""What the configuration file may say, and where it is found."""

import hashlib
import os
import re
import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PlainValidator,
    PrivateAttr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from innerpond.model import Effort, Prefer, Privacy, Tier
from innerpond.panels.schema import Name
from innerpond.protocols.spec import MOST_ROUNDS
from innerpond.validation import Document, load_yaml, read_text, suggest, validate
from innerpond_router.endpoints.presets import PRESETS, RELAYED_BY_OLLAMA

DEFAULT_FILE = "innerpond.yaml"
STORE_VARIABLE = "INNERPOND_STORE"
REAL_HOME = "INNERPOND_REAL_HOME"  # set where Ray has been given a temporary one
CALCULATOR = "calculator"  # the name of the built-in tool, and of its server
_POSTGRES_URL = re.compile(r"postgres(ql)?(\+psycopg)?://([^/@]*@)?(\[[^]]+]|[^/:@?]*)(:\d+)?([/?]\S*)?")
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
_SQLITE_PREFIX = "sqlite:///"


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


def _plain_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:9000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("keep credentials and queries out of the URL; name the key with `api_key_env`")
    return url


def _variable(name: str) -> str:
    if not (name.isidentifier() and name.isupper()):
        raise ValueError("expected the upper-case name of an environment variable, not the key itself")
    return name


def _as_list(names: object) -> object:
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
    """A union would report each of its alternatives' errors."""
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
    omit: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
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
    def _leaves_the_cap_whole(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in fields:
            if name in _NEEDED_FIELDS | _COSTLY_FIELDS:
                raise ValueError(f"`{name}` cannot be set here, or the cost cap could not hold")
        return fields

    @field_validator("omit")
    @classmethod
    def _leaves_a_request(cls, names: tuple[str, ...]) -> tuple[str, ...]:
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
        if self.engine:
            self._refuse_keys(_PROVIDER_KEYS, kind="engine")
        else:
            self._refuse_keys(_ENGINE_KEYS, kind="provider")
        if self.provider and not self.model:
            raise ValueError("`model` is required")
        if self.provider and not (self.base_url or PRESETS[self.provider].base_url):
            raise ValueError("`base_url` is required")
        if self.provider and PRESETS[self.provider].only_one_limit_field and "max_tokens" in self.omit:
            raise ValueError("the cost cap needs `max_tokens`")
        if self.provider == "ollama" and self.local and self.model.endswith(RELAYED_BY_OLLAMA):
            raise ValueError("Ollama sends this model's prompts to its cloud, so it cannot be `local`")
        return self

    def _refuse_keys(self, keys: tuple[str, ...], kind: str) -> None:
        for key in keys:
            if key in self.model_fields_set:
                raise ValueError(f"`{key}` does not go with `{kind}`")


class ToolServerConfig(Document):
    """One MCP server: at a URL, or a program that InnerPond starts."""

    url: Url | None = Field(None, repr=False)
    command: tuple[Argument, ...] = Field((), repr=False)
    cwd: Path | None = None  # unset: the configuration file's folder
    env: Annotated[tuple[Variable, ...], BeforeValidator(_as_list)] = ()
    api_key_env: Variable | None = None
    allow: Annotated[tuple[Argument, ...], BeforeValidator(_as_list)]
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


class ServeConfig(Document):
    """The server's size, limits and access."""

    replicas: int = Field(1, ge=1)
    max_debates: int = Field(256, ge=1)
    max_queued: int = Field(10_000, ge=0)  # for each tenant
    max_body_bytes: int = Field(1 << 20, ge=1024)
    max_upload_bytes: int = Field(32 << 20, ge=0)
    allow_anonymous: bool = False
    cors_origins: tuple[str, ...] = ()
    metrics_port: int | None = Field(None, ge=1, le=65535)
    drain_s: float = Field(300, ge=0)
    lease_s: float = Field(10, ge=1)


class Retention(Document):
    """How long debates are kept, and whether their text is."""

    days: float | None = Field(None, gt=0)
    text: bool = True


class CacheConfig(Document):
    """How long an answer is reused for the same request."""

    ttl_s: float | None = Field(None, gt=0)  # unset: off


class EmbedderConfig(Document):
    """The model that embeds memories. With no `base_url`, it runs in the gateway."""

    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    base_url: Url | None = None
    api_key_env: Variable | None = None
    local: bool = False
    price: Decimal | None = Field(None, ge=0)  # USD per million tokens

    @model_validator(mode="after")
    def _is_priced(self) -> Self:
        if self.base_url and self.price is None and not self.local:
            raise ValueError("give its `price` in USD per million tokens, or `local: true` if it is yours")
        return self


class MemoryConfig(Document):
    """How memories are recalled, reflected on and expired."""

    embedder: EmbedderConfig = EmbedderConfig()
    lexical_only: bool = False
    recall_tokens: int | None = Field(None, ge=64)  # unset: fewer when the debate is compact
    reflect_at: int = Field(150, ge=1)
    expiry_days: float = Field(30, gt=0)
    max_cost_usd: Decimal = Field(Decimal("0.05"), ge=0)


class Defaults(Document):
    """What a request gets for each option that it leaves out."""

    panel: Name = "decide"
    compact: bool | None = None  # unset: on when every endpoint is the CPU engine
    max_cost_usd: Decimal = Field(Decimal(1), ge=0)
    deadline_s: float | None = Field(None, gt=0)  # unset: generous when the debate is compact
    max_rounds: int | None = Field(None, ge=0)
    prefer: Prefer = "balanced"
    privacy: Privacy = "any"
    # Not in the repr, whose digest is stored with evaluations. It counts in the panels' versions.
    tools: Annotated[tuple[Name, ...], BeforeValidator(_as_list)] = Field((), repr=False)


class Limits(Document):
    """The most that a request may ask for. One that asks for more gets this much."""

    max_cost_usd: Decimal = Field(Decimal(10), ge=0)
    deadline_s: float = Field(3600, gt=0)
    max_rounds: int = Field(8, ge=0, le=MOST_ROUNDS)


@dataclass(frozen=True)
class ConfigSource:
    """Where and when a configuration was read. It makes no difference to equality."""

    path: Path | None = field(default=None, compare=False)
    digest: str = field(default="", compare=False)  # of the file's text
    read_at: float = field(default_factory=time.time, compare=False)


class Config(Document):
    """The whole configuration file."""

    endpoints: dict[Name, EndpointConfig] = Field(
        default_factory=lambda: {"local": EndpointConfig(engine="auto", tier="small")}, min_length=1
    )
    tools: dict[ServerName, ToolServerConfig] = Field(default_factory=dict)
    defaults: Defaults = Defaults()
    limits: Limits = Limits()
    panels: tuple[Path, ...] = ()
    serve: ServeConfig = ServeConfig()
    memory: MemoryConfig = MemoryConfig()
    cache: CacheConfig = CacheConfig()
    retention: Retention = Retention()
    store: str | None = Field(None, repr=False)
    _source: ConfigSource = PrivateAttr(default_factory=ConfigSource)

    @field_validator("endpoints")
    @classmethod
    def _one_is_enabled(cls, entries: dict[str, EndpointConfig]) -> dict[str, EndpointConfig]:
        if not any(entry.enabled for entry in entries.values()):
            raise ValueError("every one has `enabled: false`, so no request could be served")
        return entries

    @field_validator("store")
    @classmethod
    def _is_a_database(cls, url: str | None) -> str | None:
        if url is None:
            return None
        is_file = url.startswith(_SQLITE_PREFIX) and url.removeprefix(_SQLITE_PREFIX) not in ("", ":memory:")
        if not (is_file or _POSTGRES_URL.fullmatch(url)):
            raise ValueError("expected sqlite:///PATH or postgresql://USER@HOST/DATABASE")
        return url

    @model_validator(mode="after")
    def _default_tools_exist(self) -> Self:
        known = list(self.tool_is_local)
        for index, name in enumerate(self.defaults.tools):
            if name in known:
                continue
            # A plain ValueError would point at the whole file, and not at the line.
            error = ValueError(f"there is no `{name}` under `tools`. {suggest(name, known)}")
            location = ("defaults", "tools", index)
            raise ValidationError.from_exception_data(
                "Config", [{"type": "value_error", "loc": location, "input": name, "ctx": {"error": error}}]
            )
        return self

    @property
    def source(self) -> ConfigSource:
        return self._source

    @property
    def enabled_endpoints(self) -> dict[str, EndpointConfig]:
        return {name: entry for name, entry in self.endpoints.items() if entry.enabled}

    @property
    def tool_is_local(self) -> dict[str, bool]:
        """Every tool server that a request may name, and whether it may serve a private debate."""
        return {CALCULATOR: True} | {name: server.local for name, server in self.tools.items()}


def home() -> Path:
    return Path(os.environ.get("INNERPOND_HOME") or platformdirs.user_data_dir("innerpond")).absolute()


def find_config(path: str | Path | None) -> Path | None:
    named = path or os.environ.get("INNERPOND_CONFIG")
    if named:
        return Path(named).expanduser()
    if Path(DEFAULT_FILE).is_file():
        return Path(DEFAULT_FILE)
    return None


def load_config(path: str | Path | None = None) -> Config:
    """Paths in the result are absolute: those in a file are taken from that file's folder."""
    found = find_config(path)
    if found is None:
        return resolved(Config(), Path.cwd())
    text = read_text(found)
    config = load_yaml(Config, text, str(found))
    config._source = ConfigSource(found.absolute(), hashlib.sha256(text.encode()).hexdigest())
    return resolved(config, found.absolute().parent)


def resolved(config: Config, folder: Path) -> Config:
    """The configuration with its store chosen, and its relative paths taken from `folder`."""
    return config.model_copy(
        update={
            "endpoints": {
                name: _resolved_endpoint(entry, folder) for name, entry in config.endpoints.items()
            },
            "tools": {name: _resolved_server(entry, folder) for name, entry in config.tools.items()},
            "store": _resolved_store(config.store, folder),
            "panels": tuple(_absolute(panel, folder) for panel in config.panels),
            "memory": _resolved_memory(config.memory, folder),
        }
    )


def _absolute(path: str | Path, folder: Path) -> Path:
    parts = Path(path).parts
    if parts[:1] == ("~",) and REAL_HOME in os.environ:  # as when a replica reads the file again
        return Path(os.environ[REAL_HOME], *parts[1:])
    return folder / Path(path).expanduser()


def _resolved_endpoint(endpoint: EndpointConfig, folder: Path) -> EndpointConfig:
    if not (endpoint.engine and endpoint.model):
        return endpoint
    path = _absolute(endpoint.model, folder)
    if not path.exists():  # then it is a name on the hub
        return endpoint
    return endpoint.model_copy(update={"model": str(path)})


def _resolved_server(server: ToolServerConfig, folder: Path) -> ToolServerConfig:
    if server.url:
        return server
    return server.model_copy(update={"cwd": _absolute(server.cwd or "", folder)})


def _resolved_store(configured: str | None, folder: Path) -> str:
    url = configured or f"{_SQLITE_PREFIX}{home() / 'debates.db'}"
    from_environment = os.environ.get(STORE_VARIABLE, "").strip()  # keeps a password out of the file
    if from_environment:
        validate(Config, {"store": from_environment}, lambda _: f"{STORE_VARIABLE}: ")
        url = from_environment
    if url.startswith(_SQLITE_PREFIX):
        path = _absolute(url.removeprefix(_SQLITE_PREFIX), folder)
        return f"{_SQLITE_PREFIX}{path}"
    return url


def _resolved_memory(memory: MemoryConfig, folder: Path) -> MemoryConfig:
    if memory.embedder.base_url:
        return memory
    path = _absolute(memory.embedder.model, folder)
    if not path.exists():
        return memory
    embedder = memory.embedder.model_copy(update={"model": str(path)})
    return memory.model_copy(update={"embedder": embedder})
