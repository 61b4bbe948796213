"""How much of a debate's prompts a real local engine finds in its cache."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import orjson
import yaml

from benchmarks.load import rig
from benchmarks.load.results import Result
from innerpond.panels.library import load_panels

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    """Each debate gets a new engine, so none finds an earlier one's prompts."""
    engine = {"engine": "llamacpp", "model": MODEL, "tier": "small", "context_window": 8192}
    panel = load_panels()["pond"].model_dump(mode="json")
    panel["moderation"]["stop_early"] = False  # a model this small soon runs out of things to say
    (folder / "panel.yaml").write_text(yaml.safe_dump(panel, sort_keys=False))
    shares = {}
    for compact in (False, True):
        config = {"endpoints": {"local": engine}, "defaults": {"compact": compact, "deadline_s": 3600}}
        (folder / "engine.yaml").write_text(yaml.safe_dump(config | {"store": "sqlite:///engine.db"}))
        shares[compact] = median(_cached_share(folder) for _ in range(repeats))
    name = "Prompt tokens from the engine's cache, in 3 rounds"
    detail = (
        f"**Real** SmolLM2-135M on llama.cpp. A compact debate, whose turns are short: {shares[True]:.0%}"
    )
    yield Result(name, "≥ 65%", f"{shares[False]:.0%}", shares[False] >= 0.65, detail)


def _cached_share(folder: Path) -> float:
    command = [
        rig.PROGRAM,
        "ask",
        rig.QUESTION,
        "--config",
        "engine.yaml",
        "--panel",
        "panel.yaml",
        "--rounds",
        "3",
        "--json",
    ]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    usage = orjson.loads(done.stdout)["usage"]
    return float(usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"])
