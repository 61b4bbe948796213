"""Two gateways on one store, saturated against a provider that enforces 600 requests a minute.

    python -m benchmarks.operations.rate_limit

The provider is as strict as any: it allows 600 in any minute and 10 in each second, and sends no rate-limit
headers. Both gateways are kept busy with debates at first, and then only one of them.
"""

import asyncio
import sys
import tempfile
import time
from collections import Counter, deque
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import yaml

from benchmarks import tiers
from benchmarks.load import rig
from innerpond_router.simulator.provider import Behaviour, Body, SimulatedProvider
from innerpond_router.simulator.server import serve

RPM = 600
BOTH_BUSY_S = 90
ONE_BUSY_S = 45
CLIENTS = 20  # of each gateway
LEAST_USED = 0.85
MOST_REFUSED = 0.01
_REPLY = Behaviour(ttft_s=0.2, tokens_per_s=200, tokens=40)


class Enforcer:
    """Decides which calls the provider takes, and notes when each came."""

    def __init__(self) -> None:
        self.taken: list[float] = []
        self.refused: list[float] = []
        self._last_minute: deque[float] = deque()
        self._by_second: Counter[int] = Counter()

    def behave(self, _: Body) -> Behaviour:
        now = time.monotonic()
        while self._last_minute and self._last_minute[0] <= now - 60:
            self._last_minute.popleft()
        if len(self._last_minute) >= RPM or self._by_second[int(now)] >= RPM // 60:
            self.refused.append(now)
            return Behaviour(failure="429")
        self._last_minute.append(now)
        self._by_second[int(now)] += 1
        self.taken.append(now)
        return _REPLY

    def shares(self, start: float, end: float) -> tuple[float, float]:
        """The share of the limit that was used, and the share of calls that got a 429."""
        taken = sum(start <= at < end for at in self.taken)
        refused = sum(start <= at < end for at in self.refused)
        return taken / (RPM * (end - start) / 60), refused / max(1, taken + refused)


def _configure(folder: Path, provider_url: str) -> None:
    endpoint = tiers.endpoint_config(provider_url, "limited", "medium", tiers.PRICES["medium"]) | {"rpm": RPM}
    config = {"endpoints": {"limited": endpoint}, "memory": {"lexical_only": True}, "serve": {"drain_s": 0}}
    (folder / "innerpond.yaml").write_text(yaml.safe_dump(config))


async def _keep_busy(url: str, seconds: float, endings: Counter[bool]) -> None:
    """Debates that are still running when the time is up are hung up on."""
    async with aiohttp.ClientSession(headers=rig.bearer()) as http:

        async def client() -> None:
            while True:
                debate = await rig.stream(http, url, "innerpond")
                endings[debate.is_whole] += 1
                if not debate.is_whole:
                    await asyncio.sleep(1)

        clients = [asyncio.create_task(client()) for _ in range(CLIENTS)]
        await asyncio.sleep(seconds)
        for task in clients:
            task.cancel()
        await asyncio.wait(clients)


async def _measure(folder: Path) -> bool:
    enforcer = Enforcer()
    endings: Counter[bool] = Counter()
    async with serve(SimulatedProvider(enforcer.behave)) as provider_url:
        _configure(folder, provider_url)
        with ExitStack() as gateways:
            env = {"INNERPOND_API_KEY": rig.KEY}
            first = gateways.enter_context(rig.running(rig.WITHOUT_RAY, "/readyz", folder, env))
            second = gateways.enter_context(rig.running(rig.WITHOUT_RAY, "/readyz", folder, env))
            start = time.monotonic()
            await asyncio.gather(
                _keep_busy(first.url, BOTH_BUSY_S + ONE_BUSY_S, endings),
                _keep_busy(second.url, BOTH_BUSY_S, endings),
            )
    middle = start + BOTH_BUSY_S
    end = middle + ONE_BUSY_S
    is_met = True
    spans = {"Both busy": (start, middle), "One busy": (middle, end), "In all": (start, end)}
    for name, span in spans.items():
        used, refused = enforcer.shares(*span)
        is_met &= used >= LEAST_USED and refused < MOST_REFUSED
        print(f"{name:9}  {used:.1%} of the limit was used, and {refused:.2%} of calls got a 429")
    print(
        f"Targets: at least {LEAST_USED:.0%}, and under {MOST_REFUSED:.0%}. {'Met' if is_met else 'Missed'}."
    )
    calls = len(enforcer.taken) + len(enforcer.refused)
    print(f"{calls} calls; {endings[True]} debates ended whole, and {endings[False]} failed.")
    return is_met


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(_measure(Path(folder))) else 1)


if __name__ == "__main__":
    main()
