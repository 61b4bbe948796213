"""The CPU for each token of a plain stream, against TensorZero's."""

from collections.abc import Iterator

from benchmarks.load import peers, rig, waves
from benchmarks.load.results import Result
from benchmarks.load.testbed import Testbed, in_turns

TARGET = 1.25
_OURS = "tier/large"


def measure(testbed: Testbed) -> Iterator[Result]:
    testbed.start({"ours"})
    with peers.tensorzero(testbed.folder, testbed.upstream) as peer:
        servers = {_OURS: testbed.gateways["ours"], peers.TENSORZERO_MODEL: peer}
        found: dict[str, list[waves.Wave]] = {model: [] for model in servers}
        for model, server in servers.items():
            rig.offer(server.url, model, testbed.clients)  # so that both have their connections open
        for model in in_turns(list(servers), testbed.repeats):
            found[model].append(waves.Wave.of(servers[model], testbed.upstream, testbed.clients, model))
    ours = found[_OURS]
    theirs = found[peers.TENSORZERO_MODEL]
    our_s = waves.cpu_s_each(ours) / rig.TOKENS
    their_s = waves.cpu_s_each(theirs) / rig.TOKENS
    errors = waves.errors([*ours, *theirs])
    yield Result(
        "CPU for each token of a `tier/*` stream, against TensorZero's",
        f"≤ {TARGET}×",
        f"{our_s / their_s:.3f}×",
        our_s / their_s <= TARGET and not errors,
        f"{our_s * 1e6:.0f} µs against {their_s * 1e6:.0f}; {errors} errors",
    )
