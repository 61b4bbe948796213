"""What the configuration file may say, and where it is found."""

import hashlib
import os
import re
import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from innerpond.model import Prefer, Privacy
from innerpond.panels.schema import Name
from innerpond.protocols.spec import MOST_ROUNDS
from innerpond.validation import ConfigError, Document, load_yaml, read_text, suggest, validate
from innerpond_serving.upstreams import (
    CALCULATOR,
    EndpointConfig,
    ServerName,
    ToolServerConfig,
    Url,
    Variable,
    as_list,
)

DEFAULT_FILE = "innerpond.yaml"
STORE_VARIABLE = "INNERPOND_STORE"
REAL_HOME = "INNERPOND_REAL_HOME"  # set where Ray has been given a temporary one
_POSTGRES_URL = re.compile(r"postgres(ql)?(\+psycopg)?://([^/@]*@)?(\[[^]]+]|[^/:@?]*)(:\d+)?([/?]\S*)?")
_SQLITE_PREFIX = "sqlite:///"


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
    tools: Annotated[tuple[Name, ...], BeforeValidator(as_list)] = Field((), repr=False)


class AutoConfig(Document):
    """How `innerpond/auto` answers a question that has a short answer."""

    policy: Path | None = None  # as `innerpond tune` writes it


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
    auto: AutoConfig = AutoConfig()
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
    def store_url(self) -> str:
        """For a configuration that has been loaded, which always chooses a store."""
        return self.store or ""

    @property
    def tool_is_local(self) -> dict[str, bool]:
        """Every tool server that a request may name, and whether it may serve a private debate."""
        return {CALCULATOR: True} | {name: server.local for name, server in self.tools.items()}


def home() -> Path:
    """InnerPond's own data folder."""
    return Path(os.environ.get("INNERPOND_HOME") or platformdirs.user_data_dir("innerpond")).absolute()


def expand_user(path: str | Path) -> Path:
    """As `Path.expanduser`, but `~` is the user's own home even in a replica. Raises `ConfigError`."""
    parts = Path(path).parts
    if parts[:1] == ("~",) and REAL_HOME in os.environ:
        return Path(os.environ[REAL_HOME], *parts[1:])
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ConfigError(
            f"There is no home folder `{parts[0]}`, which the path {path} begins with."
        ) from None


def find_config(path: str | Path | None) -> Path | None:
    named = path or os.environ.get("INNERPOND_CONFIG")
    if named:
        return expand_user(named)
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
            "auto": AutoConfig(policy=config.auto.policy and _absolute(config.auto.policy, folder)),
            "memory": _resolved_memory(config.memory, folder),
        }
    )


def _absolute(path: str | Path, folder: Path) -> Path:
    return folder / expand_user(path)


def _resolved_model(model: str, folder: Path) -> str:
    """An absolute path if there is such a file or folder. Otherwise it is a name on the hub."""
    path = _absolute(model, folder)
    try:
        return str(path) if path.exists() else model
    except OSError as error:
        raise ConfigError(f"Cannot look for the model {model}: {error.strerror}.") from None


def _resolved_endpoint(endpoint: EndpointConfig, folder: Path) -> EndpointConfig:
    if not (endpoint.engine and endpoint.model):
        return endpoint
    return endpoint.model_copy(update={"model": _resolved_model(endpoint.model, folder)})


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
    model = _resolved_model(memory.embedder.model, folder)
    if model == memory.embedder.model:
        return memory
    embedder = memory.embedder.model_copy(update={"model": model})
    return memory.model_copy(update={"embedder": embedder})
