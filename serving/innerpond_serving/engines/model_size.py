"""How much memory a model needs, found without downloading its weights."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from innerpond_serving.engines import weights
from innerpond_serving.engines.fit import ModelSize

_BYTES_OF_DTYPE = {"F32": 4, "BF16": 2, "F16": 2}


def size_of(model: str) -> ModelSize:
    folder = weights.on_disk(model)
    if folder:
        files = {file.name: file.stat().st_size for file in folder.glob("*.safetensors") if file.exists()}
        return _size(_weight_bytes(files), read_json(folder / "config.json"))
    with suppress(Exception):  # the download will say what is wrong
        return _size_on_hub(model)
    return ModelSize()


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged, which the engine will report."""
    with suppress(OSError, ValueError):
        content = json.loads(path.read_bytes())
        if isinstance(content, dict):
            return content
    return {}


def _size_on_hub(model: str) -> ModelSize:
    info = hub.model_info(model, files_metadata=True, timeout=10)
    weight_bytes = _weight_bytes({file.rfilename: file.size or 0 for file in info.siblings or ()})
    if not weight_bytes and info.safetensors:  # some mirrors give no sizes
        counts = info.safetensors.parameters
        weight_bytes = sum(count * _BYTES_OF_DTYPE.get(dtype, 0) for dtype, count in counts.items())
    return _size(weight_bytes, read_json(Path(hub.hf_hub_download(model, "config.json"))))


def _weight_bytes(files: Mapping[str, int]) -> int:
    sizes = {name: size for name, size in files.items() if name.endswith(".safetensors") and "/" not in name}
    # Mistral's repositories hold the same weights twice.
    consolidated = sum(size for name, size in sizes.items() if name.startswith("consolidated"))
    return consolidated or sum(sizes.values())


def _size(weight_bytes: int, config: dict[str, Any]) -> ModelSize:
    if (config.get("dtype") or config.get("torch_dtype")) == "float32":
        weight_bytes //= 2  # vLLM loads them in 16 bits
    token_bytes = 0
    with suppress(KeyError, TypeError, ZeroDivisionError):
        token_bytes = _token_bytes(config.get("text_config") or config)
    return ModelSize(weight_bytes, token_bytes, str(config.get("model_type", "")))


def _token_bytes(config: dict[str, Any]) -> int:
    """Counts only plain attention: other kinds need less, and a model that fits must not be refused."""
    has_window = config.get("sliding_window") and config.get("use_sliding_window", True)
    is_hybrid = config.get("full_attention_interval") or config.get("hybrid_override_pattern")
    if config.get("kv_lora_rank"):
        return 0
    if config.get("layer_types"):
        layers = config["layer_types"].count("full_attention")
    elif has_window or is_hybrid:
        return 0
    else:
        layers = config["num_hidden_layers"]
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    numbers = 2 * layers * config.get("num_key_value_heads", heads) * head_size  # a key and a value
    return int(numbers * 2)
