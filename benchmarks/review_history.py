"""Reviews every commit of a repository on the simulated provider, and checks that no file is passed over."""

import argparse
import asyncio
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks import tiers
from innerpond.changes.parsing import code_text
from innerpond.model import Tier
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from innerpond_router.simulator.server import serve
from innerpond_serving.cli.review import command, inputs
from innerpond_serving.cli.review.formats import Outcome

_NO_FINDINGS = Behaviour(ttft_s=0, tokens_per_s=1e9, text='{"findings": []}')
_PRICES: dict[Tier, tiers.Rates] = {**tiers.PRICES, "small": (0.05, 0.2)}


@dataclass(frozen=True)
class Reviewed:
    """One commit, the size of what was sent of it, and its review."""

    commit: str
    lines: int
    size: int
    outcome: Outcome
    missed: list[str]


def _git(repository: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=True).stdout


def _review(repository: Path, commit: str, config: Path, cap: float, merges: str) -> Reviewed:
    show = ("show", f"--diff-merges={merges}", commit)
    patch = config.with_name("commit.patch")
    patch.write_bytes(_git(repository, *show))
    code = inputs.gather([patch], None)
    with contextlib.redirect_stderr(io.StringIO()):
        outcome = command.review(code, "", {"fail_on": "high", "max_cost_usd": cap}, config, None)

    names = code_text(_git(repository, *show, "--name-only", "--format=", "-z")).split("\0")
    covered = {*outcome.report.reviewed, *(skipped.file for skipped in outcome.report.left_out)}
    missed = [name for name in names if name and name not in covered]
    return Reviewed(
        commit[:7], lines=code.count("\n"), size=len(code.encode()), outcome=outcome, missed=missed
    )


def _configure(folder: Path, url: str) -> Path:
    endpoints = tiers.endpoints_config(url, _PRICES)
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"endpoints": endpoints, "memory": {"lexical_only": True}}))
    return path


async def _review_all(repository: Path, revisions: str, cap: float, merges: str) -> list[Reviewed]:
    commits = _git(repository, "rev-list", revisions, "--").decode().split()
    async with serve(SimulatedProvider(lambda _: _NO_FINDINGS)) as url:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["INNERPOND_HOME"] = folder
            os.environ.pop("INNERPOND_STORE", None)
            config = _configure(Path(folder), url)
            return [
                await asyncio.to_thread(_review, repository, commit, config, cap, merges)
                for commit in commits
            ]


def _print_summary(reviews: list[Reviewed]) -> None:
    reports = [review.outcome.report for review in reviews]
    print(f"Commits: {len(reviews)} {dict(Counter(report.verdict for report in reports))}")
    print(f"Files reviewed: {sum(len(report.reviewed) for report in reports)}")
    print(f"Left out: {dict(Counter(skipped.reason for report in reports for skipped in report.left_out))}")
    print(f"Missed: {sum(len(review.missed) for review in reviews)}")
    dearest = max(reviews, key=lambda review: review.outcome.cost_usd or 0)
    receipt = dearest.outcome
    print(f"Dearest: {dearest.commit}, ${receipt.cost_usd or 0:.4f} in {len(receipt.calls)} calls")
    largest = max(reviews, key=lambda review: review.size)
    print(f"Largest: {largest.commit}, {largest.lines} lines, {largest.size} bytes")
    for review in reviews:
        if review.missed:
            reasons = {skipped.reason for skipped in review.outcome.report.unreviewed}
            print(f"{review.commit}, {review.lines} lines, missed {review.missed[:10]}: {reasons}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, nargs="?", default=Path())
    parser.add_argument("--revisions", default="HEAD", help="a commit, or a range")
    parser.add_argument("--max-cost", type=float, default=10, help="for each commit, in simulated dollars")
    parser.add_argument(
        "--merges",
        choices=["first-parent", "combined"],
        default="first-parent",
        help="all that a merge brings in, or only the files that differ from every parent",
    )
    given = parser.parse_args()
    try:
        reviews = asyncio.run(_review_all(given.repository, given.revisions, given.max_cost, given.merges))
    except subprocess.CalledProcessError as error:
        parser.error(f"git says: {error.stderr.decode(errors='replace').strip()}")
    if not reviews:
        parser.error(f"{given.revisions} has no commits")
    _print_summary(reviews)
    sys.exit(any(review.missed for review in reviews))


if __name__ == "__main__":
    main()
