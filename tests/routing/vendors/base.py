"""What all the mocks share: a request in neutral terms, the reply's course in time, and the bill."""

import asyncio
import math
import random
import time
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from innerpond_router.simulator.text import count_tokens, split, words
from tests.routing.vendor import Vendor
from tests.routing.vendors import caching, filler

_SHARE_OF_THINKING = {"none": 0, "minimal": 0.05, "low": 0.25}  # any higher effort thinks in full
_THINKING_STEPS = 10


class Refusal(Exception):
    def __init__(self, message, status=400, **fields):
        super().__init__(message)
        self.message, self.status, self.fields = message, status, fields


def require(condition, message, status=400, **fields):
    if not condition:
        raise Refusal(message, status, **fields)


def given(body, names):
    """Those of these fields that have a value."""
    return [name for name in names if body.get(name) is not None]


def new_id(prefix):
    return prefix + uuid.uuid4().hex[:24]


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens, at the standard tier."""

    input: float = 1
    cached_input: float = 0.1
    output: float = 10


@dataclass
class Block:
    role: str
    text: str
    mark: dict | None = None  # its cache breakpoint
    ends_message: bool = False


def message_blocks(role, parts):
    """The blocks of one message, from pairs of text and mark."""
    blocks = [Block(role, text, mark) for text, mark in parts or [("", None)]]
    blocks[-1].ends_message = True
    return blocks


@dataclass
class Ask:
    """A request, whichever protocol it came in."""

    body: dict
    protocol: str
    model: str
    blocks: list
    limit: int | None = None
    tools: dict = field(default_factory=dict)  # the parameters of each, by name
    choice: str = "auto"  # or "none", "required", or a tool's name
    schema: dict | None = None
    json_mode: bool = False
    effort: str = "none"
    thinking_budget: float = math.inf
    tier: str | None = None
    uncached_tail: str = ""

    @property
    def prompt(self):
        return "".join(block.text + "\n" * block.ends_message for block in self.blocks) + self.uncached_tail

    @property
    def forced(self):
        return self.choice not in ("auto", "none")

    @property
    def result(self):
        """What a tool has returned since the model last spoke."""
        for block in reversed(self.blocks):
            if block.role == "assistant":
                return None
            if block.role == "tool":
                return block.text


@dataclass
class Bill:
    """What the vendor charges for one request. `input_tokens` includes cache reads and writes."""

    ask: Ask
    price: Price
    multiplier: float
    arrived_at: float = field(default_factory=time.monotonic)
    begun_at: float = math.inf
    input_tokens: int = 0
    cached_tokens: int = 0
    written_tokens: int = 0
    write_rate: float = caching.WRITE_RATE
    thinking_tokens: int = 0
    reply_tokens: int = 0
    cut: bool = False  # by the token limit
    finished: bool = False  # stays false if the caller hangs up

    @property
    def output_tokens(self):
        return self.thinking_tokens + self.reply_tokens

    @property
    def empty(self):
        return self.finished and not self.reply_tokens

    @property
    def input_dollars(self):
        fresh = self.input_tokens - self.cached_tokens + self.written_tokens * (self.write_rate - 1)
        listed = fresh * self.price.input + self.cached_tokens * self.price.cached_input
        return listed * self.multiplier / 1e6

    @property
    def dollars(self):
        return self.input_dollars + self.output_tokens * self.price.output * self.multiplier / 1e6


@dataclass
class Reply:
    id: str
    bill: Bill
    thoughts: list
    pieces: list  # the text or, if `tool` is set, the call's arguments
    tool: str | None
    cut: bool
    call_id: str = field(default_factory=lambda: new_id("call_"))

    @property
    def text(self):
        return "".join(self.pieces)

    @property
    def thought(self):
        return "".join(self.thoughts)


class Mock(Vendor):
    """A vendor gives `read(path, body, headers)`, which may refuse, and `events` and `whole`, which reply."""

    preset = None
    models = ()  # a medium and a large one
    base_path = "/v1"
    paths = ("/chat/completions",)
    key_header = "Authorization"
    multipliers = ()  # pairs of a price tier and what it costs
    bills_cancelled = False
    thinking_is_in_limit = True

    key = None  # if set, requests must carry it
    price = Price()
    project_tier = None  # what a request gets that pins none
    text = None  # a function of the `Ask`; where it returns None, filler is used
    reply_tokens = 40
    thinking_tokens = 600  # at the default effort
    ttft_s = 0.02
    thinking_s = 0.0  # for all of `thinking_tokens`
    reply_s = 0.0

    def __init__(self, **settings):
        super().__init__(None)
        for name, value in settings.items():
            assert hasattr(self, name), f"no such setting: {name}"
            setattr(self, name, value)
        self.ledger, self.refusals = [], []
        self.faults = []  # responses or stream items, to answer the next requests with
        self.prices = {}  # by model, where it is not `price`
        self.cache, self.rng = set(), random.Random(0)

    @property
    def base_url(self):
        return self.url + self.base_path

    @property
    def dollars(self):
        return sum(bill.dollars for bill in self.ledger)

    @property
    def input_dollars(self):
        return sum(bill.input_dollars for bill in self.ledger)

    def endpoint(self, model=None, tier="large", **changes):
        """An entry for the configuration's `endpoints`, at the price that this mock bills."""
        model = model or self.models[tier == "large"]
        price = dict(vars(self.prices.get(model, self.price)))
        plain = {"provider": self.preset, "base_url": self.base_url, "model": model}
        return plain | {"tier": tier, "price": price} | changes

    def error_body(self, refusal):
        plain = {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": None}
        return {"error": plain | refusal.fields}

    def use_cache(self, ask, bill):
        """Bills the reads and writes, and returns the entries to be written."""
        return caching.automatic(self.cache, ask, bill)

    def compose(self, ask):
        return filler.reply(self.rng, ask, self.reply_tokens)

    async def answer(self, request, body):
        try:
            path = self._admit(request)
            if path == "/models":
                listed = [{"id": model, "object": "model"} for model in self.models]
                return web.json_response({"object": "list", "data": listed})
            if self.faults:
                return self.faults.pop(0)
            ask = self.read(path, body, request.headers)
        except Refusal as refusal:
            self.refusals.append(refusal.message)
            return web.json_response(self.error_body(refusal), status=refusal.status)
        bill = Bill(ask, self.prices.get(ask.model, self.price), dict(self.multipliers).get(ask.tier, 1))
        bill.input_tokens = count_tokens(caching.render(ask)[0] + ask.uncached_tail)
        self.ledger.append(bill)
        reply = self._plan(ask, bill)
        stream = self._play(ask, reply, self.use_cache(ask, bill))
        if body.get("stream"):
            return stream
        for item in stream:
            if isinstance(item, float):
                await asyncio.sleep(item)
        return web.json_response(self.whole(ask, reply))

    def thinking(self, reply):
        """Pauses and stretches of thought, billed as they pass."""
        step = math.ceil(len(reply.thoughts) / _THINKING_STEPS) or 1
        for at in range(0, len(reply.thoughts), step):
            stretch = reply.thoughts[at : at + step]
            if self.thinking_s:
                yield self.thinking_s * len(stretch) / self.thinking_tokens
            reply.bill.thinking_tokens = max(reply.bill.thinking_tokens, at + len(stretch))
            yield "".join(stretch)

    def speaking(self, reply):
        """Pauses and tokens of the reply, billed as they pass."""
        for count, piece in enumerate(reply.pieces, 1):
            if self.reply_s:
                yield self.reply_s / len(reply.pieces)
            reply.bill.reply_tokens = max(reply.bill.reply_tokens, count)
            yield piece
        reply.bill.cut, reply.bill.finished = reply.cut, True

    def _admit(self, request):
        path = request.path.removeprefix(self.base_path)
        known = self.paths if request.method == "POST" else ("/models",)
        served = request.path.startswith(self.base_path) and path in known
        require(served, f"Invalid URL ({request.method} {request.path})", 404)
        key = request.headers.get(self.key_header, "").removeprefix("Bearer ")
        require(self.key in (None, key), "Incorrect API key provided.", 401)
        return path

    def _plan(self, ask, bill):
        tool = None
        if ask.tools and (ask.forced or (ask.choice == "auto" and ask.result is None)):
            tool = ask.choice if ask.choice in ask.tools else next(iter(ask.tools))
            text = filler.instance(self.rng, ask.tools[tool], 20)
        elif (text := self.text and self.text(ask)) is None:
            text = self.compose(ask)
        # Real tokenizers merge JSON's punctuation, which `count_tokens` counts mark by mark.
        pieces = split(text, min(count_tokens(text), len(text) // 4 + 1))
        room = ask.limit or 10**9
        thinks = min(int(self.thinking_tokens * _SHARE_OF_THINKING.get(ask.effort, 1)), ask.thinking_budget)
        if self.thinking_is_in_limit:
            thinks = min(thinks, room)
            room -= thinks
        thoughts = words(self.rng, thinks) if thinks else []
        return Reply(new_id(""), bill, thoughts, pieces[:room], tool if room else None, len(pieces) > room)

    def _play(self, ask, reply, entries):
        bill = reply.bill
        if self.bills_cancelled:
            bill.thinking_tokens, bill.reply_tokens = len(reply.thoughts), len(reply.pieces)
        yield float(self.ttft_s)
        for item in self.events(ask, reply):
            # A cache entry can be read only once its writer's reply has begun.
            if isinstance(item, dict) and bill.begun_at == math.inf:
                bill.begun_at = time.monotonic()
                self.cache.update(entries)
            yield item


def shown(items, wrap=None):
    """Keeps the pauses, and wraps each piece of text as an event or, with no `wrap`, hides it."""
    for item in items:
        if isinstance(item, float):
            yield item
        elif wrap:
            yield wrap(item)
