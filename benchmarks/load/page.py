"""The table of results in docs/performance.md."""

import os
import platform
import re
from pathlib import Path

import psutil

from benchmarks.load.results import Result

PATH = Path(__file__).parents[2] / "docs" / "performance.md"


def row(result: Result, part: str, machine: str) -> str:
    verdict = "" if result.is_met else " (**missed**)"
    cells = (result.measure, result.target, result.found + verdict, result.detail, part, machine)
    return f"| {' | '.join(cells)} |"


def with_row(page: str, measure: str, new_row: str) -> str:
    """Replaces the measure's row, or adds it to the table."""
    page, replaced = re.subn(rf"(?m)^\| {re.escape(measure)} \|.*", lambda _: new_row, page)
    if replaced:
        return page
    return re.sub(r"\| Measure \| Target.*\n(\|.*\n)*", lambda table: f"{table[0]}{new_row}\n", page)


def this_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    description = Path("/proc/cpuinfo")
    named = description.exists() and re.search(r"model name\s*: (.*)", description.read_text())
    name = named[1] if named else platform.machine()
    plain_name = re.sub(r"\((R|TM)\)| CPU| Processor| \d+-Core", "", name)
    return f"{plain_name}, {cores} cores"
