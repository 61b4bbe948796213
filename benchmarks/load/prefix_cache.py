"""How much of a debate's prompts a real local engine finds in its cache."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import orjson
import yaml

from benchmarks.load import rig
from benchmarks.load.results import Result
from innerpond.panels.library import load_panels
from innerpond.prompting.calls import MODERATOR_TURN

# A full-length debate on the larger model would take a quarter of an hour.
MODELS = {True: "HuggingFaceTB/SmolLM2-1.7B-Instruct", False: "HuggingFaceTB/SmolLM2-135M-Instruct"}


def measure(folder: Path, repeats: int) -> Iterator[Result]:
    """Each debate gets a new engine, so none finds an earlier one's prompts."""
    panel = load_panels()["pond"].model_dump(mode="json")
    panel["moderation"]["stop_early"] = False  # models this small soon run out of things to say
    (folder / "panel.yaml").write_text(yaml.safe_dump(panel, sort_keys=False))
    for compact, model in MODELS.items():
        engine = {"engine": "llamacpp", "model": model, "tier": "small", "context_window": 8192}
        config = {"endpoints": {"local": engine}, "defaults": {"compact": compact, "deadline_s": 3600}}
        (folder / "engine.yaml").write_text(yaml.safe_dump(config | {"store": "sqlite:///engine.db"}))
        shares = sorted(_cached_share(folder) for _ in range(repeats))
        share = median(shares)
        length = "compact" if compact else "full-length"
        model_name = model.partition("/")[2]
        yield Result(
            f"Prompt tokens from the engine's cache, in 3 {length} rounds",
            "≥ 65%",
            f"{share:.0%}",
            share >= 0.65,
            f"**Real** {model_name} on llama.cpp; from {shares[0]:.0%} to {shares[-1]:.0%}",
        )


def _cached_share(folder: Path) -> float:
    flags = ("--config", "engine.yaml", "--panel", "panel.yaml", "--rounds", "3", "--json")
    done = subprocess.run(
        [rig.PROGRAM, "ask", rig.QUESTION, *flags],
        cwd=folder,
        env=rig.environment(folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    calls = _first_tries(orjson.loads(done.stdout)["innerpond"]["calls"])
    cached = sum(call["cached_tokens"] for call in calls)
    whole = sum(call["prompt_tokens"] for call in calls)
    return float(cached / whole)


def _first_tries(calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A turn's second try is left out: nearly all of it is cached, which would reward a bad model."""
    kept = []
    seen_turns = set()
    for call in calls:
        if call["status"] != "ok":
            continue
        # The moderator's calls all share one turn's name, but are not tries at the same thing.
        if call["turn"] == MODERATOR_TURN or call["turn"] not in seen_turns:
            kept.append(call)
        seen_turns.add(call["turn"])
    return kept
