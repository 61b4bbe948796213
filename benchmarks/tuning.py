"""Tunes on 100 recorded questions, and scores the policy through `innerpond/auto` on the rest."""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from statistics import mean

from benchmarks import replay, virtual
from innerpond.auto.answers import ASK
from innerpond.auto.cascade import AutoChoices
from innerpond.auto.triage import COORDINATOR
from innerpond.events import DebateCompleted
from innerpond.model import Terms, Tier
from innerpond.panels.library import load_panels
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
from innerpond_serving.tuning import search
from innerpond_serving.tuning.asking import AnswerCollector
from innerpond_serving.tuning.replies import open_replies
from innerpond_serving.tuning.sheet import AnswerMatrix

TASKS = ("zeroeval-crux", "zeroeval-gsm")
_LABELS = 100
_LARGE = "gpt-4o-2024-08-06"
_TERMS = Terms(Decimal(100), 3600)
# The prices that the replay benchmark lacks are assumed.
_PRICES = replay.PRICES | {
    "gemini-1.5-flash": ("0.075", "0.30"),
    "gemini-1.5-flash-exp-0827": ("0.075", "0.30"),
    "Qwen2.5-72B-Instruct": ("0.35", "0.40"),
    "Meta-Llama-3.1-70B-Instruct": ("0.35", "0.40"),
}
# The sorting call was never recorded. It is paid for, and taken to be right.
_SORTED = json.dumps(
    {
        "kind": "lookup",
        "stakes": "low",
        "reversible": True,
        "uncertain": False,
        "panel": "decide",
        "reply": "",
    }
)
_BUCKETS = (0.95, 0.85, 0.7, 0.0)  # the least stated confidence of each


@dataclass(frozen=True)
class Scored:
    """How one question was answered."""

    is_right: bool
    usd: float
    sorting_usd: float
    confidence: float | None


class Recordings:
    """One task's questions and labels, and a provider that gives each model's recorded answers."""

    def __init__(self, folder: Path) -> None:
        self._outputs: dict[str, dict[str, str]] = {}
        self.labels: dict[str, str] = {}
        for path in sorted(folder.glob("*.json")):
            rows = json.loads(path.read_bytes())
            self._outputs[path.stem] = {row["question"]: row["output"][0] for row in rows}
            self.labels = {row["question"]: row["answer"].removeprefix("# ") for row in rows}
        if _LARGE not in self._outputs:
            raise SystemExit(f"{folder} has no {_LARGE}.json.")
        self.models = list(self._outputs)

    def router(self, models: Sequence[str]) -> Router:
        transport = virtual.DirectTransport(SimulatedProvider(self._behave), tokens_per_chunk=100)
        return Router([_endpoint(model) for model in models], transport, rng=random.Random(0))

    async def score(self, router: Router, question: str, way: Fallback) -> Scored:
        context = DebateContext(Request(question), Session(router, _TERMS))
        end = await respond(context, way)
        assert isinstance(end, DebateCompleted)
        receipts = context.transcript.receipts
        return Scored(
            is_right=_is_right(end.answer, self.labels[question]),
            usd=float(context.transcript.cost_usd),
            sorting_usd=float(sum(receipt.cost_usd for receipt in receipts if receipt.role == COORDINATOR)),
            confidence=end.confidence,
        )

    def _behave(self, body: Body) -> Behaviour:
        if body.get("response_format"):
            return Behaviour(text=_SORTED)
        asked = body["messages"][-1]["content"]
        outputs = self._outputs[body["model"]]
        return Behaviour(text=outputs[asked.removesuffix(ASK)], tokens_per_s=500)


def _endpoint(model: str) -> Endpoint:
    usd_in, usd_out = map(Decimal, _PRICES[model])
    tier: Tier = "medium"
    if usd_in >= 1:
        tier = "large"
    elif usd_in <= Decimal("0.1"):
        tier = "small"
    return Endpoint(model, tier, model, "", Price(usd_in, usd_out))


def _is_right(reply: str, expected: str) -> bool:
    """As in the replay benchmark, and 57.00 is 57. It shares no code with `auto`'s comparison."""
    if replay.is_right(reply, expected):
        return True
    answer = str(structured.read(reply).get("answer"))
    try:
        given, wanted = (Decimal(text.replace(",", "").removeprefix("$")) for text in (answer, expected))
    except InvalidOperation:
        return False
    return given == wanted


async def measure(folder: Path, seeds: range, margin: float) -> None:
    recordings = Recordings(folder)
    questions = list(recordings.labels)
    router = recordings.router(recordings.models)
    with tempfile.TemporaryDirectory() as scratch, open_replies(Path(scratch)) as replies:
        asker = AnswerCollector(router, _TERMS, replies)
        await asker.ask_all(questions, lambda _: None)
    only_large = recordings.router([_LARGE])
    large = {question: await recordings.score(only_large, question, "large") for question in questions}

    print(f"\n{folder.name}, margin {margin * 100:g}\n")
    print("| Seed | Accuracy | Points against gpt-4o | Cost against it | Sorting | Stated less true |")
    print("|---|--:|--:|--:|--:|--:|")
    panels = load_panels()
    splits = []
    everything: list[Scored] = []
    for seed in seeds:
        shuffled = random.Random(seed).sample(questions, len(questions))
        seen = shuffled[:_LABELS]
        unseen = shuffled[_LABELS:]
        sheet = AnswerMatrix(
            asker.endpoints, await asker.marks({each: recordings.labels[each] for each in seen})
        )
        policy = search.policy_for(sheet, sheet.all_rows, search.choose(sheet, sheet.all_rows, margin))
        choices = AutoChoices(panels, "decide", FULL, policy)
        scores = [await recordings.score(router, question, choices) for question in unseen]
        splits.append(_figures(scores, [large[question] for question in unseen]))
        everything += scores
        _show_figures(str(seed), splits[-1])
    _show_figures("Mean", [mean(column) for column in zip(*splits, strict=True)])
    print(f"\nA split's confidence is off by a mean of {mean(abs(row[-1]) for row in splits):.1f} points")
    _show_calibration(everything)


def _figures(scores: Sequence[Scored], large: Sequence[Scored]) -> list[float]:
    accuracy = mean(score.is_right for score in scores)
    large_usd = sum(score.usd for score in large)
    return [
        100 * accuracy,
        100 * (accuracy - mean(score.is_right for score in large)),
        sum(score.usd for score in scores) / large_usd,
        sum(score.sorting_usd for score in scores) / large_usd,
        100 * mean(score.confidence - score.is_right for score in scores if score.confidence is not None),
    ]


def _show_figures(name: str, figures: Sequence[float]) -> None:
    print("| {} | {:.1f}% | {:+.2f} | {:.3f} | {:.3f} | {:+.1f} |".format(name, *figures), flush=True)


def _show_calibration(scores: Sequence[Scored]) -> None:
    buckets = defaultdict(list)
    for score in scores:
        if score.confidence is not None:
            least = next(least for least in _BUCKETS if score.confidence >= least)
            for name in (f"From {least:.2f}", "Any"):
                buckets[name].append((score.confidence, score.is_right))
    print("\n| Confidence | Share of answers | Stated | True |\n|---|--:|--:|--:|")
    for name, pairs in sorted(buckets.items(), reverse=True):
        stated, true = (mean(column) for column in zip(*pairs, strict=True))
        print(f"| {name} | {len(pairs) / len(scores):.1%} | {stated:.1%} | {true:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"holds {' and '.join(TASKS)}")
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="folders in --data")
    parser.add_argument("--margin", type=float, default=2, help="in points")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--splits", type=int, default=10)
    flags = parser.parse_args()
    for task in flags.tasks:
        chosen_seeds = range(flags.first_seed, flags.first_seed + flags.splits)
        virtual.run(measure(flags.data / task, chosen_seeds, flags.margin / 100))
