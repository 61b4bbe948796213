"""How well a real small model sorts questions for `innerpond/auto`, on a model-labelled set."""

import argparse
import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from innerpond.auto.triage import triage
from innerpond.model import NO_LIMITS
from innerpond.request import Request
from innerpond.runtime.context import DebateContext
from innerpond_router.session import Session
from innerpond_serving.config import load_config
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options

CASES = Path(__file__).with_name("triage_cases.jsonl")
ROUTES = {
    "greeting": "reply",
    "lookup": "check",
    "decision": "debate",
    "ideas": "brainstorm",
    "writing": "direct",
}


async def main(config: Path | None) -> None:
    chosen: dict[str, Counter[str]] = defaultdict(Counter)
    async with embedded_service(load_config(config)) as service:
        catalog = service.catalog
        for line in CASES.read_text(encoding="utf-8").splitlines():
            case = json.loads(line)
            session = Session(service.router, catalog.terms_for(Options()))
            context = DebateContext(Request(case["question"]), session, lambda _: None)
            panels = catalog.panels_for_auto(Options())
            found = await triage(context, panels, catalog.profile, NO_LIMITS)
            chosen[case["kind"]][found.route] += 1
            print(f"{found.route:10} {found.panel:12} {case['question']} {found.reply}", flush=True)
    print_table(chosen)


def print_table(chosen: Mapping[str, Counter[str]]) -> None:
    print("\n| Label | " + " | ".join(ROUTES.values()) + " |")
    print("|---" + "|--:" * len(ROUTES) + "|")
    for kind, routes in chosen.items():
        counts = [str(routes[route]) for route in ROUTES.values()]
        print(f"| {kind} | " + " | ".join(counts) + " |")
    right = sum(routes[ROUTES[kind]] for kind, routes in chosen.items())
    total = sum(routes.total() for routes in chosen.values())
    print(f"\n{right} of {total} as labelled")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.triage", description=__doc__)
    parser.add_argument("--config", type=Path)
    asyncio.run(main(parser.parse_args().config))
