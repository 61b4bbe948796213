"""`innerpond tune`: gets every endpoint's answers, chooses a policy, and reports on it."""

import asyncio
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table

from innerpond.auto.policy import load_policy
from innerpond.auto.rule import Rule
from innerpond.validation import ConfigError, read_text
from innerpond_serving.cli.output import printable, show_progress
from innerpond_serving.config import AutoConfig, Config
from innerpond_serving.evaluation.tasks import load_tasks
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import Options
from innerpond_serving.tuning import search
from innerpond_serving.tuning.asking import AnswerCollector
from innerpond_serving.tuning.estimates import Estimate, estimates
from innerpond_serving.tuning.labels import ENOUGH_LABELS, LEAST_LABELS, labels_of
from innerpond_serving.tuning.plot import plot
from innerpond_serving.tuning.policy_file import HEADING, as_yaml
from innerpond_serving.tuning.replies import Replies, open_replies
from innerpond_serving.tuning.sheet import AnswerMatrix

_FOLDER = "innerpond-tune"
_LEAST_ACCURACY = 0.05  # below this, the labels are more likely at fault than every model
_LINES_OF_PROGRESS = 20  # where there is no terminal


def run_tuning(source: Path, config: Config, out: Path, margin: float, cap: Decimal) -> bool:
    """True if every endpoint answered every task, and a policy was written."""
    tasks = load_tasks(source)
    labels = labels_of(tasks, source)
    _check_replaceable(out)
    if len(labels) < len(tasks):
        _say(f"{len(tasks) - len(labels)} tasks have no short `answer`, or are repeats, and are left out.")
    config = config.model_copy(update={"auto": AutoConfig()})  # its policy may be the one to be written
    folder = out.parent / _FOLDER
    with open_replies(folder) as replies:
        sheet, gaps = asyncio.run(_ask(config, labels, replies, cap))
    _say(f"Spent ${replies.spent:.4f} over all runs in {folder}.", *gaps)

    if len(sheet) < LEAST_LABELS:
        _say(f"Only {len(sheet)} tasks have all their answers, which is too few. No policy was written.")
        return False
    if all(sheet.alone(name).right.mean() < _LEAST_ACCURACY for name in sheet.endpoints):
        _say(
            "Hardly any reply matches its label, so no policy was written. "
            "Each `answer` must be the short answer alone. Mending them costs no new calls."
        )
        return False
    _tune(sheet, out, margin)
    return not gaps


def _check_replaceable(out: Path) -> None:
    """A slip in `--out` must not cost the user a configuration or their tasks."""
    if out.suffix.lower() == ".svg":
        raise ConfigError("--out names the policy, which is YAML. The plot is written beside it.")
    if not out.exists():
        return
    text = read_text(out)
    if not text or text.startswith(HEADING):
        return
    try:
        load_policy(out)
    except ConfigError:
        raise ConfigError(f"{out} exists, and is not a policy. Choose another --out.") from None


async def _ask(
    config: Config, labels: Mapping[str, str], replies: Replies, cap: Decimal
) -> tuple[AnswerMatrix, list[str]]:
    """The graded answers, and a note on each gap in them."""
    async with embedded_service(config) as service:
        terms = replace(service.catalog.terms_for(Options()), max_cost_usd=cap)
        if not service.router.states_for(terms.privacy):
            raise ConfigError("`defaults.privacy` is `local`, and no endpoint is.")
        asker = AnswerCollector(service.router, terms, replies)
        total = len(labels) * len(asker.endpoints)
        await asker.ask_all(list(labels), lambda done: _show_progress(done, total, replies.spent))
        print(file=sys.stderr)
    marks = await asker.marks(labels)
    sheet = AnswerMatrix(asker.endpoints, marks)

    gaps = []
    for name, error in asker.errors.items():
        missing = len(labels) - len(marks[name])
        if missing:
            left_out = "Those tasks are" if name in sheet.endpoints else "It is"
            gaps.append(
                f"`{name}` lacks {missing} of {len(labels)} answers: {error} "
                f"{left_out} left out. Run it again to retry."
            )
    if asker.is_at_cap:
        gaps.append(f"Stopped at the cap of ${cap}. Run it again with a higher --max-cost to go on.")
    return sheet, gaps


def _show_progress(done: int, total: int, spent: Decimal) -> None:
    lines_apart = max(total // _LINES_OF_PROGRESS, 1)
    if sys.stderr.isatty() or done == total or done % lines_apart == 0:
        show_progress(f"{done} of {total} answers, at most ${spent:.4f} spent")


def _tune(sheet: AnswerMatrix, out: Path, margin: float) -> None:
    rule = search.choose(sheet, sheet.all_rows, margin)
    baseline = search.baseline(sheet, sheet.all_rows)
    found = estimates(sheet, margin)
    _show_table(found, baseline)
    policy = search.policy_for(sheet, sheet.all_rows, rule)
    plot_path = out.with_suffix(".svg")
    try:
        out.write_text(as_yaml(policy, len(sheet), margin), "utf-8")
        plot_path.write_text(plot(found), "utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None

    _say(
        f"From {len(sheet)} tasks. The tuned rows are cross-validated. Costs leave out the sorting call.",
        _in_words(rule, baseline),
    )
    [chosen] = [estimate for estimate in found if estimate.is_chosen]
    if round(chosen.gain + margin, 3) < 0:
        _say(
            "On tasks that it had not seen, tuning lost more than the margin. Add labels, or lower --margin."
        )
    if len(sheet) < ENOUGH_LABELS:
        _say(f"{len(sheet)} labels are too few to be sure of this. Aim for {ENOUGH_LABELS} or more.")
    _say(
        f"Wrote {out} and {plot_path}.",
        f"To use it, add `auto: {{policy: {out.absolute()}}}` to the configuration.",
    )


def _in_words(rule: Rule, baseline: str) -> str:
    if rule.ask == (baseline,):
        return f"Nothing beats one call to `{baseline}`, so the policy asks only that."
    names = ", ".join(f"`{name}`" for name in rule.ask)
    if len(rule.ask) == 1:
        return f"Nothing beats one call to {names}, which can take the place of `{baseline}`."
    otherwise = f"`{rule.decider}` decides" if rule.decider else "the commonest answer stands"
    return f"The policy asks {names} until an answer leads by {rule.lead}. If none does, {otherwise}."


def _show_table(found: Sequence[Estimate], baseline: str) -> None:
    one_call = next(estimate for estimate in found if estimate.name == baseline)
    headings = ("Accuracy", f"Points against {baseline} (95%)", "USD per 1,000", "Cost against it")
    table = Table("Answered by", *headings, box=None)
    for estimate in found:
        gain = f"{estimate.gain * 100:+.1f} ({estimate.low * 100:+.0f} to {estimate.high * 100:+.0f})"
        table.add_row(
            estimate.name,
            f"{estimate.accuracy:.1%}",
            "" if estimate is one_call else gain,
            f"{estimate.usd * 1000:.3f}",
            f"{estimate.usd / one_call.usd:.2f}" if one_call.usd else "",
        )
    Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 140).print("", table, "")


def _say(*lines: str) -> None:
    print(printable("\n".join(lines)))
