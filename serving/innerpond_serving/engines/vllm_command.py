"""Checks that vLLM can run here, then fetches the weights and writes its command."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.config import REAL_HOME
from innerpond_serving.engines import fit, vllm_install, weights
from innerpond_serving.engines.families import family_of
from innerpond_serving.engines.gpus import VISIBLE_DEVICES, Card, NoDriver, visible_cards
from innerpond_serving.engines.model_size import size_of
from innerpond_serving.engines.plan import EnginePlan

_SHARE = "--gpu-memory-utilization"
# With any of these, the files' sizes no longer tell how much memory is needed.
_CHANGE_THE_SIZE = (
    *("--quantization", "-q", "--cpu-offload-gb", "--offload-group-size", "--kv-cache-dtype"),
    *("--max-model-len", "--hf-overrides", "--config"),
)


def with_vllm_command(plan: EnginePlan) -> EnginePlan:
    program = vllm_install.program()
    if not program:
        raise _refusal(
            plan,
            "vLLM is not installed. In InnerPond's folder, run `make setup-gpu`; or use `engine: llamacpp`",
        )
    for_the_cards = _checked_arguments(plan) if plan.gpus else []
    runs_remote_code = _has_flag(plan, "--trust-remote-code")
    folder = weights.checkpoint(plan.model, with_code=runs_remote_code)
    command = (
        *(program, "serve", str(folder), "--served-model-name", plan.model, "--uds", plan.socket),
        *("--max-model-len", str(plan.context_window), "--max-num-seqs", str(plan.max_concurrency)),
        *("--tensor-parallel-size", str(plan.entry.tensor_parallel)),
        *("--enable-prefix-caching", "--enable-prompt-tokens-details", "--disable-uvicorn-access-log"),
        *("--scheduling-policy", "priority"),
        *for_the_cards,
        *_parser_arguments(plan, folder),
        *plan.entry.extra_args,
    )
    return replace(plan, command=command, env=_environment(plan, runs_remote_code))


def _checked_arguments(plan: EnginePlan) -> list[str]:
    """Raises unless the model can run on the plan's cards. Returns what vLLM must be told about them."""
    cards = _cards(plan)
    size = fit.GPU_MODELS.get(plan.model) or size_of(plan.model)
    share = _share(plan, cards)
    if not any(_has_flag(plan, flag) for flag in _CHANGE_THE_SIZE):
        problem = fit.why_too_big(size, plan.context_window, cards, share)
        if problem:
            raise _refusal(plan, problem)
    arguments = _dtype_arguments(plan, cards, size)
    if share < fit.USUAL_SHARE and not _has_flag(plan, _SHARE):
        arguments += [_SHARE, str(share)]
    return arguments


def _cards(plan: EnginePlan) -> list[Card]:
    try:
        cards = visible_cards(plan.devices)[: plan.gpus]
    except NoDriver as error:
        raise _refusal(plan, f"{error}. Install NVIDIA's driver, or use `engine: llamacpp`") from None
    if len(cards) < plan.gpus:
        raise _refusal(
            plan,
            f"it needs {plan.gpus} of this machine's GPUs, and can have {len(cards)}. "
            "Lower `tensor_parallel` or `gpus`, or use `engine: llamacpp`",
        )
    problem = vllm_install.why_unusable(cards)
    if problem:
        raise _refusal(plan, f"{problem}, or use `engine: llamacpp`")
    return cards


def _share(plan: EnginePlan, cards: Sequence[Card]) -> float:
    try:
        return float(_flag_value(plan, _SHARE) or "")
    except ValueError:
        return fit.usual_share(cards)


def _dtype_arguments(plan: EnginePlan, cards: Sequence[Card], size: fit.ModelSize) -> list[str]:
    old = next((card for card in cards if card.lacks_bfloat16), None)
    dtype = _flag_value(plan, "--dtype")
    if old and dtype == "bfloat16":
        raise _refusal(plan, f"the {old.name} has no bfloat16. Take `--dtype` out of `extra_args`")
    if old is None or dtype is not None:
        return []
    if size.model_type in fit.OVERFLOW_IN_FLOAT16:
        raise _refusal(
            plan,
            f"the model needs bfloat16, which the {old.name} lacks. Choose another model, or put "
            "`--dtype=float32` in `extra_args`, which doubles the memory needed",
        )
    return ["--dtype", "float16"]


def _parser_arguments(plan: EnginePlan, folder: Path) -> list[str]:
    if _has_flag(plan, "--config"):
        return []  # vLLM would let ours win over that file's
    family = family_of(folder)
    arguments = []
    if not _has_flag(plan, "--no-enable-auto-tool-choice"):
        if not _has_flag(plan, "--enable-auto-tool-choice"):
            arguments.append("--enable-auto-tool-choice")
        if not _has_flag(plan, "--tool-call-parser"):
            arguments += ["--tool-call-parser", family.tool_parser]
    if family.reasoning_parser and not _has_flag(plan, "--reasoning-parser"):
        arguments += ["--reasoning-parser", family.reasoning_parser]
    return arguments


def _environment(plan: EnginePlan, runs_remote_code: bool) -> dict[str, str]:
    env = {
        "HOME": os.environ.get(REAL_HOME) or str(Path.home()),  # compiled kernels should last
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        # That sampler is compiled at warm-up, with a CUDA toolkit that few nodes have.
        "VLLM_USE_FLASHINFER_SAMPLER": os.environ.get("VLLM_USE_FLASHINFER_SAMPLER", "0"),
    }
    if not runs_remote_code:  # a model's code may live in another repository
        env["HF_HUB_OFFLINE"] = "1"
    if plan.devices is not None:
        env[VISIBLE_DEVICES] = plan.devices
        env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # as nvidia-smi numbers them
    return env


def _has_flag(plan: EnginePlan, flag: str) -> bool:
    return _flag_value(plan, flag) is not None


def _flag_value(plan: EnginePlan, flag: str) -> str | None:
    """What follows the flag in `extra_args`, in any of vLLM's spellings. None if it is not there."""
    arguments = [*plan.entry.extra_args, ""]
    value = None
    for argument, following in pairwise(arguments):
        name, has_value, attached = argument.partition("=")
        if name.replace("_", "-") == flag:
            value = attached if has_value else following
    return value


def _refusal(plan: EnginePlan, reason: str) -> ConfigError:
    return ConfigError(f"Engine `{plan.name}` ({plan.model}) cannot start: {reason}.")
