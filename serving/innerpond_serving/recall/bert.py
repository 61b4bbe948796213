"""Sentence embeddings from a BERT checkpoint, in numpy, since the default install has no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from innerpond.memory.ranking import Vector
from innerpond.validation import ConfigError

_MAX_TOKENS = 256
_MAX_CHARS = _MAX_TOKENS * 10  # saves tokenizing text that would be cut anyway
_LAYER_NORM_EPSILON = 1e-12


class Bert:
    """Runs a BERT encoder on the CPU, to turn each text into one vector."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") != "bert":
            raise ConfigError(f"{folder} is not a BERT model. Serve it elsewhere, and give its `base_url`.")
        self._layers = config["num_hidden_layers"]
        self._heads = config["num_attention_heads"]
        self._weights = load_file(folder / "model.safetensors")
        self._tokenizer = _load_tokenizer(folder / "tokenizer.json")

    def embed(self, texts: list[str]) -> list[Vector]:
        """The mean over each text's tokens. Texts are laid end to end, so none is padded."""
        tokens = [self._tokenizer.encode(text[:_MAX_CHARS]).ids[:_MAX_TOKENS] for text in texts]
        boundaries = np.cumsum([len(ids) for ids in tokens])[:-1]
        hidden = self._embeddings(tokens)
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            hidden = self._self_attention(hidden, f"{layer}.attention", boundaries)
            hidden = self._feed_forward(hidden, layer)
        return [states.mean(axis=0) for states in np.split(hidden, boundaries)]

    def _embeddings(self, tokens: list[list[int]]) -> Vector:
        positions = np.concatenate([np.arange(len(ids)) for ids in tokens])
        hidden = self._weights["embeddings.word_embeddings.weight"][np.concatenate(tokens)]
        hidden += self._weights["embeddings.position_embeddings.weight"][positions]
        hidden += self._weights["embeddings.token_type_embeddings.weight"][0]
        return self._layer_norm(hidden, "embeddings")

    def _self_attention(self, hidden: Vector, name: str, boundaries: NDArray[np.intp]) -> Vector:
        # Split by text, so that no token attends to another text's.
        queries = np.split(self._dense(hidden, f"{name}.self.query"), boundaries)
        keys = np.split(self._dense(hidden, f"{name}.self.key"), boundaries)
        values = np.split(self._dense(hidden, f"{name}.self.value"), boundaries)
        attended = []
        for query, key, value in zip(queries, keys, values, strict=True):
            attended.append(self._attend(query, key, value))
        output = self._dense(np.concatenate(attended), f"{name}.output.dense")
        return self._layer_norm(hidden + output, f"{name}.output")

    def _attend(self, query: Vector, key: Vector, value: Vector) -> Vector:
        """Multi-head scaled dot-product attention over one text."""
        length = len(query)
        query = self._split_heads(query)
        key = self._split_heads(key)
        value = self._split_heads(value)
        head_size = query.shape[2]
        scores = (query @ key.swapaxes(1, 2)) * head_size**-0.5
        attended: Vector = _softmax(scores) @ value
        return attended.swapaxes(0, 1).reshape(length, -1)

    def _split_heads(self, x: Vector) -> Vector:
        """From (tokens, width) to (heads, tokens, head size)."""
        return x.reshape(len(x), self._heads, -1).swapaxes(0, 1)

    def _feed_forward(self, hidden: Vector, layer: str) -> Vector:
        intermediate = _gelu(self._dense(hidden, f"{layer}.intermediate.dense"))
        output = self._dense(intermediate, f"{layer}.output.dense")
        return self._layer_norm(hidden + output, f"{layer}.output")

    def _dense(self, x: Vector, name: str) -> Vector:
        result: Vector = x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _layer_norm(self, x: Vector, name: str) -> Vector:
        deviation = np.sqrt(x.var(axis=1, keepdims=True) + _LAYER_NORM_EPSILON)
        x = (x - x.mean(axis=1, keepdims=True)) / deviation
        result: Vector = (
            x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        )
        return result


def _load_tokenizer(file: Path) -> Any:
    settings = json.loads(file.read_bytes())
    settings["padding"] = None
    settings["truncation"] = None
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    # vLLM may hold tokenizers below 1.0, which has no `compile`.
    if hasattr(tokenizer, "compile"):
        return tokenizer.compile()
    return tokenizer


def _softmax(x: Vector) -> Vector:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    result: Vector = exponentials / exponentials.sum(axis=-1, keepdims=True)
    return result


def _gelu(x: Vector) -> Vector:
    """The tanh approximation, since numpy has no erf."""
    result: Vector = x * (0.5 + 0.5 * np.tanh(0.7978846 * x * (1 + 0.044715 * x * x)))
    return result
