"""The gateway on Ray Serve: alone, under load, overloaded, and against its peers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks.load import peers, rig
from benchmarks.load.results import Result, at_most
from innerpond.panels.library import load_panels
from innerpond.planning.schedule import schedule

CLIENTS, OFFERED = 100, 500
# Every step and then the report, with no moderator's call: the models' own time along the chain of turns.
CRITICAL_PATH_S = (len(schedule(load_panels()["pond"])) + 1) * (rig.TTFT_S + (rig.TOKENS - 1) / rig.SPEED)


@dataclass
class Wave:
    replies: list[rig.Streamed]
    gateway_s: float
    shares: tuple[float, float, float]  # of one core: the gateway, the provider and the load generator

    @classmethod
    def of(cls, gateway: rig.Server, upstream: rig.Server, clients: int) -> "Wave":
        def clocks() -> tuple[float, ...]:
            return gateway.cpu_s(), upstream.cpu_s(), time.process_time(), time.perf_counter()

        before = clocks()
        replies = rig.offer(gateway.url, "innerpond", clients)
        ours, theirs, own, wall = np.subtract(clocks(), before)
        return cls(replies, ours, (ours / wall, theirs / wall, own / wall))

    @property
    def answered(self) -> list[rig.Streamed]:
        return [reply for reply in self.replies if reply.is_whole]

    @property
    def p95_s(self) -> float:
        return float(np.percentile([reply.seconds for reply in self.answered], 95))

    def per_debate(self, field: str | None = None) -> float:
        calls = [reply.account["calls"] for reply in self.answered]
        return mean(sum(call[field] if field else 1 for call in made) for made in calls)


def measure(folder: Path, repeats: int, plot: Path) -> Iterator[Result]:
    results, waves = _under_load(folder, repeats, rig.SERVE)
    draw(waves, plot)
    yield from results


def behind_proxy(folder: Path, repeats: int) -> Iterator[Result]:
    for result in _under_load(folder, repeats, rig.BEHIND_PROXY)[0]:
        yield replace(result, measure=f"On a cluster: {result.measure[0].lower()}{result.measure[1:]}")


def _under_load(
    folder: Path, repeats: int, command: Sequence[object]
) -> tuple[list[Result], dict[str, list[Wave]]]:
    with rig.provider(folder) as upstream, rig.gateway(folder, upstream, command) as gateway:
        rig.offer(gateway.url, "tier/small", 8)
        alone = [Wave.of(gateway, upstream, 1) for _ in range(repeats)]
        providers_s = median(reply.first_token_s for reply in rig.offer(upstream.url, "small", 1, repeats))
        processes = _replicas(gateway)
        loaded = [Wave.of(gateway, upstream, CLIENTS) for _ in range(repeats)]
        flooded = [Wave.of(gateway, upstream, OFFERED) for _ in range(repeats)]
        results = [
            *_alone(alone, providers_s),
            _loaded(loaded, median(wave.p95_s for wave in alone)),
            _flooded(flooded, has_restarted=_replicas(gateway) != processes),
        ]
    return results, {"1": alone, str(CLIENTS): loaded, f"{OFFERED} offered": flooded}


def against_peers(folder: Path, repeats: int) -> Iterator[Result]:
    with rig.provider(folder) as upstream:
        with rig.gateway(folder, upstream) as gateway:
            rig.offer(gateway.url, "tier/small", 8)
            loaded = [Wave.of(gateway, upstream, CLIENTS) for _ in range(repeats)]
        debate_s = median(wave.gateway_s / CLIENTS for wave in loaded)
        calls, tokens = loaded[0].per_debate(), loaded[0].per_debate("completion_tokens")
        theirs = peers.litellm_s_per_token(folder, upstream, CLIENTS, repeats)
        detail = f"{debate_s / tokens * 1e6:.0f} µs against {theirs * 1e6:.0f}"
        yield at_most(
            "CPU per upstream token, against LiteLLM's proxy", debate_s / tokens / theirs, 0.25, detail
        )
        theirs = peers.autogen_s_per_debate(upstream, round(calls), round(tokens / calls), CLIENTS, repeats)
        detail = f"{debate_s:.2f} s against {theirs:.2f}, for {calls:.0f} calls and {tokens:,.0f} tokens"
        yield at_most("CPU per streamed debate, against AutoGen", debate_s / theirs, 0.2, detail)


def _alone(waves: Sequence[Wave], providers_s: float) -> Iterator[Result]:
    seconds = median(wave.p95_s for wave in waves)
    detail = f"{seconds:.2f} s against {CRITICAL_PATH_S:.2f}"
    yield at_most("One debate, against its critical path", seconds / CRITICAL_PATH_S, 1.03, detail)
    added_ms = (median(wave.answered[0].first_token_s for wave in waves) - providers_s) * 1000
    yield Result("First token, above the provider's own", "≤ 50 ms", f"{added_ms:.0f} ms", added_ms <= 50)


def _loaded(waves: Sequence[Wave], alone_s: float) -> Result:
    ratio, errors = median(w.p95_s for w in waves) / alone_s, sum(CLIENTS - len(w.answered) for w in waves)
    return Result(
        f"{CLIENTS} streamed debates at once, p95 against one alone",
        "≤ 1.15×, no errors",
        f"{ratio:.3f}×, {errors} errors",
        ratio <= 1.15 and not errors,
        _shares(waves),
    )


def _flooded(waves: Sequence[Wave], has_restarted: bool) -> Result:
    answered = median(len(wave.answered) for wave in waves)
    refused = [[reply.seconds for reply in wave.replies if reply.status == 429] for wave in waves]
    others = sum(
        OFFERED - len(wave.answered) - len(times) for wave, times in zip(waves, refused, strict=True)
    )
    slowest_s = median(max(times, default=0) for times in refused)
    return Result(
        f"{OFFERED} offered at once",
        "≥ 250 answered, the rest a quick 429, no restart",
        f"{answered:.0f} answered, the last 429 after {slowest_s:.1f} s, {int(has_restarted)} restarts",
        answered >= 250 and not others and not has_restarted,
        f"{others} errors; p95 {median(wave.p95_s for wave in waves):.1f} s. {_shares(waves)}",
    )


def _shares(waves: Sequence[Wave]) -> str:
    ours, theirs, own = np.median([wave.shares for wave in waves], axis=0)
    return f"Cores: gateway {ours:.2f}, provider {theirs:.2f}, load generator {own:.2f}"


def _replicas(gateway: rig.Server) -> set[int]:
    return {process.pid for process in gateway.family() if "ServeReplica" in " ".join(process.cmdline())}


def draw(waves: dict[str, list[Wave]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for clients, runs in waves.items():
        axes.ecdf([reply.seconds for wave in runs for reply in wave.answered], label=clients)
    axes.axvline(CRITICAL_PATH_S, color="grey", linestyle=":", label="critical path")
    axes.set(
        xlabel="seconds for a debate (simulated provider)", ylabel="share of answered debates", xlim=(0, None)
    )
    axes.legend(title="At once", loc="upper left")
    figure.savefig(path, dpi=110)
