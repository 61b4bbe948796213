"""Replays recorded answers of real models through `innerpond/auto`, with debates off."""

import argparse
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from benchmarks import virtual
from innerpond.auto.cascade import AutoChoices
from innerpond.events import DebateCompleted
from innerpond.model import TIERS, Terms, Tier
from innerpond.profiles import FULL
from innerpond.request import Request
from innerpond.respond import Fallback, respond
from innerpond.runtime.context import DebateContext
from innerpond.text import structured
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.prices import Price
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, Body, SimulatedProvider

_NOISE = re.compile(r"""[\s'"]""")

# List prices in USD per million tokens: the vendor's own, and OpenRouter's for Qwen.
PRICES = {
    "Qwen2.5-7B-Instruct": ("0.10", "0.20"),
    "gpt-4o-mini-2024-07-18": ("0.15", "0.60"),
    "gpt-4o-2024-08-06": ("2.50", "10"),
    "deepseek-v2.5-0908": ("0.14", "0.28"),
    "claude-3-5-sonnet-20241022": ("3", "15"),
}


def is_right(reply: str, expected: str) -> bool:
    """Ignores quotes and white space, which the recordings use at random. Shares no code with `auto`."""
    answer = structured.read(reply).get("answer")
    return _NOISE.sub("", str(answer)) == _NOISE.sub("", expected)


def _recordings(folder: Path, model: str) -> dict[str, Any]:
    rows = json.loads((folder / f"{model}.json").read_bytes())
    return {row["id"]: row for row in rows}


def _endpoint(model: str, tier: Tier) -> Endpoint:
    usd_in, usd_out = PRICES[model]
    return Endpoint(model, tier, model, "", Price(Decimal(usd_in), Decimal(usd_out)))


async def replay(folder: Path, models: list[str]) -> None:
    recorded = {model: _recordings(folder, model) for model in models}
    large_model = models[-1]
    cases = list(recorded[large_model].values())
    current_id = ""

    def behave(body: Body) -> Behaviour:
        recording = recorded[body["model"]][current_id]
        return Behaviour(text=recording["output"][0])

    endpoints = []
    ways: list[tuple[str, Fallback]] = []
    for model, tier in zip(models, TIERS, strict=True):
        endpoints.append(_endpoint(model, tier))
        ways.append((model, tier))
    ways.append(("innerpond/auto", AutoChoices(panels={}, default="", profile=FULL)))
    router = Router(endpoints, virtual.DirectTransport(SimulatedProvider(behave)))
    totals: dict[str, tuple[int, Decimal]] = {}
    for name, way in ways:
        right = 0
        usd = Decimal(0)
        for case in cases:
            current_id = case["id"]
            request = Request(case["question"], max_tokens=4096)
            session = Session(router, Terms(Decimal(1), 3600))
            context = DebateContext(request, session, lambda _: None)
            end = await respond(context, way)
            assert isinstance(end, DebateCompleted)
            right += is_right(end.answer, case["answer"])
            usd += context.transcript.cost_usd
        totals[name] = right, usd
    _, large_usd = totals[large_model]
    print("| Answered by | Accuracy | Cost against large |\n|---|--:|--:|")
    for name, (right, usd) in totals.items():
        print(f"| {name} | {right / len(cases):.2%} | {usd / large_usd:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.replay", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds zeroeval-crux/")
    parser.add_argument(
        "--models", nargs=3, choices=PRICES, default=list(PRICES)[:3], help="small, medium and large"
    )
    flags = parser.parse_args()
    virtual.run(replay(flags.data / "zeroeval-crux", flags.models))
