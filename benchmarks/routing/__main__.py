"""Compares routing policies in simulated time, on recorded latencies and arrivals."""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.routing import scenarios
from benchmarks.routing.decision import decision_ms
from benchmarks.routing.trial import NO_DEADLINE_S, POLICIES, ROUTER, WITH_DEADLINE, Result, Trial, run_trial


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.routing", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds llmperf/ and azure-trace/")
    parser.add_argument("--panel", choices=("decide", "pond"), default="decide")
    parser.add_argument("--debates", type=int, default=1000)
    parser.add_argument("--stride", type=int, default=5, help="take every Nth arrival of the trace")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("routing.png"))
    flags = parser.parse_args()
    if not all((flags.data / name).is_dir() for name in ("llmperf", "azure-trace")):
        parser.error(f"{flags.data} lacks llmperf/ or azure-trace/; docs/routing.md says where to get them")
    arrivals = scenarios.arrivals(flags.data, flags.debates, flags.stride)
    print(f"One decision among 20 endpoints: {decision_ms():.3f} ms (median)")
    healthy = run_trial(Trial("healthy", ROUTER, flags.data, arrivals, flags.seed, flags.panel))
    deadline_s = 1.25 * healthy.percentile(50)
    span_s = arrivals[-1]
    print(f"{len(arrivals)} debates in {span_s:.0f} s. The deadline is {deadline_s:.1f} s.\n", flush=True)
    trials = []
    for scenario in scenarios.SCENARIOS:
        for policy in POLICIES:
            allowed_s = deadline_s if policy == WITH_DEADLINE else NO_DEADLINE_S
            trials.append(Trial(scenario, policy, flags.data, arrivals, flags.seed, flags.panel, allowed_s))
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(run_trial, trials))
    print_table(results, deadline_s)
    plot(results, flags.plot)


def print_table(results: Sequence[Result], deadline_s: float) -> None:
    print("| Scenario | Policy | Cents | Below tier | p50 s | p95 s | In time | Degraded | Turns |")
    print("|---|---|" + "--:|" * 7)
    first_policy = next(iter(POLICIES))
    for result in results:
        trial = result.trial
        cells = [
            trial.scenario if trial.policy == first_policy else "",
            trial.policy,
            f"{result.usd * 100:.2f}",
            f"{result.below_tier:.1%}",
            f"{result.percentile(50):.1f}",
            f"{result.percentile(95):.1f}",
            f"{result.in_time(deadline_s):.1%}",
            f"{result.degraded:.1%}",
            f"{result.turns:.1f}",
        ]
        print("| " + " | ".join(cells) + " |")


def plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((13, 6), layout="constrained")
    for number, scenario in enumerate(scenarios.SCENARIOS, 1):
        axes = figure.add_subplot(2, 4, number)
        shown = [result for result in results if result.trial.scenario == scenario]
        for result, marker in zip(shown, "s^vox", strict=True):
            label = f"{result.trial.policy} ({result.below_tier:.1%} below tier)"
            axes.scatter(result.usd * 100, result.percentile(95), s=60, marker=marker, alpha=0.8, label=label)
        axes.set(title=scenario, xlabel="cents per debate", ylabel="p95 latency (s)")
        axes.set_xlim(0, max(result.usd for result in shown) * 115)
        axes.set_ylim(0, max(result.percentile(95) for result in shown) * 1.9)
        axes.legend(fontsize=7, loc="upper left")
    panel = results[0].trial.panel
    figure.suptitle(f"Cost against latency for the panel {panel}, in simulated time on recorded latencies")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main()
