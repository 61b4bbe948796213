"""`innerpond eval`: runs each method on each task, and reports how they compare."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table

from innerpond_serving.catalog import Catalog
from innerpond_serving.cli.output import printable, show_progress
from innerpond_serving.config import Config
from innerpond_serving.evaluation.methods import MOST_VOTES, Graded, evaluate, total_cost
from innerpond_serving.evaluation.page import page
from innerpond_serving.evaluation.results_file import ResultsFile, open_results
from innerpond_serving.evaluation.runner import CapReached, Runner
from innerpond_serving.evaluation.setup import Setup, setups_for
from innerpond_serving.evaluation.summary import HEADINGS, summarise
from innerpond_serving.evaluation.tasks import SAMPLES, Task, load_tasks
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options

_FAIR_VOTE_SHARE = 0.8  # of the debate's cost; a vote that spent less is not an even comparison


def run_evaluation(
    source: Path, config: Config, out: Path, cap: Decimal, rounds: int | None, limit: int | None
) -> bool:
    """True if every task was answered in every way."""
    if str(source) == "samples" and not source.is_file():
        source = SAMPLES
    tasks = load_tasks(source)[:limit]
    catalog = Catalog(config)
    options = Options(max_rounds=rounds)
    for name in {task.panel for task in tasks if task.panel}:
        catalog.panel_for(f"innerpond/{name}", options)  # refuses a wrong name before anything is paid for
    setups = {setup.digest: setup for setup in setups_for(config, rounds)}
    with open_results(out, list(setups)) as stored:
        results, models = asyncio.run(_run(setups[stored.setup], tasks, stored, cap))

    notes = [
        f"{len(results)} of {len(tasks)} tasks on {models}. Spent ${stored.spent:.4f}, judging included."
    ]
    is_finished = len(results) == len(tasks)
    if not is_finished:
        notes.append(f"Stopped at the cap of ${cap}. Run it again with a higher --max-cost to go on.")
    notes += _caveats(results)
    _show(results, notes, out / "report.html")
    return is_finished and not _errors(results)


async def _run(
    setup: Setup, tasks: Sequence[Task], stored: ResultsFile, cap: Decimal
) -> tuple[list[Graded], str]:
    """The tasks that were graded within the cap, and the names of the models."""
    results: list[Graded] = []

    def show_step(step: str) -> None:
        show_progress(f"Task {len(results) + 1} of {len(tasks)}, ${stored.spent:.4f} spent: {step}")

    async with embedded_service(setup.config) as service:
        runner = Runner(service, stored, cap, setup.options)
        with suppress(CapReached):
            for task in tasks:
                results.append(await evaluate(runner, task, show_step))
        print(file=sys.stderr)
        endpoints = {endpoint.name: endpoint for endpoint in service.router.endpoints}  # a fleet counts once
        models = [f"{endpoint.model} ({endpoint.tier})" for endpoint in endpoints.values()]
        return results, ", ".join(models)


def _errors(results: Sequence[Graded]) -> list[str]:
    return [outcome.error for result in results for outcome in result.outcomes.values() if outcome.error]


def _caveats(results: Sequence[Graded]) -> list[str]:
    """What a reader must know before trusting the tables."""
    notes = []
    errors = _errors(results)
    if errors:
        notes.append(
            f"{len(errors)} answers failed and count as wrong; run it again to retry them. {errors[0]}"
        )
    unjudged = sum(score is None for result in results for score in result.scores.values())
    if unjudged:
        notes.append(f"{unjudged} answers are left out for want of a verdict; run it again to retry them.")
    votes = [result.outcomes["vote"] for result in results]
    debates = [result.outcomes["debate"] for result in results]
    in_usd = any(debate.usd for debate in debates)
    vote_cost = total_cost(votes, in_usd)
    debate_cost = total_cost(debates, in_usd)
    if vote_cost < _FAIR_VOTE_SHARE * debate_cost:
        share = vote_cost / debate_cost
        notes.append(f"The vote stops at {MOST_VOTES} samples, and here cost only {share:.0%} of the debate.")
    return notes


def _show(results: Sequence[Graded], notes: Sequence[str], path: Path) -> None:
    tables = summarise(results)
    path.write_text(page(tables, results, notes), encoding="utf-8")
    width = None if sys.stdout.isatty() else 120
    console = Console(highlight=False, markup=False, width=width)
    for title, summaries in tables.items():
        table = Table(*HEADINGS, title=title, title_justify="left", box=None)
        for summary in summaries:
            table.add_row(*summary.cells())
        console.print(table, "")
    footer = "\n".join([*notes, f"The plot and every answer are in {path}"])
    console.print(printable(footer), soft_wrap=True)
