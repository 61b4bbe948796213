"""A made-up GPU node: programs named `nvidia-smi` and `vllm`, and model folders with sparse weights."""

import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).parent
_NAMES = ("name", "memory.total", "memory.free", "compute_cap")


def card(*values, driver="580.95.05"):
    return dict(zip(_NAMES, values, strict=True)) | {"driver_version": driver}


def busy(idle, free_mib):
    return idle | {"memory.free": str(free_mib)}


T4 = card("Tesla T4", "15360", "14913", "7.5")
A10 = card("NVIDIA A10", "23028", "22589", "8.6")
H100 = card("NVIDIA H100 80GB HBM3", "81559", "81080", "9.0")
V100 = card("Tesla V100-SXM2-16GB", "16384", "16145", "7.0")
GB10 = card("NVIDIA GB10", "[N/A]", "[N/A]", "12.1")
A10_ON_535 = A10 | {"driver_version": "535.183.01"}
T4_ON_470 = {
    "name": "Tesla T4",
    "memory.total": "15109",
    "memory.free": "15109",
    "driver_version": "470.256.02",
}

QWEN_7B = {
    "model_type": "qwen2",
    "hidden_size": 3584,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "num_hidden_layers": 28,
    "sliding_window": 131072,
    "use_sliding_window": False,
    "torch_dtype": "bfloat16",
}


class Node:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        for name, script in (("nvidia-smi", "fake_nvidia_smi.py"), ("vllm", "fake_vllm.py")):
            program = folder / "bin" / name
            program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{HERE / script}" "{folder}" "$@"\n')
            program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
        for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "VLLM_USE_FLASHINFER_SAMPLER"):
            monkeypatch.delenv(name, raising=False)
        self.has_cards()
        self.has_cuda("13.0")

    def has_cards(self, *cards):
        (self.folder / "cards.new").write_text(json.dumps(cards))
        (self.folder / "cards.new").replace(self.folder / "cards.json")

    def has_cuda(self, version):
        torch = self.folder / "lib/python3.12/site-packages/torch"
        torch.mkdir(parents=True, exist_ok=True)
        (torch / "version.py").write_text(f"debug = False\ncuda: Optional[str] = '{version}'\n")

    def crashes(self, log):
        """The next engines print this and exit. None mends them."""
        if log is None:
            (self.folder / "crash.log").unlink()
        else:
            (self.folder / "crash.log").write_text(log)

    def model(self, gigabytes=1, template="", **config):
        folder = self.folder / "model"
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(QWEN_7B | config))
        (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        with (folder / "model.safetensors").open("wb") as weights:
            weights.truncate(int(gigabytes * 1e9))
        return str(folder)

    def starts(self):
        return [json.loads(file.read_text()) for file in self.folder.glob("start-*.json")]
