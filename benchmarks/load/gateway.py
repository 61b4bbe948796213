"""The gateway on Ray Serve: alone, under load, overloaded, and against its peers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.load import peers, rig
from benchmarks.load.results import Result, at_most, on_a_cluster
from benchmarks.load.waves import Wave, against_one_alone, describe_shares
from innerpond.panels.library import load_panels
from innerpond.planning.schedule import schedule

CLIENTS = 100
OFFERED = 500
_CALL_S = rig.TTFT_S + (rig.TOKENS - 1) / rig.SPEED
_STEPS = len(schedule(load_panels()["pond"]))
# Every step and then the report, with no moderator's call: the models' own time along the chain of turns.
CRITICAL_PATH_S = (_STEPS + 1) * _CALL_S


def measure(folder: Path, repeats: int, plot: Path) -> Iterator[Result]:
    results, waves = _under_load(folder, repeats, rig.SERVE, "at-once")
    draw(waves, plot)
    yield from results


def behind_proxy(folder: Path, repeats: int) -> Iterator[Result]:
    results, _ = _under_load(folder, repeats, rig.BEHIND_PROXY, "proxy")
    yield from map(on_a_cluster, results)


def _under_load(
    folder: Path, repeats: int, command: Sequence[object], default_part: str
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
            replace(against_one_alone(loaded, median(wave.p95_s for wave in alone)), part=default_part),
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
        f"{errors} errors; p95 {p95_s:.1f} s. {describe_shares(waves)}",
    )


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
