"""The default debates a minute that one replica sustains, against the release's."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from benchmarks.load import ramp, rig
from benchmarks.load.results import Result
from benchmarks.load.testbed import DEFAULT, RELEASE, Side, Testbed, in_turns
from benchmarks.load.waves import MOST_SLOWDOWN

TARGET = 2
FIRST_SHARE = 0.7


def measure(testbed: Testbed, searches: int, first_share: float) -> Iterator[Result]:
    found: dict[Side, list[ramp.Found]] = {DEFAULT: [], RELEASE: []}
    for side in in_turns(list(found), searches):
        found[side].append(_search(testbed, side, first_share))
    yield compare(found[DEFAULT], found[RELEASE])


def compare(ours: Sequence[ramp.Found], theirs: Sequence[ramp.Found]) -> Result:
    name = f"Default debates a minute with p95 within {MOST_SLOWDOWN}× of one alone, against the release's"
    target = f"≥ {TARGET}×, no errors"
    detail = f"{_describe(ours)} against {_describe(theirs)}. Searches on each side: {len(ours)}"
    both = [*ours, *theirs]
    # With only a lower bound on the release's rate, the ratio would flatter this code.
    is_release_bounded = all(found.ending != "out of time" for found in theirs)
    if not is_release_bounded or not all(found.per_minute for found in both):
        return Result(name, target, "not found", False, f"{detail}. Try another `--first-share`")
    ratio = _per_minute(ours) / _per_minute(theirs)
    has_errors = any(found.ending == "an error" for found in both)
    errors = "with errors" if has_errors else "0 errors"
    return Result(name, target, f"{ratio:.2f}×, {errors}", ratio >= TARGET and not has_errors, detail)


def _search(testbed: Testbed, side: Side, first_share: float) -> ramp.Found:
    gateway = testbed.gateways[side.host]
    first_per_minute = first_share * _per_minute_on_a_core(testbed, side)
    alone_s = testbed.alone_s[side]

    async def main() -> ramp.Found:
        async with rig.client() as http:

            async def debate() -> bool:
                return (await rig.stream(http, gateway.url, side.model)).is_in_full

            return await ramp.search(debate, alone_s, first_per_minute)

    def clocks() -> tuple[float, float, float]:
        return gateway.cpu_s(), testbed.upstream.cpu_s(), time.perf_counter()

    before = clocks()
    found = asyncio.run(main())
    gateway_s, provider_s, wall_s = np.subtract(clocks(), before)
    print(
        f"{side.host}: from {first_per_minute:.0f} a minute to {found.per_minute:.0f}, then {found.ending}, "
        f"in {wall_s:.0f} s. Cores: gateway {gateway_s / wall_s:.2f}, provider {provider_s / wall_s:.2f}",
        flush=True,
    )
    testbed.settle()
    return found


def _per_minute_on_a_core(testbed: Testbed, side: Side) -> float:
    """The rate at which the gateway or the provider would fill a core, going by the waves."""
    busier_s = median(max(wave.gateway_s, wave.provider_s) for wave in testbed.waves[side])
    return 60 * testbed.clients / busier_s


def _per_minute(searches: Sequence[ramp.Found]) -> float:
    return median(found.per_minute for found in searches)


def _describe(searches: Sequence[ramp.Found]) -> str:
    is_lower_bound = any(found.ending == "out of time" for found in searches)
    rate = f"{_per_minute(searches):.0f}"
    return f"at least {rate}" if is_lower_bound else rate
