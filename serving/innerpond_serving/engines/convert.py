"""Turns a SmolLM2 or SmolLM3 safetensors folder into a Q8_0 GGUF file, without torch."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from innerpond.validation import ConfigError

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK_SIZE = 32
# By the model's type and its pre-tokenizer's steps: llama.cpp's names for its architecture and for those.
_FAMILIES: dict[tuple[str, ...], tuple[str, str]] = {
    ("llama", "Digits", "ByteLevel"): ("llama", "smollm"),
    ("smollm3", "Split", "ByteLevel"): ("smollm3", "llama-bpe"),
}


def convert(folder: Path, target: Path, progress: Callable[[str], None]) -> None:
    config = _read(folder, "config.json")
    tokenizer = _read(folder, "tokenizer.json")
    architecture, pre_tokenizer = _family(folder, config, tokenizer)
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, architecture)
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, tokenizer, config["vocab_size"])
    writer.add_tokenizer_pre(pre_tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(folder):
        progress(name)
        if name.endswith("q_proj.weight"):
            weights = _interleave(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = _interleave(weights, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ConfigError(f"{folder} has a tensor that cannot be converted, {name}. Use a GGUF file.")
        if weights.ndim == 2 and weights.shape[1] % _Q8_BLOCK_SIZE == 0:
            writer.add_tensor(gguf_name, gguf.quantize(weights, _Q8), raw_dtype=_Q8)
        else:
            writer.add_tensor(gguf_name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


def _read(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_bytes())
    except (OSError, ValueError) as error:
        raise ConfigError(f"{folder} is not a model folder: cannot read {name} ({error}).") from error


def _family(folder: Path, config: dict[str, Any], tokenizer: dict[str, Any]) -> tuple[str, str]:
    # A wrong pre-tokenizer or RoPE scaling loads without complaint and then writes nonsense.
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = [step.get("type") for step in pre_tokenizer.get("pretokenizers", [])]
    key = (config.get("model_type", ""), *steps)
    if key not in _FAMILIES or config.get("rope_scaling"):
        raise ConfigError(
            f"Only SmolLM2 and SmolLM3 safetensors can be converted for the llamacpp engine, and {folder} is "
            "something else. Set `model` to a GGUF file or a GGUF repository."
        )
    return _FAMILIES[key]


def _tensors(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for path in sorted(folder.glob("*.safetensors")):
        data = np.memmap(path, dtype=np.uint8, mode="r")
        # The file holds the header's length in 8 bytes, the header in JSON, and then the tensors.
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        header = json.loads(data[8:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, last = entry["data_offsets"]
            stored = np.asarray(data[start + first : start + last]).view(_STORED_AS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # numpy has no bfloat16, which is the top half of a float32
                stored = (stored.astype(np.uint32) << 16).view(np.float32)
            yield name, stored.astype(np.float32, copy=False).reshape(entry["shape"])


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """RoPE pairs are half a head apart in the checkpoint, and side by side in llama.cpp."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(weights.shape)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10000))
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, tokenizer: dict[str, Any], size: int) -> None:
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for token, index in tokenizer["model"]["vocab"].items():
        tokens[index] = token
        kinds[index] = gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        index = added["id"]
        tokens[index] = added["content"]
        if added["special"] or re.fullmatch(r"<\|.*\|>", added["content"]):
            kinds[index] = gguf.TokenType.CONTROL
        else:
            kinds[index] = gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
