"""Runs the load benchmarks, and writes their rows into docs/performance.md."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.load import (
    at_once,
    fairness,
    first_word,
    gateway,
    growth,
    least_cap,
    page,
    peers,
    prefix_cache,
    relay,
    release,
    scheduling,
    sustained,
    testbed,
)
from benchmarks.load.results import Result
from benchmarks.load.testbed import DEFAULT, POND, PROXIED, RELEASE, Side, timed

# The parts that share a testbed, and the waves that each needs of it.
SIDES: dict[str, tuple[Side, ...]] = {
    "cpu": (DEFAULT, RELEASE, POND),
    "at-once": (POND,),
    "proxy": (PROXIED,),
    "relay": (),
    "sustained": (DEFAULT, RELEASE),
}
USUAL = (*SIDES, "cap")
OPT_IN = (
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


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    add = parser.add_argument
    add("--only", choices=USUAL + OPT_IN, nargs="+", default=USUAL, help=f"by default: {' '.join(USUAL)}")
    add("--all", dest="only", action="store_const", const=USUAL + OPT_IN, help="with the opt-in parts")
    add("--repeats", type=_count, default=3)
    add("--searches", type=_count, default=1, help="on each side, for `sustained`")
    share_help = "of a core, at which those searches begin"
    add("--first-share", type=_share, default=sustained.FIRST_SHARE, help=share_help)
    clients_help = "in a wave of the default parts; any other number implies --print"
    add("--clients", type=_count, default=gateway.CLIENTS, help=clients_help)
    add("--print", action="store_true", help="leave the page and its plot as they are")
    add("--install", action="store_true", help="only install the release and TensorZero, for a run offline")
    given = parser.parse_args()
    given.print |= given.clients != gateway.CLIENTS
    return given


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _share(text: str) -> float:
    if not 0 < float(text) <= 2:
        raise argparse.ArgumentTypeError("must be above 0, and at most 2")
    return float(text)


def main() -> None:
    given = parse()
    shared = [part for part in SIDES if part in given.only]
    sides = list(dict.fromkeys(side for part in shared for side in SIDES[part]))
    if RELEASE in sides:
        release.install()
    if "relay" in shared:
        peers.install("tensorzero")
    if given.install:
        return
    with timed("in all"):
        if shared:
            run_on_testbed(shared, sides, given)
        for part in given.only:
            if part not in shared:
                run_alone(part, given)


def run_on_testbed(parts: Sequence[str], sides: Sequence[Side], given: argparse.Namespace) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        testbed.opened(Path(name), given.clients, given.repeats) as bed,
    ):
        if sides:
            bed.measure(sides)
        results = {  # generators, so only those that are asked for run
            "cpu": at_once.cpu(bed),
            "at-once": at_once.directly(bed),
            "proxy": at_once.behind_proxy(bed),
            "relay": relay.measure(bed),
            "sustained": sustained.measure(bed, given.searches, given.first_share),
        }
        for part in parts:
            publish(part, results[part], given)


def run_alone(part: str, given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plot = folder / "unused.png" if given.print else page.PATH.with_suffix(".png")
        results = {
            "cap": least_cap.measure(given.repeats),
            "gateway": gateway.measure(folder, given.repeats, plot),
            "first-word": first_word.measure(folder, given.repeats),
            "cluster": gateway.behind_proxy(folder, given.repeats),
            "peers": gateway.against_peers(folder, given.repeats),
            "scheduling": scheduling.measure(given.repeats),
            "fairness": fairness.measure(folder, given.repeats),
            "prefix-cache": prefix_cache.measure(folder, given.repeats),
            "memory": growth.memory(folder, given.repeats),
            "scale": growth.scale(folder, given.repeats),
        }
        publish(part, results[part], given)


def publish(part: str, results: Iterator[Result], given: argparse.Namespace) -> None:
    with timed(part):
        for result in results:
            owner = result.part or part
            label = f"`{owner}`, opt-in" if owner in OPT_IN else f"`{owner}`"
            row = page.row(result, label, page.this_machine())
            print(row, flush=True)
            if not given.print:
                text = page.PATH.read_text(encoding="utf-8")
                page.PATH.write_text(page.with_row(text, result.measure, row), encoding="utf-8")


if __name__ == "__main__":
    main()
