"""Counts the tokens of a debate on each tier, in simulated time, for the sizing guide."""

import asyncio
import random
from statistics import mean

from benchmarks import sample_document, tiers, virtual
from benchmarks.load import rig
from benchmarks.load.least_cap import AMPLE_USD
from benchmarks.routing.scenarios import reply_tokens
from innerpond.model import Receipt, Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider

_DEBATES = 20
_CASES = (("decide", False), ("decide", True), ("pond", False))  # a panel, and whether it has a document


async def receipts_of_debates(panel: str, has_document: bool) -> list[list[Receipt]]:
    rng = random.Random(0)
    provider = SimulatedProvider(lambda body: Behaviour(rig.TTFT_S, rig.SPEED, reply_tokens(body, rng)))
    router = Router(tiers.endpoints(), virtual.DirectTransport(provider))
    library = sample_document.library() if has_document else None
    request = Request(rig.QUESTION, files=library.attachments if library else ())
    sessions = [Session(router, Terms(AMPLE_USD, 3600)) for _ in range(_DEBATES)]
    debates = [virtual.debate(session, request, load_panels()[panel], library) for session in sessions]
    return [transcript.receipts for transcript in await asyncio.gather(*debates)]


def figures(receipts: list[Receipt]) -> list[int]:
    small = [receipt for receipt in receipts if receipt.tier == "small"]
    return [
        len(receipts),
        sum(receipt.usage.prompt_tokens for receipt in receipts),
        sum(receipt.usage.completion_tokens for receipt in receipts),
        sum(receipt.usage.prompt_tokens for receipt in small),
        sum(receipt.usage.completion_tokens for receipt in small),
        max(receipt.usage.prompt_tokens + receipt.usage.completion_tokens for receipt in receipts),
    ]


def main() -> None:
    print("| Debate | Calls | Read | Written | Small tier: read | Small tier: written | Longest call |")
    print("|---|" + "--:|" * 6)
    for panel, has_document in _CASES:
        debates = virtual.run(receipts_of_debates(panel, has_document))
        means = [f"{mean(column):,.0f}" for column in zip(*map(figures, debates), strict=True)]
        name = f"`{panel}` with a document" if has_document else f"`{panel}`"
        print(f"| {name} | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
