"""What a benchmark found."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Result:
    """One row of the table in docs/performance.md."""

    measure: str
    target: str
    found: str
    is_met: bool
    detail: str = ""
    part: str = ""  # where an opt-in part also measures a row of the default run: that row's own part


def at_most(measure: str, ratio: float, target: float, detail: str) -> Result:
    return Result(measure, f"≤ {target}×", f"{ratio:.3f}×", ratio <= target, detail)


def on_a_cluster(result: Result) -> Result:
    name = result.measure[0].lower() + result.measure[1:]
    return replace(result, measure=f"On a cluster: {name}")
