import pytest

from innerpond_serving.engines.root_cause import root_cause

CORE = "(EngineCore pid=212) ERROR 12-02 10:15:07 [core.py:1108] "
API = "\x1b[0;36m(APIServer pid=57)\x1b[0;0m "


def crash(error):
    """The shape of vLLM's log when its engine's process fails."""
    lines = [
        f"{API}WARNING 12-02 10:14:40 [import_utils.py:41] ImportError: an optional kernel is missing",
        f"{CORE}Traceback (most recent call last):",
        f'{CORE}  File "vllm/v1/worker/gpu_worker.py", line 301, in load_model',
        f"{CORE}    raise RuntimeError(message)",
        f"{CORE}{error}",
        *[f'{API}  File "vllm/v1/engine/utils.py", line 980, in wait_for_engine_startup'] * 40,
        f"{API}RuntimeError: Engine core initialization failed. See root cause above.",
        "AttributeError: 'NoneType' object has no attribute 'shutdown'",
    ]
    return "\n".join(lines)


OUT_OF_MEMORY = crash("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 130.00 MiB.")


@pytest.mark.parametrize(
    ("log", "cause", "remedy"),
    [
        (OUT_OF_MEMORY, "torch.OutOfMemoryError: CUDA out of memory", "smaller model."),
        (
            crash("RuntimeError: Could not find nvcc"),
            "RuntimeError: Could not find nvcc",
            "download-kernels`.",
        ),
        (crash("KeyError: 'lm_head.weight'"), "KeyError", "'lm_head.weight'."),
        (
            f"{API}pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig\n"
            f"{API}  Value error, The repository holds custom code.\n"
            f"{API}Please pass `trust_remote_code=True`. [type=value_error, input_value=ArgsKwargs(())]\n",
            "The repository holds custom code",
            "`--trust-remote-code` in `extra_args`.",
        ),
        ("usage: vllm [-h]\nvllm: error: unrecognized arguments: --fast", "vllm: error", "`extra_args`."),
    ],
    ids=["memory", "nvcc", "unknown", "remote code", "flag"],
)
def test_the_cause_is_found_above_those_who_report_it(log, cause, remedy):
    found = root_cause(log)
    assert found.startswith(cause)
    assert found.endswith(remedy)


def test_no_cause_is_made_up():
    assert root_cause(crash("The worker has gone").rpartition("\n")[0]) is None
