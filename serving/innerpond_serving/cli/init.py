"""`innerpond init`: proposes a configuration from the keys and servers at hand."""

import ipaddress
import json
import os
import textwrap
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from innerpond.validation import ConfigError
from innerpond_router.endpoints.presets import PRESETS, RELAYED_BY_OLLAMA
from innerpond_router.endpoints.prices import listed_price

_HEAD = """\
# InnerPond's configuration. Try it with `innerpond check`.

# A role asks for a tier: small, medium or large. A tier with no endpoint is served by the nearest one.
endpoints:
"""
_ENGINE = """\
  local:
    engine: auto            # vllm where it is installed and there is a GPU, otherwise llamacpp
    tier: small
    # model: Qwen/Qwen2.5-7B-Instruct    # a hub name, a folder or a GGUF file
"""
_TAIL = """
  # other:
  #   provider: openai-compatible
  #   base_url: https://llm.example.com/v1
  #   model: some-model
  #   api_key_env: OTHER_API_KEY         # the variable that holds the key
  #   tier: large
  #   price: {input: 2.50, cached_input: 1.25, output: 10.00}    # USD per million tokens
  #   context_window: 128000

defaults:                   # for requests that name none
  max_cost_usd: 1.00
  # deadline_s: 300

limits:                     # the most that a request may name
  max_cost_usd: 10.00
  deadline_s: 3600
  max_rounds: 8

# panels: [my-panel.yaml]   # served as innerpond/my-panel

serve:
  replicas: 1               # gateway replicas
  max_debates: 256          # running at once in each

# store: sqlite:///debates.db
"""


def write_config(path: Path, servers: Mapping[str, str | None]) -> None:
    entries = [_own_server(provider, url) for provider, url in servers.items() if url]
    if not entries:
        entries.append(_ENGINE)
    with_keys = [name for name, preset in PRESETS.items() if os.environ.get(preset.key_variable or "")]
    entries += [_vendor(provider) for provider in with_keys]
    text = _HEAD + "\n".join(entries) + _TAIL
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ConfigError(
            f"{path} already exists. Move it away, or name another file with --config."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    summary = f"Wrote {path}"
    if with_keys:
        summary += f", using your keys for {', '.join(with_keys)}"
    print(f"{summary}. Next: innerpond check --config {path}")


def _vendor(provider: str) -> str:
    preset = PRESETS[provider]
    entries = []
    models = preset.suggested or ("YOUR-DEPLOYMENT", "YOUR-DEPLOYMENT")
    for tier, model in zip(("medium", "large"), models, strict=True):
        fields = {"provider": provider, "model": model, "api_key_env": preset.key_variable, "tier": tier}
        if preset.base_url is None:
            fields["base_url"] = "https://YOUR-RESOURCE.openai.azure.com"
        entry = _entry(f"{provider}-{tier}", fields)
        if not (preset.price_list and listed_price(preset.price_list, model)):
            entry = _commented_out_for_its_price(entry)
        entries.append(entry)
    return "".join(entries)


def _commented_out_for_its_price(entry: str) -> str:
    text = "  # Its price is not listed. Fill it in, then uncomment.\n"
    for line in [*entry.splitlines(), "    price: {input: FILL-IN, output: FILL-IN}"]:
        text += f"  # {line.removeprefix('  ')}\n"
    return text


def _own_server(provider: str, url: str) -> str:
    if "://" not in url:
        url = f"http://{url}"
    url = PRESETS[provider].url(url)
    try:
        with urllib.request.urlopen(f"{url}/models", timeout=10) as reply:
            models = [model for model in json.load(reply)["data"] if _is_own_chat_model(model["id"])]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"Cannot list the models at {url} ({error}). Check --{provider}.") from None
    if not models:
        raise ConfigError(f"{url} serves no chat model yet. Load one, and run this again.")
    fields = {
        "provider": provider,
        "base_url": url,
        "model": models[0]["id"],
        "tier": "small",
        "local": _is_private_host(urlsplit(url).hostname or ""),
        "context_window": models[0].get("max_model_len"),
    }
    return _entry(provider, fields)


def _is_own_chat_model(name: str) -> bool:
    return "embed" not in name and not name.endswith(RELAYED_BY_OLLAMA)


def _is_private_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost"


def _entry(name: str, fields: Mapping[str, Any]) -> str:
    given = {key: value for key, value in fields.items() if value is not None}
    return textwrap.indent(yaml.safe_dump({name: given}, sort_keys=False), "  ")
