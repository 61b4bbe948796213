"""Sentence embeddings from a BERT checkpoint, in numpy, since the default install has no torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from innerpond.memory.ranking import Vector
from innerpond.validation import ConfigError

_MOST_TOKENS = 256


class Bert:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") != "bert":
            raise ConfigError(f"{folder} is not a BERT model. Serve it elsewhere, and give its `base_url`.")
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._weights = load_file(folder / "model.safetensors")
        settings = json.loads((folder / "tokenizer.json").read_bytes()) | {
            "padding": None,
            "truncation": None,
        }
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        # vLLM may hold tokenizers below 1.0, which has no `compile`.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    def embed(self, texts: list[str]) -> list[Vector]:
        """The mean over each text's tokens. Texts are laid end to end, so none is padded."""
        tokens = [self._tokenizer.encode(text[: _MOST_TOKENS * 10]).ids[:_MOST_TOKENS] for text in texts]
        ends, weights = np.cumsum([len(ids) for ids in tokens])[:-1], self._weights
        x = weights["embeddings.word_embeddings.weight"][np.concatenate(tokens)]
        x += weights["embeddings.position_embeddings.weight"][
            np.concatenate([np.arange(len(ids)) for ids in tokens])
        ]
        x = self._norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            parts = (
                np.split(self._dense(x, f"{layer}.attention.self.{p}"), ends)
                for p in ("query", "key", "value")
            )
            heard = np.concatenate([self._attend(*text) for text in zip(*parts, strict=True)])
            x = self._norm(
                x + self._dense(heard, f"{layer}.attention.output.dense"), f"{layer}.attention.output"
            )
            wide = self._dense(x, f"{layer}.intermediate.dense")
            wide *= 0.5 + 0.5 * np.tanh(0.7978846 * wide * (1 + 0.044715 * wide * wide))  # GELU
            x = self._norm(x + self._dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        return [text.mean(axis=0) for text in np.split(x, ends)]

    def _attend(self, query: Vector, key: Vector, value: Vector) -> Vector:
        query, key, value = (
            part.reshape(len(part), self._heads, -1).swapaxes(0, 1) for part in (query, key, value)
        )
        scores = query @ key.swapaxes(1, 2) * query.shape[2] ** -0.5
        scores = np.exp(scores - scores.max(axis=2, keepdims=True))
        heard: Vector = scores / scores.sum(axis=2, keepdims=True) @ value
        return heard.swapaxes(0, 1).reshape(query.shape[1], -1)

    def _dense(self, x: Vector, name: str) -> Vector:
        result: Vector = x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _norm(self, x: Vector, name: str) -> Vector:
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-12)
        result: Vector = (
            x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        )
        return result
