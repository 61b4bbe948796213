"""Turns a configuration into the endpoints that a service runs on."""

import os
from collections.abc import Mapping

from innerpond.documents import ConfigError
from innerpond_router.endpoint import Endpoint
from innerpond_router.prices import Price
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config, EndpointConfig
from innerpond_serving.engines.plan import EnginePlan


def check_wiring(config: Config) -> None:
    """Raises whatever is wrong, before any model is downloaded or loaded."""
    Catalog(config)
    for name, entry in config.endpoints.items():
        if entry.provider:
            _hosted(name, entry)


def endpoints_of(config: Config, engines: Mapping[str, EnginePlan]) -> list[Endpoint]:
    return [
        _hosted(name, entry) if entry.provider else _local(entry, engines[name])
        for name, entry in config.endpoints.items()
    ]


def _local(entry: EndpointConfig, engine: EnginePlan) -> Endpoint:
    return Endpoint(
        name=engine.name,
        tier=entry.tier,
        model=engine.model,
        base_url="http://localhost/v1",
        price=Price(**dict(entry.price or ())),
        provider=engine.kind,
        socket=engine.socket,
        local=True,
        context_window=engine.context_window,
        max_concurrency=engine.max_concurrency,
    )


def _hosted(name: str, entry: EndpointConfig) -> Endpoint:
    if entry.price is None and not entry.local:
        raise ConfigError(
            f"Endpoint `{name}` has no price, so its receipts would be wrong. Add "
            "`price: {input: ..., output: ...}` in USD per million tokens, or `local: true` if it is yours."
        )
    return Endpoint(
        name=name,
        tier=entry.tier,
        model=entry.model,
        base_url=entry.base_url or "",
        price=Price(**dict(entry.price or ())),
        provider=entry.provider or "",
        api_key=_api_key(name, entry.api_key_env),
        local=entry.local,
        context_window=entry.context_window or 32_768,
        max_concurrency=entry.max_concurrency or 256,
    )


def _api_key(endpoint: str, variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        raise ConfigError(f"Endpoint `{endpoint}` needs its key. Set the environment variable {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a character that no API key has. Copy the key again.")
    return key
