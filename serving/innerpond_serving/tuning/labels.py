"""Picks out the tasks that tuning can grade."""

from collections.abc import Sequence
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.evaluation.tasks import Task

LEAST_LABELS = 30
ENOUGH_LABELS = 100
_LONGEST_ANSWER = 400  # characters


def labels_of(tasks: Sequence[Task], source: Path) -> dict[str, str]:
    """Each question's short answer. One that is repeated counts once, or it could be tested on itself."""
    labels: dict[str, str] = {}
    for task in tasks:
        if not 0 < len(task.answer) <= _LONGEST_ANSWER:
            continue
        if labels.setdefault(task.question, task.answer) != task.answer:
            raise ConfigError(f"{source} has two different answers to {task.question[:80]!r}.")
    if not labels:
        raise ConfigError(
            f"No task in {source} has a short `answer`, and tuning grades by exact match. "
            "For open questions, use `innerpond eval`."
        )
    if len(labels) < LEAST_LABELS:
        raise ConfigError(
            f"Too few labels: {source} has {len(labels)} with a short `answer`. "
            f"Tuning needs at least {LEAST_LABELS}, and {ENOUGH_LABELS} is better."
        )
    return labels
