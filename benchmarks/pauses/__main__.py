"""The longest that one request, or one provider's reply, holds the gateway's event loop.

`python -m benchmarks.pauses [WORDS]` runs the cases whose names have those words. It fails if any is over.
"""

import asyncio
import sys

from benchmarks.pauses.cases import CASES
from benchmarks.pauses.rig import open_rig

MOST_PAUSE_S = 0.25


async def main(words: list[str]) -> int:
    cases = [case for case in CASES if all(word in case.name for word in words)]
    failures = 0
    worst_s = 0.0
    print("| Case | Status | Longest pause, CPU s | Peak memory, MB |\n|---|--:|--:|--:|")
    async with open_rig() as rig:
        for case in cases:
            result = await rig.run(case)
            has_failed = result.pause_s > MOST_PAUSE_S or result.status == 500
            failures += has_failed
            worst_s = max(worst_s, result.pause_s)
            name = f"**{case.name}**" if has_failed else case.name
            print(f"| {name} | {result.status} | {result.pause_s:.3f} | {result.peak_mb} |", flush=True)
    print(f"\n{len(cases)} cases, {failures} failed. The longest pause was {worst_s:.3f} s.")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
