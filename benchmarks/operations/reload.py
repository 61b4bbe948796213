"""Changes a price, adds an endpoint and drains another, under load on Ray with two replicas."""

import asyncio
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import yaml

from benchmarks import tiers
from benchmarks.load import rig

_CLIENTS = 24
_PHASE_S = 12
# Of the large tier, in and out alike.
_OLD_PRICE = 10
_NEW_PRICE = 20


@dataclass(frozen=True)
class _Debate:
    """One request of the load."""

    began_at: float
    result: rig.Streamed

    def calls(self, endpoint: str) -> list[dict[str, Any]]:
        return [call for call in self.result.account.get("calls", ()) if call["endpoint"] == endpoint]

    @property
    def large_prices(self) -> set[int]:
        calls = [call for call in self.calls("large") if call["status"] == "ok"]
        return {
            round(1e6 * call["cost_usd"] / (call["prompt_tokens"] + call["completion_tokens"]))
            for call in calls
        }


def _configuration(upstream: rig.Server, large_price: int, mediums: tuple[str, ...]) -> str:
    endpoints = tiers.endpoints_config(upstream.url, {"small": (0, 0), "large": (large_price, large_price)})
    for name in mediums:
        endpoints[name] = tiers.endpoint_config(upstream.url, name, "medium", (0.5, 0.5))
    return yaml.safe_dump({"endpoints": endpoints, "serve": {"replicas": 2, "drain_s": 5}})


async def _measure(url: str, file: Path, changed: str) -> None:
    debates: list[_Debate] = []
    is_over = asyncio.Event()
    # A connection for each request, so that the kernel deals them to both replicas.
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(connector=connector, headers=rig.bearer()) as http:

        async def client() -> None:
            while not is_over.is_set():
                debates.append(_Debate(time.monotonic(), await rig.stream(http, url, "innerpond")))

        async def administer(method: str, path: str, body: object = None) -> tuple[float, Any]:
            await asyncio.sleep(_PHASE_S)
            sent_at = time.monotonic()
            async with http.request(method, f"{url}/v1/admin/{path}", json=body) as reply:
                return sent_at, await reply.json()

        clients = [asyncio.create_task(client()) for _ in range(_CLIENTS)]
        file.write_text(changed)
        reloaded_at, reload = await administer("POST", "reload")
        reload_s = time.monotonic() - reloaded_at
        drained_at, _ = await administer("PATCH", "endpoints/drained", {"enabled": False})
        file.write_text(f"{changed}limit: 3\n")
        _, refusal = await administer("POST", "reload")
        is_over.set()
        await asyncio.gather(*clients)

    at_old_price = [debate.began_at for debate in debates if _OLD_PRICE in debate.large_prices]
    on_drained = [debate.began_at + call["start_s"] for debate in debates for call in debate.calls("drained")]
    print(f"Debates: {len(debates)}. Failed: {sum(not debate.result.is_whole for debate in debates)}")
    followed = sum(replica["followed"] for replica in reload["replicas"])
    print(f"Replicas that followed: {followed}, in {reload_s:.1f} s")
    print(f"Needs a restart: {reload['needs_restart']}")
    print(f"The last debate at the old price began {max(at_old_price) - reloaded_at:+.1f} s from the reload")
    print(f"Debates at the new price: {sum(debate.large_prices == {_NEW_PRICE} for debate in debates)}")
    print(f"Calls to the added endpoint: {sum(len(debate.calls('added')) for debate in debates)}")
    print(f"The last call to the drained endpoint began {max(on_drained) - drained_at:+.1f} s from the drain")
    print(f"The broken file: {refusal['error']['message']}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, rig.provider(Path(name), speed=100, tokens=60) as upstream:
        file = Path(name) / "innerpond.yaml"
        file.write_text(_configuration(upstream, _OLD_PRICE, ("drained",)))
        with rig.running(rig.SERVE, "/readyz", file.parent, {"INNERPOND_API_KEY": rig.KEY}) as gateway:
            changed = _configuration(upstream, _NEW_PRICE, ("drained", "added"))
            asyncio.run(_measure(gateway.url, file, changed))


if __name__ == "__main__":
    main()
