"""What a benchmark found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """One row of the table in docs/performance.md."""

    measure: str
    target: str
    found: str
    is_met: bool | None  # None where there is no target
    detail: str = ""

    def as_row(self) -> str:
        verdict = " (**missed**)" if self.is_met is False else ""
        return f"| {self.measure} | {self.target} | {self.found}{verdict} | {self.detail} |"


def at_most(measure: str, ratio: float, target: float, detail: str) -> Result:
    return Result(measure, f"≤ {target}×", f"{ratio:.3f}×", ratio <= target, detail)
