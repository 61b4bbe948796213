"""Decides how each local engine is started, and fetches its weights."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from innerpond.documents import ConfigError
from innerpond_serving.config import Config, EndpointConfig, home

Kind = Literal["vllm", "llamacpp"]


@dataclass(frozen=True)
class EnginePlan:
    name: str
    kind: Kind
    model: str
    command: tuple[str, ...]
    socket: str  # in a folder that only our user can enter, so the engine needs no key
    log: Path
    context_window: int
    max_concurrency: int
    gpus: int = 0
    env: Mapping[str, str] = field(default_factory=dict)


def engine_kind(entry: EndpointConfig) -> Kind:
    if entry.engine == "auto":
        return "vllm" if _vllm_program() and gpu_count() else "llamacpp"
    return "vllm" if entry.engine == "vllm" else "llamacpp"


def plan_engines(config: Config, sockets: Path) -> dict[str, EnginePlan]:
    """Blocks while it downloads and converts weights."""
    entries = {name: entry for name, entry in config.endpoints.items() if entry.engine}
    check_engines(entries)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    planners = {"vllm": _vllm, "llamacpp": _llamacpp}
    return {
        name: planners[engine_kind(entry)](name, entry, str(sockets / f"{number}.sock"))
        for number, (name, entry) in enumerate(entries.items())
    }


def check_engines(entries: Mapping[str, EndpointConfig]) -> None:
    gpus = 0
    for name, entry in entries.items():
        if engine_kind(entry) == "llamacpp":
            if not find_spec("xllamacpp"):
                raise ConfigError(f"Endpoint `{name}` needs llama.cpp. Install it: pip install xllamacpp")
        elif not _vllm_program():
            raise ConfigError(
                f"Endpoint `{name}` needs vLLM, which is not installed. In InnerPond's folder, run "
                "`.venv/bin/pip install '.[gpu]'`; or use `engine: llamacpp`."
            )
        elif (gpus := gpus + _gpus(entry)) > gpu_count():
            # Ray would wait for the missing GPU for ever.
            raise ConfigError(
                f"Endpoint `{name}` brings the GPUs needed to {gpus}, and this machine has {gpu_count()}. "
                "Lower `gpus`, or use `engine: llamacpp`."
            )


@cache
def gpu_count() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    count = sum(line.startswith("GPU ") for line in listing.splitlines())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return count if visible is None else min(count, sum(d not in ("", "-1") for d in visible.split(",")))


def _gpus(entry: EndpointConfig) -> int:
    return entry.tensor_parallel if entry.gpus is None else entry.gpus


def _vllm_program() -> str | None:
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    return shutil.which("vllm", path=os.pathsep.join(folders))


def _vllm(name: str, entry: EndpointConfig, socket: str) -> EnginePlan:
    from innerpond_serving.engines import weights

    model = entry.model or weights.GPU_MODEL
    context, sequences = entry.context_window or 16_384, entry.max_concurrency or 64
    command = (
        *(_vllm_program() or "vllm", "serve", str(weights.checkpoint(model))),
        *("--served-model-name", model, "--uds", socket),
        *("--max-model-len", str(context), "--max-num-seqs", str(sequences)),
        *("--tensor-parallel-size", str(entry.tensor_parallel)),
        *("--enable-prefix-caching", "--enable-prompt-tokens-details", "--disable-uvicorn-access-log"),
        *entry.extra_args,
    )
    env = {
        "HOME": str(Path.home()),  # Ray's processes have a temporary one; compiled kernels should last
        "HF_HUB_OFFLINE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    return EnginePlan(name, "vllm", model, command, socket, _log(name), context, sequences, _gpus(entry), env)


def _llamacpp(name: str, entry: EndpointConfig, socket: str) -> EnginePlan:
    from innerpond_serving.engines import weights

    model, file = (entry.model, weights.gguf_file(entry.model)) if entry.model else weights.default_gguf()
    context, slots = entry.context_window or 4096, entry.max_concurrency or 2
    program = (sys.executable, "-P", "-m", "innerpond_serving.engines.llamacpp_server")
    command = (*program, str(file), socket, str(context), str(slots))
    return EnginePlan(name, "llamacpp", model, command, socket, _log(name), context, slots)


def _log(name: str) -> Path:
    return home() / "logs" / f"engine-{name}.log"
