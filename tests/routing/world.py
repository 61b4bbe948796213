"""A router over a simulated provider, in simulated time."""

import asyncio
import functools
import random
from decimal import Decimal

from benchmarks import virtual
from innerpond.model import Call, Message, Terms
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.endpoints.prices import Price
from innerpond_router.router import Router
from innerpond_router.session import Session
from innerpond_router.simulator.provider import Behaviour, SimulatedProvider
from tests.harness import PRICES, QUESTION

POND, DECIDE, COUNCIL = (load_panels()[name] for name in ("pond", "decide", "council"))
USUAL = Behaviour()


def in_simulated_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        return virtual.run(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


def endpoint(name, **changes):
    """`s1`, `m2`, `l1`: the first letter is the tier."""
    tier = {"s": "small", "m": "medium", "l": "large"}[name[0]]
    price = Price(*(Decimal(str(rate)) for rate in PRICES[tier]))
    return Endpoint(**{"name": name, "tier": tier, "model": name, "base_url": "", "price": price} | changes)


class World:
    def __init__(self, *endpoints, seed=0, **provider):
        self.endpoints = [endpoint(e) if isinstance(e, str) else e for e in endpoints]
        self.behaviours = {}
        self.behave = lambda body: self.behaviours.get(body["model"], USUAL)
        self.provider = SimulatedProvider(lambda body: self.behave(body), seed, keep=None, **provider)
        self.router = Router(self.endpoints, virtual.DirectTransport(self.provider), rng=random.Random(seed))

    def session(self, cap="10", deadline_s=3600, tenant="", **terms):
        return Session(self.router, Terms(Decimal(cap), deadline_s, **terms), cache_salt=tenant)

    async def debate(self, panel=POND, request=None, **terms):
        return await virtual.debate(self.session(**terms), request or Request(QUESTION), panel)

    async def warm_up(self, debates=3):
        for _ in range(debates):
            await self.debate()

    def ledger_usd(self):
        prices = {e.model: e.price for e in self.endpoints}
        return sum(prices[entry.model].cost(entry.usage) for entry in self.provider.recent)


class Unheard:
    """A listener that keeps nothing."""

    def __getattr__(self, name):
        return lambda *_: None

    async def recorded(self):
        pass


def question(max_tokens=150):
    return Call("turn", "role", (Message("user", (QUESTION,)),), "medium", max_tokens, temperature=0.7)


async def ask(world, session=None, max_tokens=150, **terms):
    """One call to the medium tier."""
    return await (session or world.session(**terms)).complete(question(max_tokens), Unheard())


def served(transcript, role=None):
    return [r.endpoint for r in transcript.receipts if r.status == "ok" and role in (None, r.role)]
