"""Twenty tenants on two gateway processes, with deletions and a `kill -9`. Then usage against receipts."""

import asyncio
import json
import random
import time
import urllib.request
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import aiohttp
import yaml

from benchmarks import tiers
from benchmarks.load import rig
from innerpond.model import Receipt, Tier
from innerpond.transcript import Transcript
from innerpond_serving.store import debates, keys, tables
from innerpond_serving.store.database import Store

TENANTS = 20
LOAD_S = 12
_SETTLE_S = 60
_MODELS = ("innerpond", "innerpond/pond", "innerpond/auto", "tier/medium", "tier/large")
# Odd prices, so that costs have far more than nine decimals.
_PRICES: dict[Tier, tiers.Rates] = {
    "small": ("0", "0"),
    "medium": ("0.1512345678901234", "0.6"),
    "large": ("2.5", "10.000000007"),
}


class Load:
    """Each tenant's client, and the receipts of what they have deleted."""

    def __init__(self, store: Store, gateways: list[rig.Server]) -> None:
        self.store = store
        self.gateways = gateways
        self.receipts: dict[tuple[str, str], list[Receipt]] = defaultdict(list)
        self.counts: Counter[str] = Counter()

    async def run(self) -> None:
        stop_at = time.monotonic() + LOAD_S
        clients = asyncio.gather(*(self._client(f"team-{n:02}", stop_at) for n in range(TENANTS)))
        await asyncio.sleep(LOAD_S / 2)
        self.gateways.pop().process.kill()
        await clients

    def take_receipts(self, debate_id: str, tenant: str) -> None:
        for receipt in Transcript(self.store.read_now(debates.log, debate_id, False)).receipts:
            self.receipts[tenant, receipt.model].append(receipt)
            self.counts["calls"] += 1
            self.counts["cut off"] += receipt.status == "interrupted"
        self.counts["runs"] += 1

    async def _client(self, tenant: str, stop_at: float) -> None:
        rng = random.Random(tenant)
        secret = await self.store.write(keys.create, keys.Key(keys.new_id(), tenant, daily=100 * tables.NANO))
        async with aiohttp.ClientSession(headers=rig.bearer(secret)) as http:
            while time.monotonic() < stop_at:
                with suppress(aiohttp.ClientError):  # its gateway was killed
                    await self._ask(http, tenant, rng)

    async def _ask(self, http: aiohttp.ClientSession, tenant: str, rng: random.Random) -> None:
        url = rng.choice(self.gateways).url
        way = rng.choice(["plain", "stream", "background", "memory", "deleted", "deleted"])
        body = {
            "model": rng.choice(_MODELS),
            "messages": [{"role": "user", "content": rig.QUESTION}],
            "user": f"user-{rng.randrange(5)}",
            "stream": way == "stream",
            "innerpond": {"max_rounds": 1, "memory": "notes" if way == "memory" else None},
        }
        path = "/v1/debates" if way == "background" else "/v1/chat/completions"
        async with http.post(url + path, json=body) as reply:
            await reply.read()
        self.counts["refused or failed"] += not reply.ok
        if way == "background":
            await asyncio.sleep(1)
        elif way == "deleted" and reply.ok:
            debate_id = reply.headers["x-innerpond-debate-id"]
            await asyncio.to_thread(self.take_receipts, debate_id, tenant)
            async with http.delete(f"{self.gateways[0].url}/v1/debates/{debate_id}") as deletion:
                if not deletion.ok:
                    raise RuntimeError(await deletion.text())
            self.counts["deleted"] += 1


def measure(folder: Path, kind: str, url: str) -> bool:
    env = {"INNERPOND_API_KEY": rig.KEY, "INNERPOND_STORE": url}
    with rig.provider(folder, ttft_s=0.1, speed=500, tokens=60) as upstream, Store.open(url) as store:
        _configure(folder, upstream)
        with (
            rig.running(rig.WITHOUT_RAY, "/readyz", folder, env) as survivor,
            rig.running(rig.WITHOUT_RAY, "/readyz", folder, env) as victim,
        ):
            load = Load(store, [survivor, victim])
            asyncio.run(load.run())
            for row in _settled_rows(store):
                load.take_receipts(row.id, row.tenant)
            reported = _usage(survivor)

    expected = [_line(*groups, receipts) for groups, receipts in sorted(load.receipts.items())]
    wrong = sum(line not in reported for line in expected)
    counts = ", ".join(f"{count} {name}" for name, count in sorted(load.counts.items()))
    print(f"{kind:10}  {counts}")
    print(f"{kind:10}  {len(reported)} rows by tenant and model, {len(expected)} expected, {wrong} wrong")
    return reported == expected


def _configure(folder: Path, upstream: rig.Server) -> None:
    endpoints = tiers.endpoints_config(upstream.url, _PRICES)
    config = {"endpoints": endpoints, "memory": {"lexical_only": True}, "serve": {"lease_s": 4}}
    (folder / "innerpond.yaml").write_text(yaml.safe_dump(config))


def _settled_rows(store: Store) -> list[Any]:
    """The stored debates, once nothing runs and no work on memory has followed for two seconds."""
    query = tables.debates.select().order_by(tables.debates.c.id)
    before = None
    for _ in range(_SETTLE_S // 2):
        rows = list(store.read_now(lambda connection: connection.execute(query).all()))
        if rows == before and all(row.status != "running" for row in rows):
            return rows
        before = rows
        time.sleep(2)
    raise RuntimeError(f"debates were still running after {_SETTLE_S} s")


def _usage(gateway: rig.Server) -> list[dict[str, Any]]:
    url = f"{gateway.url}/v1/usage?group_by=tenant,model"
    request = urllib.request.Request(url, headers=rig.bearer())
    with urllib.request.urlopen(request, timeout=60) as reply:
        return list(json.load(reply, parse_float=Decimal)["data"])


def _line(tenant: str, model: str, receipts: list[Receipt]) -> dict[str, Any]:
    return {
        "tenant": tenant,
        "model": model,
        "calls": len(receipts),
        "prompt_tokens": sum(receipt.usage.prompt_tokens for receipt in receipts),
        "completion_tokens": sum(receipt.usage.completion_tokens for receipt in receipts),
        "cost_usd": sum(Fraction(receipt.cost_usd) for receipt in receipts),
    }
