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

CLIENTS = 100
OFFERED = 500
_CALL_S = rig.TTFT_S + (rig.TOKENS - 1) / rig.SPEED
_STEPS = len(schedule(load_panels()["pond"]))
# Every step and then the report, with no moderator's call: the models' own time along the chain of turns.
CRITICAL_PATH_S = (_STEPS + 1) * _CALL_S


@dataclass
class Wave:
    """Debates that were all started at once, and the CPU that they took."""

    replies: list[rig.Streamed]
    gateway_s: float
    shares: tuple[float, float, float]  # of one core: the gateway, the provider and the load generator

    @classmethod
    def of(cls, gateway: rig.Server, upstream: rig.Server, clients: int) -> "Wave":
        def clocks() -> tuple[float, ...]:
            return gateway.cpu_s(), upstream.cpu_s(), time.process_time(), time.perf_counter()

        before = clocks()
        replies = rig.offer(gateway.url, "innerpond", clients)
        gateway_s, provider_s, generator_s, wall_s = np.subtract(clocks(), before)
        shares = (gateway_s / wall_s, provider_s / wall_s, generator_s / wall_s)
        return cls(replies, gateway_s, shares)

    @property
    def answered(self) -> list[rig.Streamed]:
        return [reply for reply in self.replies if reply.is_whole]

    @property
    def p95_s(self) -> float:
        return float(np.percentile([reply.seconds for reply in self.answered], 95))

    @property
    def calls_per_debate(self) -> float:
        return mean(len(reply.account["calls"]) for reply in self.answered)

    @property
    def tokens_per_debate(self) -> float:
        totals: list[int] = []
        for reply in self.answered:
            totals.append(sum(call["completion_tokens"] for call in reply.account["calls"]))
        return mean(totals)


def measure(folder: Path, repeats: int, plot: Path) -> Iterator[Result]:
    results, waves = _under_load(folder, repeats, rig.SERVE)
    draw(waves, plot)
    yield from results


def behind_proxy(folder: Path, repeats: int) -> Iterator[Result]:
    results, _ = _under_load(folder, repeats, rig.BEHIND_PROXY)
    for result in results:
        name = result.measure[0].lower() + result.measure[1:]
        yield replace(result, measure=f"On a cluster: {name}")


def _under_load(
    folder: Path, repeats: int, command: Sequence[object]
) -> tuple[list[Result], dict[str, list[Wave]]]:
    with rig.provider(folder) as upstream, rig.gateway(folder, upstream, command) as gateway:
        rig.offer(gateway.url, "tier/small", 8)
        alone = [Wave.of(gateway, upstream, 1) for _ in range(repeats)]
        direct = rig.offer(upstream.url, "small", 1, repeats)
        providers_s = median(reply.first_token_s for reply in direct)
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
        calls = loaded[0].calls_per_debate
        tokens = loaded[0].tokens_per_debate

        token_s = debate_s / tokens
        litellm_s = peers.litellm_s_per_token(folder, upstream, CLIENTS, repeats)
        detail = f"{token_s * 1e6:.0f} µs against {litellm_s * 1e6:.0f}"
        yield at_most("CPU per upstream token, against LiteLLM's proxy", token_s / litellm_s, 0.25, detail)

        tokens_per_call = round(tokens / calls)
        autogen_s = peers.autogen_s_per_debate(upstream, round(calls), tokens_per_call, CLIENTS, repeats)
        detail = f"{debate_s:.2f} s against {autogen_s:.2f}, for {calls:.0f} calls and {tokens:,.0f} tokens"
        yield at_most("CPU per streamed debate, against AutoGen", debate_s / autogen_s, 0.2, detail)


def _alone(waves: Sequence[Wave], providers_s: float) -> Iterator[Result]:
    seconds = median(wave.p95_s for wave in waves)
    detail = f"{seconds:.2f} s against {CRITICAL_PATH_S:.2f}"
    yield at_most("One debate, against its critical path", seconds / CRITICAL_PATH_S, 1.03, detail)
    first_token_s = median(wave.answered[0].first_token_s for wave in waves)
    added_ms = (first_token_s - providers_s) * 1000
    yield Result("First token, above the provider's own", "≤ 50 ms", f"{added_ms:.0f} ms", added_ms <= 50)


def _loaded(waves: Sequence[Wave], alone_s: float) -> Result:
    ratio = median(wave.p95_s for wave in waves) / alone_s
    errors = sum(CLIENTS - len(wave.answered) for wave in waves)
    return Result(
        f"{CLIENTS} streamed debates at once, p95 against one alone",
        "≤ 1.15×, no errors",
        f"{ratio:.3f}×, {errors} errors",
        ratio <= 1.15 and not errors,
        _shares(waves),
    )


def _flooded(waves: Sequence[Wave], has_restarted: bool) -> Result:
    answered = median(len(wave.answered) for wave in waves)
    p95_s = median(wave.p95_s for wave in waves)
    errors = 0
    last_refusals_s = []
    for wave in waves:
        refusals_s = [reply.seconds for reply in wave.replies if reply.status == 429]
        errors += OFFERED - len(wave.answered) - len(refusals_s)
        last_refusals_s.append(max(refusals_s, default=0))
    slowest_s = median(last_refusals_s)
    return Result(
        f"{OFFERED} offered at once",
        "≥ 250 answered, the rest a quick 429, no restart",
        f"{answered:.0f} answered, the last 429 after {slowest_s:.1f} s, {int(has_restarted)} restarts",
        answered >= 250 and not errors and not has_restarted,
        f"{errors} errors; p95 {p95_s:.1f} s. {_shares(waves)}",
    )


def _shares(waves: Sequence[Wave]) -> str:
    gateway, provider, generator = np.median([wave.shares for wave in waves], axis=0)
    return f"Cores: gateway {gateway:.2f}, provider {provider:.2f}, load generator {generator:.2f}"


def _replicas(gateway: rig.Server) -> set[int]:
    return {process.pid for process in gateway.family() if rig.is_replica(process)}


def draw(waves: dict[str, list[Wave]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for clients, runs in waves.items():
        seconds = []
        for wave in runs:
            seconds += [reply.seconds for reply in wave.answered]
        axes.ecdf(seconds, label=clients)
    axes.axvline(CRITICAL_PATH_S, color="grey", linestyle=":", label="critical path")
    axes.set(
        xlabel="seconds for a debate (simulated provider)", ylabel="share of answered debates", xlim=(0, None)
    )
    axes.legend(title="At once", loc="upper left")
    figure.savefig(path, dpi=110)
