"""Finds a model's weights: on disk, in the cache, or on the Hugging Face hub."""

import hashlib
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from rich.console import Console

from innerpond.validation import ConfigError

constants.HF_HUB_DISABLE_TELEMETRY = True
CPU_MODEL = "Qwen/Qwen2.5-1.5B-Instruct-GGUF"
CPU_FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_QUANTISATIONS = ("q4_k_m", "q8_0", "q5_k_m", "q4_0")  # in order of preference
_CHECKPOINT_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt", ".tiktoken")
_SHARD = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")


class DownloadFailed(ConfigError):
    """The hub did not serve a model, and it is not in the cache."""


def default_gguf() -> tuple[str, Path]:
    try:
        return CPU_MODEL, gguf_file(CPU_MODEL)
    except DownloadFailed:
        _announce_fallback()
        return CPU_FALLBACK, gguf_file(CPU_FALLBACK)


def reachable_default() -> str:
    """The default CPU model, chosen with no download, so that hosted tiers need not wait for one."""
    if _is_available(CPU_MODEL) or not _is_available(CPU_FALLBACK):
        return CPU_MODEL
    _announce_fallback()
    return CPU_FALLBACK


def _is_available(model: str) -> bool:
    if _cached(model, "") or _left_by_another_program(model, ""):
        return True
    with suppress(Exception):  # the hub client's network errors have no common base
        hub.model_info(model, timeout=5)
        return True
    return False


def _announce_fallback() -> None:
    _say(f"The hub did not serve {CPU_MODEL}. Using {CPU_FALLBACK}, which is weak in Chinese.")


def gguf_file(model: str) -> Path:
    """`model` is a GGUF file, a folder, or a hub name with an optional `:quantisation`."""
    if Path(model).is_file():
        return Path(model)
    name = model
    quantisation = ""
    if not Path(model).is_dir():
        name, _, quantisation = model.partition(":")
    folder = checkpoint(name, quantisation)
    files = _needed([file.name for file in folder.iterdir()], quantisation)
    if not files:
        raise ConfigError(f"{folder} holds no GGUF or safetensors weights.")
    if files[0].endswith(".gguf"):
        return folder / files[0]
    return _converted(folder)


def checkpoint(model: str, quantisation: str | None = None, with_code: bool = False) -> Path:
    """A folder of safetensors or, given a `quantisation` ("" for any), of GGUF where there is one."""
    if Path(model).exists():
        return Path(model)
    if model.endswith(".gguf") or model.startswith(("/", ".", "~")):
        raise ConfigError(f"There is no model at {model}. Check the endpoint's `model`.")
    try:
        return _cached(model, quantisation, with_code) or _download(model, quantisation, with_code)
    except HFValidationError:
        raise ConfigError(f"`{model}` is neither a path that exists nor a hub name like org/model.") from None


def on_disk(model: str) -> Path | None:
    """The model's folder of safetensors, if it needs no download."""
    if Path(model).exists():
        return Path(model)
    return _cached(model, None) or _cached(model, None, with_code=True)


def _cached(model: str, quantisation: str | None, with_code: bool = False) -> Path | None:
    manifest = _manifest(model, quantisation, with_code)
    if not manifest.exists():
        return None
    paths = [Path(line) for line in manifest.read_text().splitlines()]
    if paths and all(path.exists() for path in paths):
        return paths[0].parent
    return None


def _download(model: str, quantisation: str | None, with_code: bool) -> Path:
    try:
        info = hub.model_info(model, timeout=10)
        listed = [file.rfilename for file in info.siblings or ()]
        files = _needed(listed, quantisation)
        if not files:
            raise ConfigError(f"{model} has no {quantisation or 'usable'} weights on the hub.")
        if with_code:
            files += [file for file in listed if file.endswith(".py")]
        _say(f"Downloading {model}")
        folder = Path(hub.snapshot_download(model, allow_patterns=files))
    except (ConfigError, HFValidationError):
        raise
    except Exception as error:  # the hub client's network errors have no common base
        folder_in_cache = _left_by_another_program(model, quantisation)
        if folder_in_cache:
            return folder_in_cache
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DownloadFailed(
            f"Cannot download {model} ({cause}). Check its name, or give a local path."
        ) from error
    # Written last, so an interrupted download is resumed and a finished one needs no network.
    _manifest(model, quantisation, with_code).write_text("\n".join(str(folder / file) for file in files))
    return folder


def _left_by_another_program(model: str, quantisation: str | None) -> Path | None:
    try:
        folder = Path(hub.snapshot_download(model, local_files_only=True, allow_patterns=["config.json"]))
    except LocalEntryNotFoundError:
        return None
    if _needed([file.name for file in folder.iterdir()], quantisation) and _has_every_shard(folder):
        return folder
    return None


def _has_every_shard(folder: Path) -> bool:
    """Not so after a download that broke off."""
    shards = list(folder.glob("model-*-of-*.safetensors"))
    return not shards or shards[0].stem.rpartition("-")[2].lstrip("0") == str(len(shards))


def _needed(files: Sequence[str], quantisation: str | None) -> list[str]:
    """Those of a repository's files that load the model. Empty if it has no suitable weights."""
    files = sorted(file for file in files if "/" not in file)
    ggufs = [file for file in files if file.endswith(".gguf") and "mmproj" not in file]
    if ggufs and quantisation is not None:
        return _preferred_gguf(ggufs, quantisation)
    if not any(file.endswith(".safetensors") for file in files):
        return []
    return [file for file in files if file.endswith(_CHECKPOINT_FILES)]


def _preferred_gguf(ggufs: Sequence[str], quantisation: str) -> list[str]:
    """One file, or all the shards of one."""
    preferences = [*_QUANTISATIONS, ""]  # the empty name matches any file
    if quantisation:
        preferences = [quantisation.lower()]
    for wanted in preferences:
        found = [file for file in ggufs if wanted in file.lower()]
        if found:
            shard = _SHARD.search(found[0])
            shard_count = int(shard[1]) if shard else 1
            return found[:shard_count]
    return []


def _manifest(model: str, quantisation: str | None, with_code: bool) -> Path:
    """The file that lists the paths of a finished download."""
    kind = "safetensors" if quantisation is None else f"gguf-{quantisation}"
    if with_code:
        kind += "-with-code"
    return hub.cached_assets_path("innerpond", "downloads", model) / kind


def _converted(folder: Path) -> Path:
    from innerpond_serving.engines.convert import convert

    sources = [
        (str(file.resolve()), file.stat().st_mtime_ns) for file in sorted(folder.glob("*.safetensors"))
    ]
    name = hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
    target = hub.cached_assets_path("innerpond", "converted", "q8_0") / f"{name}.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _say("Converting the weights for llama.cpp. This happens once.")
            with Console(stderr=True).status("") as status:
                convert(folder, target, status.update)
    return target


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
