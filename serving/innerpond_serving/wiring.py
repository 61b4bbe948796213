"""Turns a configuration into the endpoints that a service runs on."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from innerpond.validation import ConfigError
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.known_models import preset_for
from innerpond_router.endpoints.presets import PRESETS, Preset
from innerpond_router.endpoints.prices import Price, listed_price, listed_rates
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config
from innerpond_serving.credentials import check_api_key
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.tools.credentials import Credentials
from innerpond_serving.upstreams import EndpointConfig, PriceConfig

_VARIABLE = re.compile(r"\$\{(\w+)\}|\$([A-Z_][A-Z0-9_]*)\b")
_ENGINE_URL = "http://localhost/v1"  # reached over its socket


def check_wiring(config: Config) -> None:
    """Raises whatever is wrong, before any model is downloaded or loaded."""
    Catalog(config)
    api_key("embedder", config.memory.embedder.api_key_env)
    for name, entry in config.enabled_endpoints.items():
        if entry.provider:
            _hosted(name, entry)
    for name, server in config.tools.items():
        Credentials(name, server)


def endpoints_of(config: Config, engines: Mapping[str, EnginePlan]) -> list[Endpoint]:
    endpoints = []
    for name, entry in config.enabled_endpoints.items():
        if entry.provider:
            first = _hosted(name, entry)
            endpoints += [replace(first, base_url=url, copy=copy) for copy, url in copies_of(entry).items()]
        elif name in engines:
            endpoints.append(_local(entry, engines[name]))
        else:
            raise ConfigError(f"The engine of endpoint `{name}` is not running. Starting it needs a restart.")
    return endpoints


def copies_of(entry: EndpointConfig) -> dict[int, str]:
    """Each copy's address, by its number from 1. An endpoint at one address has only the number 0."""
    if not entry.provider:
        return {0: _ENGINE_URL}
    preset = preset_for(entry.provider, entry.model)
    given = entry.base_url if isinstance(entry.base_url, tuple) else (entry.base_url,)
    urls = list(dict.fromkeys(preset.url(url) for url in given))
    if len(urls) == 1:
        return {0: urls[0]}
    return dict(enumerate(urls, start=1))


def _local(entry: EndpointConfig, engine: EnginePlan) -> Endpoint:
    max_concurrency = engine.max_concurrency
    if not engine.socket:  # on a cluster, the endpoint stands for all of the engine's replicas
        max_concurrency *= entry.replicas
    overrides_scheduling = "--scheduling-policy" in "".join(entry.extra_args)
    return Endpoint(
        name=engine.name,
        tier=entry.tier,
        model=engine.model,
        base_url=_ENGINE_URL,
        price=Price(**dict(entry.price or ())),
        preset=PRESETS[engine.kind],
        reasoning_tokens=entry.reasoning_tokens,
        reasoning_effort=entry.reasoning_effort,
        extra_body=entry.extra_body,
        omit=frozenset(entry.omit),
        socket=engine.socket or None,
        local=True,
        takes_priority=engine.kind == "vllm" and not overrides_scheduling,
        context_window=engine.context_window,
        max_concurrency=max_concurrency,
        rpm=entry.rpm,
        tpm=entry.tpm,
    )


def _hosted(name: str, entry: EndpointConfig) -> Endpoint:
    preset = preset_for(entry.provider or "", entry.model)
    listed = None
    if preset.price_list:
        listed = listed_price(preset.price_list, entry.model)
    if not (entry.price or listed or entry.local or preset.self_hosted):
        raise ConfigError(
            f"Endpoint `{name}` has no price, so no cost cap could hold. Add "
            "`price: {input: ..., output: ...}` in USD per million tokens, or `local: true` if it is yours."
        )
    price, listed_window = listed or (Price(), None)
    if entry.price:
        price = _configured_price(entry.price, preset)
    if listed and preset.price_tiers:
        rates = listed_rates(preset.price_list or "", entry.model, preset.price_tiers)
        preset = replace(preset, price_tiers=replace(preset.price_tiers, rates=rates))
    headers, secrets = _headers(name, entry.headers)
    return Endpoint(
        name=name,
        tier=entry.tier,
        model=entry.model,
        base_url=next(iter(copies_of(entry).values())),
        price=price,
        preset=preset,
        api_key=api_key(name, entry.api_key_env or _usual_variable(preset, entry)),
        local=entry.local,
        context_window=entry.context_window or listed_window or preset.context_window,
        max_concurrency=entry.max_concurrency or preset.max_concurrency,
        reasoning_tokens=entry.reasoning_tokens,
        reasoning_effort=entry.reasoning_effort,
        extra_body=entry.extra_body,
        omit=frozenset(entry.omit),
        headers=headers,
        secrets=secrets,
        rpm=entry.rpm,
        tpm=entry.tpm,
    )


def _configured_price(given: PriceConfig, preset: Preset) -> Price:
    """If it leaves out the price of writing to the cache, that follows from the provider's usual rate."""
    price = Price(**dict(given))
    if price.cache_write is None and preset.cache_write_rate:
        return replace(price, cache_write=price.input * preset.cache_write_rate)
    return price


def _headers(endpoint: str, given: Mapping[str, str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The headers with their variables filled in, and the parts of them that no message may show."""
    secrets = []

    def value_of(variable: re.Match[str]) -> str:
        secrets.append(api_key(endpoint, variable[1] or variable[2]))
        return secrets[-1]

    headers = {}
    for name, written in given.items():
        headers[name] = _VARIABLE.sub(value_of, written.strip())
        if not headers[name].isprintable():
            raise ConfigError(f"The header `{name}` of endpoint `{endpoint}` must be one line of text.")
        if re.search("auth|key|token|secret|cookie|pass|sign|session", name, re.IGNORECASE):
            secrets += [word for word in re.split(r"[\s;=]+", headers[name]) if word != "Bearer"]
    return headers, tuple(secrets)


def _usual_variable(preset: Preset, entry: EndpointConfig) -> str | None:
    is_set = os.environ.get(preset.key_variable or "")
    if entry.base_url is not None and not is_set:
        return None  # a proxy at another address may need no key
    return preset.key_variable


def api_key(endpoint: str, variable: str | None) -> str:
    """The key in this variable, or nothing if none is named. Raises `ConfigError`."""
    if not variable:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ConfigError(f"Endpoint `{endpoint}` needs its key. Set the environment variable {variable}.")
    check_api_key(variable, key)
    return key
