import pytest
from aiohttp import web

from innerpond_serving.cli.model_sizes import billions_in, tier_for
from innerpond_serving.config import load_config
from tests.harness import innerpond
from tests.routing.vendor import Vendor

TIERS = {
    "small": "SmolLM2-135M Qwen2.5-7B-Instruct-1M gemma3n:e4b Qwen1.5-MoE-A2.7B Llama-3.1-8B-bnb-4bit"
    " TinyLlama-1.1B-intermediate-step-1431k-3T qwen2.5:0.5b phi4:latest my-model-4bit",
    "medium": "Mixtral-8x7B-Instruct-v0.1 Qwen3-30B-A3B gpt-oss:20b gemma3:27b-it-q4_K_M qwen2.5:14b",
    "large": "Qwen/Qwen2.5-72B-Instruct-AWQ llama3.3:70b mixtral:8x22b Qwen3-235B-A22B gpt-oss-120b"
    " Llama-4-Scout-17B-16E kimi-k2:1t Llama-3_3-70B",
}


@pytest.mark.parametrize("tier", TIERS)
def test_a_name_gives_a_tier(tier):
    assert [name for name in TIERS[tier].split() if tier_for(billions_in(name)) != tier] == []


async def lists(stack, *models, tags=None):
    pages = {"/v1/models": {"data": [{"id": model} if isinstance(model, str) else model for model in models]}}
    if tags:
        pages["/api/tags"] = {"models": tags}

    def reply(_):
        page = pages.get(server.requests[-1].path)
        return web.json_response(page, status=200 if page else 404)

    server = await Vendor(reply).start(stack.exits)
    return server.url


def written():
    return {
        name: (entry.model, entry.tier, entry.base_url) for name, entry in load_config().endpoints.items()
    }


async def test_each_server_gets_an_endpoint_in_its_tier(stack):
    big = await lists(stack, {"id": "Qwen/Qwen2.5-72B-Instruct-AWQ", "max_model_len": 16384})
    aliased = await lists(stack, {"id": "ours", "root": "mistralai/Mixtral-8x7B"})
    laptop = await lists(stack, "mystery")
    done = await innerpond(
        "init",
        "--vllm",
        big,
        "--vllm",
        f"{aliased}/v1/models/",
        "--vllm",
        f"{big}/v1/chat/completions",
        "--ollama",
        laptop,
    )
    assert written() == {
        "ollama": ("mystery", "small", f"{laptop}/v1"),
        "vllm": ("Qwen/Qwen2.5-72B-Instruct-AWQ", "large", f"{big}/v1"),
        "vllm-2": ("ours", "medium", f"{aliased}/v1"),
    }
    assert load_config().endpoints["vllm"].context_window == 16384
    assert f"vllm-2: ours at {aliased}/v1 is medium." in done.out
    assert done.out.count("size is unknown") == 1


async def test_every_model_of_a_server_is_used_or_accounted_for(stack):
    tags = [{"name": "llama3.3:latest", "details": {"parameter_size": "70.6B"}}]
    names = ("Qwen3-Embedding:8b", "llama3.3:latest", "qwen3:4b", "gemma3:1b", "gpt-oss:120b-cloud")
    url = await lists(stack, *names, tags=tags)
    done = await innerpond("init", "--ollama", url)
    assert [entry[:2] for entry in written().values()] == [
        ("llama3.3:latest", "large"),
        ("qwen3:4b", "small"),
    ]
    assert [name for name in names if name not in done.out] == []

    path = stack.folder / "innerpond.yaml"
    before, spare, after = path.read_text().partition("  # ollama-3:")
    block, gap, rest = (spare + after).partition("\n\n")
    path.write_text(before + block.replace("  # ", "  ") + gap + rest)
    assert written()["ollama-3"] == ("gemma3:1b", "small", f"{url}/v1")


@pytest.mark.parametrize(
    "models", [["nomic-embed-text"], [{"name": "no id"}], [{"id": "a", "max_model_len": 8}]]
)
async def test_nothing_is_written_if_one_server_is_of_no_use(stack, models):
    good, bad = await lists(stack, "qwen3:4b"), await lists(stack, *models)
    done = await innerpond("init", "--vllm", good, "--vllm", bad)
    assert (done.status, (stack.folder / "innerpond.yaml").exists()) == (2, False)
