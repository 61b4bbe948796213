"""The rows that come from waves of debates: their CPU against the release's, and their delay."""

from collections.abc import Iterator, Sequence

from benchmarks.load import waves
from benchmarks.load.results import Result, on_a_cluster
from benchmarks.load.testbed import DEFAULT, POND, PROXIED, RELEASE, Testbed


def cpu(testbed: Testbed) -> Iterator[Result]:
    found = testbed.waves
    name = "Gateway CPU for a default debate, against the release's default"
    yield against_release(name, found[DEFAULT], found[RELEASE], 0.5)
    yield against_release("Gateway CPU for `pond`, against the release's", found[POND], found[RELEASE], 0.7)


def directly(testbed: Testbed) -> Iterator[Result]:
    yield waves.against_one_alone(testbed.waves[POND], testbed.alone_s[POND])


def behind_proxy(testbed: Testbed) -> Iterator[Result]:
    yield on_a_cluster(waves.against_one_alone(testbed.waves[PROXIED], testbed.alone_s[PROXIED]))


def against_release(
    name: str, ours: Sequence[waves.Wave], theirs: Sequence[waves.Wave], target: float
) -> Result:
    ratio = waves.cpu_s_each(ours) / waves.cpu_s_each(theirs)
    errors = waves.errors([*ours, *theirs])
    detail = f"{_describe(ours)} against {_describe(theirs)}; {errors} errors"
    return Result(name, f"≤ {target}×", f"{ratio:.3f}×", ratio <= target and not errors, detail)


def _describe(found: Sequence[waves.Wave]) -> str:
    cpu = f"{waves.cpu_s_each(found):.3f} s"
    if not found[0].answered:
        return cpu
    return f"{cpu} ({found[0].calls_per_debate:.0f} calls, {found[0].tokens_per_debate:,.0f} tokens)"
