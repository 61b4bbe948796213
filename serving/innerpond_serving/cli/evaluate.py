"""`innerpond eval`."""

import asyncio
import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table

from innerpond_serving.catalog import Catalog
from innerpond_serving.cli.failures import printable
from innerpond_serving.config import Config
from innerpond_serving.evaluation.ledger import Ledger, open_ledger
from innerpond_serving.evaluation.methods import MOST_VOTES, Graded, evaluate
from innerpond_serving.evaluation.page import page
from innerpond_serving.evaluation.runner import CapReached, Runner
from innerpond_serving.evaluation.summary import HEADINGS, summarise
from innerpond_serving.evaluation.tasks import SAMPLES, Task, load_tasks
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options


def run_evaluation(
    source: Path, config: Config, out: Path, cap: Decimal, rounds: int | None, limit: int | None
) -> bool:
    """True if every task was answered in every way."""
    tasks = load_tasks(SAMPLES if str(source) == "samples" and not source.is_file() else source)[:limit]
    catalog, options = Catalog(config), Options(max_rounds=rounds)
    for name in {task.panel for task in tasks} - {""}:
        catalog.panel_for(f"innerpond/{name}", options)
    versions = [panel.version for panel in catalog.panels_for_auto(options).values()]
    models = [(entry.model, entry.tier, entry.price) for entry in config.endpoints.values()]
    setup = hashlib.sha256(repr([models, versions, config.defaults]).encode()).hexdigest()[:16]
    with open_ledger(out, setup) as ledger:
        results, served = asyncio.run(_run(config, tasks, ledger, cap, rounds))
    notes = [
        f"{len(results)} of {len(tasks)} tasks on {served}. Spent ${ledger.spent:.4f}, judging included."
    ]
    if len(results) < len(tasks):
        notes.append(f"Stopped at the cap of ${cap}. Run it again with a higher --max-cost to go on.")
    if errors := [
        outcome.error for result in results for outcome in result.outcomes.values() if outcome.error
    ]:
        notes.append(
            f"{len(errors)} answers failed and count as wrong; run it again to retry them. {errors[0]}"
        )
    if unjudged := sum(score is None for result in results for score in result.scores.values()):
        notes.append(f"{unjudged} answers are left out for want of a verdict; run it again to retry them.")
    unit = "usd" if any(result.outcomes["debate"].usd for result in results) else "tokens"
    vote, debate = (sum(getattr(r.outcomes[method], unit) for r in results) for method in ("vote", "debate"))
    if vote < 0.8 * debate:
        notes.append(
            f"The vote stops at {MOST_VOTES} samples, and here cost only {vote / debate:.0%} of the debate."
        )
    _show(results, notes, out / "report.html")
    return len(results) == len(tasks) and not errors


async def _run(
    config: Config, tasks: Sequence[Task], ledger: Ledger, cap: Decimal, rounds: int | None
) -> tuple[list[Graded], str]:
    results: list[Graded] = []

    def tell(step: str) -> None:
        line = f"Task {len(results) + 1} of {len(tasks)}, ${ledger.spent:.4f} spent: {step}"
        print(f"\r{line:60}" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr, flush=True)

    async with embedded_service(config) as service:
        runner = Runner(service, ledger, cap, rounds)
        with suppress(CapReached):
            for task in tasks:
                results.append(await evaluate(runner, task, tell))
        print(file=sys.stderr)
        return results, ", ".join(
            f"{endpoint.model} ({endpoint.tier})" for endpoint in service.router.endpoints
        )


def _show(results: Sequence[Graded], notes: Sequence[str], path: Path) -> None:
    tables = summarise(results)
    path.write_text(page(tables, results, notes), encoding="utf-8")
    console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 120)
    for title, lines in tables.items():
        table = Table(*HEADINGS, title=title, title_justify="left", box=None)
        for line in lines:
            table.add_row(*line.cells())
        console.print(table, "")
    console.print(printable("\n".join([*notes, f"The plot and every answer are in {path}"])), soft_wrap=True)
