import json

import pytest

from innerpond import ConfigError
from innerpond_serving.engines import weights
from tests.fetch_models import TINY


def test_a_hub_name_a_folder_and_a_file_give_the_same_weights():
    file = weights.gguf_file(TINY)
    assert weights.gguf_file(str(weights.checkpoint(TINY))) == weights.gguf_file(str(file)) == file


def test_the_fallback_is_announced(monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(weights, "CPU_MODEL", "nobody/not-served")
    monkeypatch.setattr(weights, "CPU_FALLBACK", TINY)
    assert weights.default_gguf()[0] == TINY
    assert "did not serve nobody/not-served" in capsys.readouterr().err


def test_the_preferred_quantisation_is_picked(tmp_path):
    for name in (
        "m-fp16.gguf",
        "m-q4_k_m-00001-of-00002.gguf",
        "m-q4_k_m-00002-of-00002.gguf",
        "m-q8_0.gguf",
    ):
        (tmp_path / name).touch()
    assert weights.gguf_file(str(tmp_path)).name == "m-q4_k_m-00001-of-00002.gguf"


def test_an_architecture_that_would_convert_wrongly_is_refused(tmp_path):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "qwen2"}))
    with pytest.raises(ConfigError, match="GGUF"):
        weights.gguf_file(str(tmp_path))
