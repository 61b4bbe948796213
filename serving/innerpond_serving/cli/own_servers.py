"""Asks a running vLLM or Ollama which models it serves."""

import json
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

from innerpond.validation import ConfigError
from innerpond_router.endpoints.presets import PRESETS, RELAYED_BY_OLLAMA
from innerpond_serving.cli.model_sizes import billions_in

_NOT_FOR_CHAT = ("embed", "rerank", "bge-", "minilm", "whisper")
_BAD_REPLY = (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True, slots=True)
class ServedModel:
    """One model in a server's list."""

    name: str
    billions: float | None
    context_window: int | None

    @property
    def is_own_chat_model(self) -> bool:
        is_for_chat = not any(word in self.name.lower() for word in _NOT_FOR_CHAT)
        return is_for_chat and not self.name.endswith(RELAYED_BY_OLLAMA)


def base_url(provider: str, given: str) -> str:
    if "://" not in given:
        given = f"http://{given}"
    try:
        return PRESETS[provider].url(given.rstrip("/").removesuffix("/models"))
    except ValueError as error:
        raise ConfigError(f"{given} is not a URL ({error}). Check --{provider}.") from None


def models_at(provider: str, url: str) -> list[ServedModel]:
    try:
        listed = _get(f"{url}/models")["data"]
        stated = _sizes_stated_by_ollama(url) if provider == "ollama" else {}
        return [_model(entry, stated) for entry in listed]
    except _BAD_REPLY as error:
        raise ConfigError(f"Cannot list the models at {url} ({error}). Check --{provider}.") from None


def _model(entry: dict[str, Any], stated: dict[str, str]) -> ServedModel:
    name = entry["id"]
    # vLLM's `root` is the real name behind an alias.
    billions = billions_in(stated.get(name, "")) or billions_in(name) or billions_in(entry.get("root") or "")
    return ServedModel(name, billions, entry.get("max_model_len"))


def _sizes_stated_by_ollama(url: str) -> dict[str, str]:
    """A name such as llama3.3:latest has no size, but Ollama's own API does. A proxy may hide that API."""
    try:
        models = _get(f"{url.removesuffix('/v1')}/api/tags")["models"]
        return {model["name"]: str(model.get("details", {}).get("parameter_size")) for model in models}
    except _BAD_REPLY:
        return {}


def _get(url: str) -> Any:
    with urllib.request.urlopen(url, timeout=10) as reply:
        return json.load(reply)
