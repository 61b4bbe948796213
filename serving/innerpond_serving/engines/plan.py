"""Decides how each local engine is started."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from innerpond.validation import ConfigError
from innerpond_serving.config import Config, EndpointConfig, home

EngineKind = Literal["vllm", "llamacpp"]
REAL_HOME = "INNERPOND_REAL_HOME"  # set where Ray has been given a temporary one

_DEFAULT_CONTEXT_WINDOW = {"vllm": 16_384, "llamacpp": 4096}
_DEFAULT_CONCURRENCY = {"vllm": 64, "llamacpp": 2}


@dataclass(frozen=True)
class EnginePlan:
    """All that is needed to start one local engine."""

    name: str
    kind: EngineKind
    model: str
    entry: EndpointConfig
    socket: str = ""  # in a folder that only our user can enter, so the engine needs no key
    command: tuple[str, ...] = ()  # known once its weights are fetched
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def context_window(self) -> int:
        return self.entry.context_window or _DEFAULT_CONTEXT_WINDOW[self.kind]

    @property
    def max_concurrency(self) -> int:
        return self.entry.max_concurrency or _DEFAULT_CONCURRENCY[self.kind]

    @property
    def gpus(self) -> int:
        return _gpus(self.entry) if self.kind == "vllm" else 0

    @property
    def log(self) -> Path:
        return home() / "logs" / f"engine-{self.name}.log"


def engine_kind(entry: EndpointConfig) -> EngineKind:
    if entry.engine == "vllm":
        return "vllm"
    if entry.engine == "auto" and _vllm_program() and gpu_count():
        return "vllm"
    return "llamacpp"


def plan_engines(config: Config, sockets: Path) -> dict[str, EnginePlan]:
    """Plans for this machine. Blocks only to download a default model, which shows whether it can be had."""
    entries = {name: entry for name, entry in config.endpoints.items() if entry.engine}
    check_engines(entries)
    return {
        name: replace(plan_engine(name, entry), socket=str(sockets / f"{number}.sock"))
        for number, (name, entry) in enumerate(entries.items())
    }


def plan_engine(name: str, entry: EndpointConfig) -> EnginePlan:
    from innerpond_serving.engines import weights

    kind = engine_kind(entry)
    if entry.model:
        model = entry.model
    elif kind == "vllm":
        model = weights.GPU_MODEL
    else:
        model, _ = weights.default_gguf()
    return EnginePlan(name=name, kind=kind, model=model, entry=entry)


def fetched(plan: EnginePlan) -> EnginePlan:
    """The plan with its command. Blocks while it downloads and converts the weights."""
    if plan.kind == "vllm":
        return _with_vllm_command(plan)
    return _with_llamacpp_command(plan)


def check_engines(entries: Mapping[str, EndpointConfig]) -> None:
    gpus = 0
    for name, entry in entries.items():
        if engine_kind(entry) == "llamacpp":
            if not find_spec("xllamacpp"):
                raise ConfigError(f"Endpoint `{name}` needs llama.cpp. Install it: pip install xllamacpp")
            continue
        if not _vllm_program():
            raise ConfigError(
                f"Endpoint `{name}` needs vLLM, which is not installed. In InnerPond's folder, run "
                "`.venv/bin/pip install '.[gpu]'`; or use `engine: llamacpp`."
            )
        gpus += _gpus(entry)
        if gpus > gpu_count():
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
    if visible is None:
        return count
    devices = [device for device in visible.split(",") if device not in ("", "-1")]
    return min(count, len(devices))


def _gpus(entry: EndpointConfig) -> int:
    if entry.gpus is None:
        return entry.tensor_parallel
    return entry.gpus


def _vllm_program() -> str | None:
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    return shutil.which("vllm", path=os.pathsep.join(folders))


def _with_vllm_command(plan: EnginePlan) -> EnginePlan:
    from innerpond_serving.engines import weights

    command = (
        *(_vllm_program() or "vllm", "serve", str(weights.checkpoint(plan.model))),
        *("--served-model-name", plan.model, "--uds", plan.socket),
        *("--max-model-len", str(plan.context_window), "--max-num-seqs", str(plan.max_concurrency)),
        *("--tensor-parallel-size", str(plan.entry.tensor_parallel)),
        *("--enable-prefix-caching", "--enable-prompt-tokens-details", "--disable-uvicorn-access-log"),
        *("--scheduling-policy", "priority"),
        *plan.entry.extra_args,
    )
    env = {
        "HOME": os.environ.get(REAL_HOME) or str(Path.home()),  # compiled kernels should last
        "HF_HUB_OFFLINE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    return replace(plan, command=command, env=env)


def _with_llamacpp_command(plan: EnginePlan) -> EnginePlan:
    from innerpond_serving.engines import weights

    program = (sys.executable, "-P", "-m", "innerpond_serving.engines.llamacpp_server")
    sizes = (str(plan.context_window), str(plan.max_concurrency), str(plan.entry.threads or 0))
    model_file = str(weights.gguf_file(plan.model))
    return replace(plan, command=(*program, model_file, plan.socket, *sizes))
