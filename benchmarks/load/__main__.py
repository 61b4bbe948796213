"""Runs the load benchmarks, and writes their rows and plot into docs/performance.md."""

import argparse
import re
import tempfile
from pathlib import Path

from benchmarks.load import fairness, first_word, gateway, growth, prefix_cache, scheduling
from benchmarks.load.results import Result

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
PARTS = (
    "gateway",
    "first-word",
    "cluster",
    "peers",
    "scheduling",
    "fairness",
    "prefix-cache",
    "memory",
    "scale",
)


def publish(result: Result) -> None:
    """Replaces the measure's row, or adds it to the table of results."""
    page = PAGE.read_text(encoding="utf-8")
    row = result.as_row()
    page, replaced = re.subn(rf"(?m)^\| {re.escape(result.measure)} \|.*", lambda _: row, page)
    if not replaced:
        page = re.sub(r"\| Measure \| Target.*\n(\|.*\n)*", lambda table: f"{table[0]}{row}\n", page)
    PAGE.write_text(page, encoding="utf-8")
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    for part in given.only:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            results = {  # generators, so only the one that is asked for runs
                "gateway": gateway.measure(folder, given.repeats, PAGE.with_suffix(".png")),
                "first-word": first_word.measure(folder, given.repeats),
                "cluster": gateway.behind_proxy(folder, given.repeats),
                "peers": gateway.against_peers(folder, given.repeats),
                "scheduling": scheduling.measure(given.repeats),
                "fairness": fairness.measure(folder, given.repeats),
                "prefix-cache": prefix_cache.measure(folder, given.repeats),
                "memory": growth.memory(folder, given.repeats),
                "scale": growth.scale(folder, given.repeats),
            }
            for result in results[part]:
                publish(result)


if __name__ == "__main__":
    main()
