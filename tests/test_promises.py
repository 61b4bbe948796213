"""Caps, limits and receipts under every kind of fault at once. INNERPOND_TEST_CASES sets how many cases."""

import asyncio
import os
import random
import re
from collections import Counter, defaultdict
from contextlib import suppress
from decimal import Decimal

import pytest

from benchmarks import virtual
from innerpond.panels.schema import Panel
from innerpond.request import Request
from innerpond.transcript import Transcript
from innerpond_router.simulator.provider import FAILURES, Behaviour, SimulatedProvider
from innerpond_serving.config import Config, resolved
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Caller, Options, RunRequest
from innerpond_serving.store import debates, keys, quota, tables, usage_report
from innerpond_serving.store.database import Store
from innerpond_serving.store.tables import NANO
from innerpond_serving.wiring import endpoints_of
from tests.harness import prompt
from tests.production.world import FaultyStore, service_on

CASES = int(os.environ.get("INNERPOND_TEST_CASES", 60))
FIRST_SEED = int(os.environ.get("INNERPOND_TEST_FIRST_SEED", 0))
PRICE = {"input": 1, "output": 10}
ENDPOINTS = {
    "plain": {"provider": "openai-compatible", "tier": "medium", "max_concurrency": 2},
    "thinker": {"provider": "openai", "tier": "large", "reasoning_tokens": 300},
}
ARGUES = {"mission": "Argue.", "max_tokens": 100}
WRITES = {"duty": "report", "mission": "Write.", "max_tokens": 400}
DUO = Panel(name="duo", rounds=1, optional_turns=False, roles={"a": ARGUES, "b": ARGUES, "w": WRITES})


class Case:
    def __init__(self, seed, config, store):
        self.rng, self.config, self.store = random.Random(seed), config, store
        rng = self.rng
        self.fault_rate = rng.choice([0, 0.3, 0.6])
        self.store_fault_rate = rng.choice([0, 0.05, 0.2])
        self.provider = SimulatedProvider(self.behave, seed, keep=None)
        self.asked = []  # the number of the request behind each entry in the ledger
        self.requests = []
        self.refused = set()
        self.keys = [
            keys.Key(keys.new_id(), tenant, daily=int(rng.choice([0.004, 0.015, 0.05]) * NANO))
            for tenant in "ab"
        ]
        for key in self.keys:
            store.write_now(keys.create, key)

    def behave(self, body):
        rng = self.rng
        self.asked.append(int(re.search(r"Question (\d+)", prompt(body))[1]))
        ways = {"ttft_s": rng.choice([0.05, 0.3]), "tokens_per_s": 1000, "tokens": rng.choice([30, 90])}
        if body["model"] == "thinker" and body.get("reasoning_effort") != "none":
            ways["thinking_tokens"] = rng.choice([0, 250, 5000])
        if rng.random() < self.fault_rate:
            ways |= rng.choice(
                [
                    {"failure": rng.choice(FAILURES)},
                    {"claimed_tokens": rng.choice([0, 2**32 - 1, 10**15])},
                    {"ignores_limit": True, "tokens": 3000, "thinking_tokens": 0},
                ]
            )
        return Behaviour(**ways)

    async def client(self, service):
        rng = self.rng
        await asyncio.sleep(rng.uniform(0, 0.3))
        number = len(self.requests)
        options = Options(
            max_cost_usd=Decimal(rng.choice(["0.003", "0.01", "0.03"])),
            deadline_s=rng.choice([1, 3]),
            panel=DUO if rng.random() < 0.3 else None,
        )
        request = RunRequest(
            Request(f"Question {number} is whether to move.", max_tokens=None if options.panel else 150),
            "innerpond" if options.panel else rng.choice(["tier/medium", "tier/large"]),
            options,
            Caller(rng.choice(self.keys)),
            is_background=rng.random() < 0.5,
        )
        self.requests.append(request)
        try:
            if request.is_background:
                debate_id = await service.start_in_background(request)
            else:
                debate_id = (await service.start(request)).id
        except RequestError:
            if not service.store.is_dead:
                self.refused.add(number)
            return
        with suppress(RequestError):
            if rng.random() < 0.3:
                await asyncio.sleep(rng.uniform(0, 0.4))
                await service.cancel(debate_id, request.caller)
                if rng.random() < 0.5:
                    await service.resume(debate_id, request.caller, "", is_background=True)

    async def live(self, clients, crashes):
        """One replica, from its start until it crashes or has nothing left to do."""
        store = FaultyStore(self.store, self.rng)
        with suppress(RequestError):
            async with service_on(self.config, store, self.provider, self.rng) as service:
                store.fault_rate = self.store_fault_rate
                tasks = [asyncio.create_task(self.client(service)) for _ in range(clients)]
                await asyncio.sleep(self.rng.uniform(0.05, 1))
                store.is_dead = crashes
                store.fault_rate = 0
                if crashes:
                    for task in tasks:
                        task.cancel()
                    return
                await asyncio.gather(*tasks)
                async with asyncio.timeout(120):
                    while service.replica.active or self.running():
                        await asyncio.sleep(0.2)

    def running(self):
        return [row for row in self.store.read_now(debates.recent, None) if row.status == "running"]

    def run(self):
        crashes = self.rng.choice([0, 0, 1, 2])
        for life in range(crashes + 1):
            virtual.run(self.live(clients=4 if life == 0 else 1, crashes=life < crashes))
            self.store.write_now(lambda connection: connection.execute(tables.replicas.delete()))


def check(case, prices):
    store = case.store
    ledger = defaultdict(list)
    for number, entry in zip(case.asked, case.provider.recent, strict=True):
        if entry.prompt_tokens:
            ledger[number].append(entry)
    assert not case.refused & set(case.asked)

    rows = store.read_now(lambda connection: connection.execute(tables.debates.select()).all())
    assert not any(row.status == "running" or row.reserved for row in rows)
    spent, billed = Counter(), Counter()
    for row in rows:
        transcript = Transcript(store.read_now(debates.log, row.id))
        number = int(row.title.split()[1])
        entries = ledger.pop(number, [])
        usd = sum(prices[entry.model].cost(entry.usage) for entry in entries)
        assert usd <= transcript.held_usd <= case.requests[number].options.max_cost_usd
        assert not transcript.open_calls
        spent[row.key_id] += usd
        billed[row.key_id] += quota.nano(transcript.cost_usd)

        unmatched = Counter((entry.model, entry.usage) for entry in entries)
        for receipt in transcript.receipts:
            if receipt.cost_usd and not receipt.estimated:
                assert unmatched[receipt.model, receipt.usage] > 0, receipt
                assert receipt.cost_usd == prices[receipt.model].cost(receipt.usage)
                unmatched[receipt.model, receipt.usage] -= 1
        assert unmatched.total() <= sum(receipt.estimated for receipt in transcript.receipts)
    assert not ledger

    for key in case.keys:
        on_the_bill, unconfirmed = (
            store.read_now(query, key.id)[0] for query in (quota.spent, quota.unconfirmed)
        )
        assert on_the_bill == billed[key.id]
        assert spent[key.id] * NANO <= on_the_bill + unconfirmed
        assert spent[key.id] * NANO <= key.daily


def check_usage(case):
    """The ledger holds the earlier cases' keys too, whose debates have been deleted."""
    store = case.store
    expected = defaultdict(Counter)
    for row in store.read_now(lambda connection: connection.execute(tables.debates.select()).all()):
        for receipt in Transcript(store.read_now(debates.log, row.id)).receipts:
            expected[row.tenant, row.key_id, receipt.model].update(
                calls=1,
                prompt_tokens=receipt.usage.prompt_tokens,
                completion_tokens=receipt.usage.completion_tokens,
                cost_usd=receipt.cost_usd,
            )
    found = {}
    for line in store.read_now(usage_report.report, usage_report.UsageQuery(("tenant", "key", "model"))):
        if line["key"] in [key.id for key in case.keys]:
            groups = line.pop("tenant"), line.pop("key"), line.pop("model")
            found[groups] = Counter(line)
    assert found == expected


@pytest.mark.timeout(3600)
def test_the_promises_hold_under_faults(tmp_path):
    endpoints = {
        name: {"model": name, "base_url": "http://127.0.0.1", "price": PRICE, **more}
        for name, more in ENDPOINTS.items()
    }
    settings = {"endpoints": endpoints, "memory": {"lexical_only": True}, "serve": {"lease_s": 2}}
    config = resolved(Config.model_validate(settings), tmp_path)
    prices = {endpoint.model: endpoint.price for endpoint in endpoints_of(config, {})}
    seen = Counter()
    with Store.open(config.store) as store:
        for seed in range(FIRST_SEED, FIRST_SEED + CASES):
            case = Case(seed, config, store)
            try:
                case.run()
                check(case, prices)
                check_usage(case)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            for row in store.read_now(debates.recent, None):
                seen.update(
                    receipt.status for receipt in Transcript(store.read_now(debates.log, row.id)).receipts
                )
            store.write_now(lambda connection: connection.execute(tables.debates.delete()))
    print(seen)
    assert seen.keys() >= {"ok", "cancelled", "interrupted", "cut"}
