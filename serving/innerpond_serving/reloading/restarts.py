"""Which changes of the configuration a running server can take, and which need a restart."""

from collections.abc import Mapping

from innerpond.validation import ConfigError
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.upstreams import EndpointConfig

_FIXED_BY_SECTION = {
    "serve": ("replicas", "max_debates", "cors_origins", "metrics_port", "drain_s", "lease_s"),
    "memory": ("embedder", "lexical_only", "recall_tokens"),
    "retention": ("days", "text"),
}
# What an engine's process was started with.
_FIXED_IN_AN_ENGINE = (
    "engine",
    "model",
    "context_window",
    "max_concurrency",
    "threads",
    "gpus",
    "tensor_parallel",
    "extra_args",
    "replicas",
)


def reloadable_part(
    running: Config, wanted: Config, engines: Mapping[str, EnginePlan]
) -> tuple[Config, list[str]]:
    """The wanted configuration without the changes that need a restart, and the keys of those changes."""
    endpoints, needs_restart = _endpoints(running, wanted, engines)
    update: dict[str, object] = {"endpoints": endpoints, "store": running.store}
    for name, keys in _FIXED_BY_SECTION.items():
        kept = _differing(getattr(running, name), getattr(wanted, name), keys)
        update[name] = getattr(wanted, name).model_copy(update=kept)
        needs_restart += [f"{name}.{key}" for key in kept]
    if wanted.store != running.store:
        needs_restart.append("store")
    return wanted.model_copy(update=update), needs_restart


def _endpoints(
    running: Config, wanted: Config, engines: Mapping[str, EnginePlan]
) -> tuple[dict[str, EndpointConfig], list[str]]:
    endpoints = {}
    needs_restart = []
    for name, entry in wanted.endpoints.items():
        if entry.provider or not entry.enabled:
            endpoints[name] = entry
        elif name in engines:
            kept = _differing(engines[name].entry, entry, _FIXED_IN_AN_ENGINE)
            endpoints[name] = entry.model_copy(update=kept)
            needs_restart += [f"endpoints.{name}.{key}" for key in kept]
        else:
            needs_restart.append(f"endpoints.{name}")
            if name in running.endpoints:
                endpoints[name] = running.endpoints[name]
    if not any(entry.enabled for entry in endpoints.values()):
        raise ConfigError("Every endpoint is a new engine, and starting one takes a restart.")
    # An engine that is taken out gets no more calls, but keeps its memory until then.
    in_use = {name for name, entry in endpoints.items() if entry.engine and entry.enabled}
    needs_restart += [f"endpoints.{name}" for name in engines if name not in in_use]
    return endpoints, needs_restart


def _differing(running: object, wanted: object, keys: tuple[str, ...]) -> dict[str, object]:
    """The running value of each key that would change."""
    return {key: getattr(running, key) for key in keys if getattr(running, key) != getattr(wanted, key)}
