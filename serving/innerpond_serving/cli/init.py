"""`innerpond init`: proposes a configuration from the keys and servers at hand."""

import ipaddress
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from innerpond.validation import ConfigError, validate
from innerpond_router.endpoints.presets import PRESETS
from innerpond_router.endpoints.prices import listed_price
from innerpond_serving.cli.model_sizes import tier_for
from innerpond_serving.cli.output import printable
from innerpond_serving.cli.own_servers import ServedModel, base_url, models_at
from innerpond_serving.upstreams import EndpointConfig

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
  #   base_url: https://llm.example.com/v1    # or a list of copies of one model
  #   model: some-model
  #   api_key_env: OTHER_API_KEY         # the variable that holds the key
  #   tier: large
  #   price: {input: 2.50, cached_input: 1.25, output: 10.00}    # USD per million tokens
  #   context_window: 128000
  #   rpm: 600                           # the provider's limit, kept across all replicas; also tpm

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


@dataclass(frozen=True, slots=True)
class _Proposal:
    """What is written for one of a server's models, and what the summary says of it."""

    entry: str
    summary: str


def write_config(path: Path, servers: Mapping[str, Sequence[str]]) -> None:
    proposals = [proposal for provider, urls in servers.items() for proposal in _own_servers(provider, urls)]
    entries = [proposal.entry for proposal in proposals if proposal.entry]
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
    for proposal in proposals:
        print(printable(proposal.summary))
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
            unpriced = entry + "    price: {input: FILL-IN, output: FILL-IN}"
            entry = _commented_out(unpriced, "Its price is not listed. Fill it in, then uncomment.")
        entries.append(entry)
    return "".join(entries)


def _commented_out(entry: str, reason: str) -> str:
    text = f"  # {reason}\n"
    for line in entry.splitlines():
        text += f"  # {line.removeprefix('  ')}\n"
    return text


def _own_servers(provider: str, given: Sequence[str]) -> list[_Proposal]:
    proposals = []
    count = 0
    for url in dict.fromkeys(base_url(provider, url) for url in given if url):
        models = models_at(provider, url)
        if not any(model.is_own_chat_model for model in models):
            raise ConfigError(f"{url} serves no chat model yet. Load one, and run this again.")
        tiers = set()
        for model in models:
            if not model.is_own_chat_model:
                proposals.append(
                    _Proposal("", f"Left out {model.name} at {url}: not a chat model that runs there.")
                )
                continue
            count += 1
            name = provider if count == 1 else f"{provider}-{count}"
            tier = tier_for(model.billions)
            # Models of one tier take turns at its calls, and Ollama would keep swapping them in and out.
            proposals.append(_own_model(name, provider, url, model, is_spare=tier in tiers))
            tiers.add(tier)
    return proposals


def _own_model(name: str, provider: str, url: str, model: ServedModel, is_spare: bool) -> _Proposal:
    tier = tier_for(model.billions)
    fields = {
        "provider": provider,
        "base_url": url,
        "model": model.name,
        "tier": tier,
        "local": _is_private_host(urlsplit(url).hostname or ""),
        "context_window": model.context_window,
    }
    validate(EndpointConfig, fields, lambda _: f"--{provider}: ")  # or the file would not load
    entry = _entry(name, fields)
    summary = f"{name}: {model.name} at {url} is {tier}."
    if model.billions is None:
        summary += " Its size is unknown, so check its `tier`."
    if is_spare:
        entry = _commented_out(entry, f"This server has another {tier} model. Uncomment to use both.")
        summary += f" It is commented out, since that server has another {tier} model."
    return _Proposal(entry, summary)


def _is_private_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost"


def _entry(name: str, fields: Mapping[str, Any]) -> str:
    given = {key: value for key, value in fields.items() if value is not None}
    return textwrap.indent(yaml.safe_dump({name: given}, sort_keys=False), "  ")
