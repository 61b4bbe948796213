"""What is decided before vLLM starts, on made-up GPU nodes."""

from pathlib import Path

import pytest

from innerpond import ConfigError
from innerpond_serving.config import Config
from innerpond_serving.engines.commands import prepare
from innerpond_serving.engines.plan import plan_engines
from innerpond_serving.hosting import notices
from tests.engines.node import A10, A10_ON_535, GB10, H100, T4, T4_ON_470, V100, busy

HOSTED = {"provider": "ollama", "model": "m", "tier": "large"}


def plans(**engines):
    endpoints = {name: {"engine": "vllm", "tier": "small"} | entry for name, entry in engines.items()}
    return plan_engines(Config.model_validate({"endpoints": endpoints | {"hosted": HOSTED}}), Path.cwd())


def plan(**entry):
    return plans(q=entry)["q"]


def command(**entry):
    return " ".join(prepare(plan(**entry)).command)


@pytest.mark.parametrize(
    ("cards", "model"),
    [
        ([T4], "Qwen/Qwen2.5-7B-Instruct-AWQ"),
        ([A10], "Qwen/Qwen2.5-7B-Instruct"),
        ([H100, H100], "Qwen/Qwen2.5-7B-Instruct"),
        ([busy(A10, 6500)], "Qwen/Qwen2.5-1.5B-Instruct"),
        ([GB10], "Qwen/Qwen2.5-7B-Instruct"),
    ],
)
def test_auto_picks_the_best_default_that_fits(node, cards, model):
    node.has_cards(*cards)
    chosen = plan(engine="auto")
    assert (chosen.kind, chosen.model) == ("vllm", model)


@pytest.mark.parametrize(
    ("cards", "entry", "words"),
    [
        ([T4], {"model": "Qwen/Qwen2.5-7B-Instruct"}, r"16\.6 GiB.*T4 with 14\.6 of 15\.0.*7B-Instruct-AWQ`"),
        ([busy(A10, 3000)], {}, r"2\.9 of 22\.5 GiB free\. Free some"),
        ([A10_ON_535], {}, r"driver is 535\.183\.01.*CUDA 13.*580 or newer"),
        ([T4_ON_470], {}, r"driver is 470\.256\.02"),
        ([V100], {}, r"compute capability 7\.0"),
        ([], {}, "couldn't communicate with the NVIDIA driver"),
        ([H100, H100], {"tensor_parallel": 4}, "needs 4 of this machine's GPUs, and can have 2"),
        ([T4], {"extra_args": ["--dtype=bfloat16"]}, "T4 has no bfloat16"),
        ([A10], {"extra_args": ["--gpu_memory_utilization", "0.5"]}, r"can have 11\.2 GiB"),
    ],
)
def test_what_cannot_run_is_refused_before_any_download(node, cards, entry, words):
    node.has_cards(*cards)
    with pytest.raises(ConfigError, match=words):
        command(**entry)


def test_an_old_driver_will_do_for_an_older_build_or_with_compatibility_libraries(node, monkeypatch):
    node.has_cards(A10_ON_535)
    node.has_cuda("12.9")
    assert " serve " in command(model=node.model())
    node.has_cuda("13.0")
    monkeypatch.setenv("VLLM_ENABLE_CUDA_COMPATIBILITY", "1")
    assert " serve " in command(model=node.model())


def test_auto_says_why_it_uses_the_cpu(node, capsys):
    node.has_cards(A10_ON_535)
    chosen = plan(engine="auto", model="some/model")
    notices.loading(chosen)
    assert chosen.kind == "llamacpp"
    assert "The GPU is not used: the NVIDIA driver is 535" in capsys.readouterr().err


def test_a_t4_gets_float16_unless_the_model_overflows_in_it(node):
    node.has_cards(T4)
    assert "--dtype float16" in command(model=node.model())
    gemma = node.model(model_type="gemma3_text")
    with pytest.raises(ConfigError, match="needs bfloat16"):
        command(model=gemma)
    assert command(model=gemma, extra_args=["--dtype=float32"]).count("--dtype") == 1
    node.has_cards(A10)
    assert "--dtype" not in command(model=gemma)


def test_the_context_window_that_is_proposed_does_fit(node):
    node.has_cards(A10)
    model = node.model(gigabytes=20)
    with pytest.raises(ConfigError, match="`context_window: 10240`"):
        command(model=model)
    assert "--max-model-len 10240" in command(model=model, context_window=10240)
    assert "fp8" in command(model=model, extra_args=["--quantization", "fp8"])


def test_a_72b_model_needs_both_h100s(node):
    node.has_cards(H100, H100)
    shape = {
        "hidden_size": 8192,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "num_hidden_layers": 80,
    }
    model = node.model(gigabytes=145.4, **shape)
    with pytest.raises(ConfigError, match="tensor_parallel"):
        command(model=model)
    assert prepare(plan(model=model, tensor_parallel=2)).env["CUDA_VISIBLE_DEVICES"] == "0,1"


def test_engines_get_cards_of_their_own_and_the_freest_first(node, monkeypatch):
    node.has_cards(busy(H100, 40_000), H100)
    entry = {"model": node.model()}
    first, second, third = plans(a=entry, b=entry, c=entry).values()
    assert (first.devices, second.devices) == ("1", "0")
    assert "--gpu-memory-utilization" not in prepare(first).command
    assert "--gpu-memory-utilization 0.48" in " ".join(prepare(second).command)
    with pytest.raises(ConfigError, match="can have 0"):
        prepare(third)
    for visible, devices in (("0", "0"), ("GPU-0f3c", "0"), ("MIG-5d1e", "MIG-5d1e")):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert prepare(plan(**entry)).env["CUDA_VISIBLE_DEVICES"] == devices


def test_the_sampler_that_needs_nvcc_is_off_unless_asked_for(node, monkeypatch):
    node.has_cards(A10)
    assert prepare(plan(model=node.model())).env["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    monkeypatch.setenv("VLLM_USE_FLASHINFER_SAMPLER", "1")
    assert prepare(plan(model=node.model())).env["VLLM_USE_FLASHINFER_SAMPLER"] == "1"


@pytest.mark.parametrize(
    ("model_type", "template", "parsers"),
    [
        ("qwen2", "<tool_call>", "hermes"),
        ("qwen3", "{% if enable_thinking is false %}", "hermes --reasoning-parser qwen3"),
        ("qwen3", r"{{ role + '\n<think>\n' + earlier }} {{ '<|im_start|>assistant\n' }}", "hermes"),
        ("qwen3_moe", r"{{ '<|im_start|>assistant\n<think>\n' }}", "hermes --reasoning-parser deepseek_r1"),
        ("qwen3_moe", "<tool_call><function=", "qwen3_xml"),
        ("qwen2", r"{{'<｜Assistant｜><think>\n'}}", "hermes --reasoning-parser deepseek_r1"),
        ("smollm3", "enable_thinking", "hermes --reasoning-parser qwen3"),
        ("llama", "<|start_header_id|>ipython", "llama3_json"),
        ("llama", "<|im_start|>", "hermes"),
        ("mistral", [{"name": "tool_use", "template": "[TOOL_CALLS]"}], "mistral"),
        ("gpt_oss", "", "openai --reasoning-parser openai_gptoss"),
    ],
)
def test_each_family_gets_its_parsers(node, model_type, template, parsers):
    model = node.model(template=template, model_type=model_type)
    assert command(model=model, gpus=0).endswith(f"--enable-auto-tool-choice --tool-call-parser {parsers}")


def test_the_users_parsers_win(node):
    model = node.model(template="enable_thinking", model_type="qwen3")
    mine = ["--tool_call_parser=pythonic", "--reasoning-parser", "olmo3"]
    line = command(model=model, gpus=0, extra_args=mine)
    assert line.endswith(f"priority --enable-auto-tool-choice {' '.join(mine)}")
    assert "--tool-call-parser" not in command(
        model=model, gpus=0, extra_args=["--no-enable-auto-tool-choice"]
    )
