"""The servers of the default run, and the measurements that several of its rows share."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal, TypeVar, get_args

from benchmarks.load import release, rig
from benchmarks.load.waves import Wave

T = TypeVar("T")
Host = Literal["ours", "release", "proxy"]

# The same for every gateway, and so high that only CPU limits the search for a sustained rate.
PLACES = 2048
SLOTS = 8192
_APART_S = 0.23  # between debates that stand for one alone, so that their steps do not coincide
_LONGEST_SETTLING_S = 30


@dataclass(frozen=True)
class Side:
    """One side of a comparison: a gateway, the model that it is asked for, and the panel that must run."""

    host: Host
    model: str
    panel: str


DEFAULT = Side("ours", "innerpond", "decide")
RELEASE = Side("release", "innerpond", "pond")
POND = Side("ours", "innerpond/pond", "pond")
PROXIED = Side("proxy", "innerpond/pond", "pond")


class Testbed:
    """One provider and the gateways before it. Only one gateway is under load at a time."""

    def __init__(self, folder: Path, upstream: rig.Server, clients: int, repeats: int) -> None:
        self.folder = folder
        self.upstream = upstream
        self.clients = clients
        self.repeats = repeats
        self.gateways: dict[Host, rig.Server] = {}
        self.alone_s: dict[Side, float] = {}
        self.waves: dict[Side, list[Wave]] = {}
        self._exits: dict[Host, ExitStack] = {host: ExitStack() for host in get_args(Host)}

    def measure(self, sides: Sequence[Side]) -> None:
        """An idle Ray takes a tenth of a core, so the gateway behind the proxy has its waves to itself."""
        direct = [side for side in sides if side != PROXIED]
        if PROXIED in sides:
            self.start({"proxy"})
            self._run_waves([PROXIED])
        self.start({side.host for side in direct})
        with timed("one alone"):
            self.alone_s = asyncio.run(self._time_alone(sides))
        self.stop("proxy")
        self._run_waves(direct)

    def start(self, hosts: set[Host]) -> None:
        """Starts those gateways that are not yet running, side by side."""

        def start_one(host: Host) -> None:
            server = self._exits[host].enter_context(_gateway(host, self.folder / host, self.upstream))
            asyncio.run(_warm_up(server))
            self.gateways[host] = server

        missing = sorted(hosts - self.gateways.keys())
        if missing:
            with timed(f"starting {' and '.join(missing)}"), ThreadPoolExecutor() as pool:
                list(pool.map(start_one, missing))

    def stop(self, host: Host) -> None:
        self._exits[host].close()
        self.gateways.pop(host, None)

    def settle(self) -> None:
        """Waits until abandoned debates have stopped calling the provider."""
        for _ in range(_LONGEST_SETTLING_S):
            time.sleep(1)
            if not self.upstream.get("/ledger")["running"]:
                return
        raise RuntimeError("Abandoned debates are still running, and would disturb what comes next.")

    def _run_waves(self, sides: Sequence[Side]) -> None:
        for side in in_turns(sides, self.repeats):
            with timed(f"a wave of `{side.panel}` on {side.host}"):
                wave = Wave.of(self.gateways[side.host], self.upstream, self.clients, side.model)
            self.waves.setdefault(side, []).append(wave)

    async def _time_alone(self, sides: Sequence[Side]) -> dict[Side, float]:
        """These debates overlap, since a few leave the servers all but idle."""
        order = list(in_turns(sides, self.repeats))
        times: dict[Side, list[float]] = {side: [] for side in sides}
        async with rig.client() as http:

            async def debate(number: int, side: Side) -> None:
                await asyncio.sleep(number * _APART_S)
                reply = await rig.stream(http, self.gateways[side.host].url, side.model)
                if not reply.is_in_full or reply.account["panel"] != side.panel:
                    raise RuntimeError(f"{side} did not run in full on an idle server: {reply}")
                times[side].append(reply.seconds)

            await asyncio.gather(*(debate(number, side) for number, side in enumerate(order)))
        return {side: median(seconds) for side, seconds in times.items()}


def in_turns(sides: Sequence[T], repeats: int) -> Iterator[T]:
    """Forwards and then backwards, so that a machine's drift favours no side."""
    for number in range(repeats):
        yield from reversed(sides) if number % 2 else sides


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"[{name}: {time.perf_counter() - began:.0f} s]", flush=True)


@contextmanager
def opened(folder: Path, clients: int, repeats: int) -> Iterator[Testbed]:
    with rig.provider(folder) as upstream, ExitStack() as exits:
        testbed = Testbed(folder, upstream, clients, repeats)
        for host in get_args(Host):
            exits.callback(testbed.stop, host)
        yield testbed


async def _warm_up(server: rig.Server) -> None:
    """A first debate is slow, and as "one alone" it would flatter every ratio. These are the shortest."""
    url = f"{server.url}/v1/chat/completions"
    body = {
        "stream": True,
        "messages": [{"role": "user", "content": rig.QUESTION}],
        "innerpond": {"max_rounds": 0},
    }
    async with rig.client() as http:

        async def debate(model: str) -> None:
            async with http.post(url, json=body | {"model": model}, raise_for_status=True) as reply:
                await reply.read()

        await asyncio.gather(debate("innerpond"), debate("innerpond/pond"))


def _gateway(host: Host, folder: Path, upstream: rig.Server) -> AbstractContextManager[rig.Server]:
    folder.mkdir()
    if host == "release":
        return release.gateway(folder, upstream, SLOTS, PLACES)
    command = rig.BEHIND_PROXY if host == "proxy" else rig.SERVE
    return rig.gateway(folder, upstream, command, SLOTS, PLACES, panel=None)
