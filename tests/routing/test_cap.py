"""The cap, the deadline and privacy, as seeded properties. INNERPOND_TEST_CASES sets the number of cases."""

import asyncio
import json
import os
import random
from collections import Counter
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal

import pytest

from benchmarks import virtual
from innerpond.debate.loop import run_debate
from innerpond.events import CallStarted, DebateCompleted, DebateFailed
from innerpond.library import Page
from innerpond.model import TIERS, ModelError
from innerpond.panels.schema import Panel
from innerpond.planning.schedule import schedule
from innerpond.prompting import calls
from innerpond.prompting.speakers import options_of
from innerpond.request import Earlier, Request
from innerpond.runtime.affordability import least_usd
from innerpond.runtime.context import DebateContext
from innerpond.toolbox import Offer, Tool, ToolError
from innerpond_router.endpoints.presets import Preset
from innerpond_router.endpoints.prices import Price
from innerpond_router.simulator.provider import FAILURES, Behaviour
from innerpond_router.simulator.text import count_tokens
from tests.routing.world import COUNCIL, DECIDE, POND, World, endpoint, in_simulated_time, now, question

CASES = int(os.environ.get("INNERPOND_TEST_CASES", 400))
TEXTS = ["Should we? ", "我们应该迁移吗？", "if(x){y[0]=z;}\n", "👩‍👩‍👧‍👦🇯🇵", "ﷺ", "1234567890", "a"]
# The second is the worst that any tokenizer can do.
TOKENIZERS = [count_tokens, lambda text: len(text.encode())]
VENDOR = Preset(key_variable="UNUSED")


def some_text(rng, most):
    return "".join(rng.choices(TEXTS, k=rng.randint(1, 3))) * rng.randint(1, most)


def some_panel(rng):
    if rng.random() < 0.6:
        panel = rng.choice([POND, DECIDE, COUNCIL])
        return rng.choice([panel, panel, panel.compacted()])
    duties = [
        "report",
        *["argue"] * rng.randint(1, 4),
        *rng.sample(["brief", "connect", "observe"], rng.randint(0, 3)),
    ]
    roles = {}
    for number, duty in enumerate(duties):
        least, tier = sorted(rng.choices(TIERS, k=2), key=TIERS.index)
        tokens = rng.choice([100, 500, 1500] if duty == "report" else [16, 100, 400])
        roles[f"r{number}"] = {
            "duty": duty,
            "mission": some_text(rng, 3),
            "tier": tier,
            "least_tier": least,
            "max_tokens": tokens,
        }
    return Panel(name="p", rounds=rng.randint(1, 4), roles=roles, style=rng.choice(["report", "answer"]))


def some_request(rng):
    return Request(
        some_text(rng, 40),
        rng.choice(["", some_text(rng, 5)]),
        rng.choice([(), (Earlier("user", some_text(rng, 9)),)]),
        max_tokens=rng.choice([None, None, None, 20, 300]),
        response_format=rng.choice([None] * 5 + [{"type": "json_object"}]),
    )


class SomeTools:
    """A toolbox whose tools have prices, and fail as often as the models do. It keeps its own ledger."""

    def __init__(self, rng, failure_rate):
        self.rng, self.failure_rate = rng, failure_rate
        prices = rng.choices(["0", "0.0001", "0.005", "0.2"], k=2)
        self.tools = tuple(
            Tool(f"t{number}", "server", some_text(rng, 3), {"type": "object"}, Decimal(price))
            for number, price in enumerate(prices)
        )
        self.charged_usd = Decimal(0)
        self.calls = []

    async def offer(self, servers, seconds):
        return Offer(self.tools)

    async def run(self, tool, arguments, seconds):
        self.charged_usd += tool.price_usd
        self.calls.append((tool.name, arguments["topic"]))
        if self.rng.random() < self.failure_rate:
            await asyncio.sleep(seconds)
            raise ToolError("It hung.", "timeout")
        await asyncio.sleep(min(self.rng.choice([0.1, 3]), seconds))
        return some_text(self.rng, self.rng.choice([5, 300]))


def some_price(rng):
    rates = [Decimal(rate) for rate in ("0", "0.15", "0.6", "2.5", "75")]
    input_rate = rng.choice(rates)
    return Price(
        input=input_rate,
        output=rng.choice(rates),
        cached_input=rng.choice([None, input_rate / 10]),
        cache_write=rng.choice([None, input_rate * Decimal("1.25"), input_rate * 2]),
    )


def some_world(rng, seed, preset):
    names = rng.sample(["s1", "s2", "m1", "m2", "l1", "l2"], rng.randint(1, 6))
    endpoints = [
        endpoint(
            name,
            price=some_price(rng),
            preset=preset,
            local=rng.random() < 0.5,
            context_window=rng.choice([6000, 100_000]),
            max_concurrency=rng.choice([1, 64]),
            reasoning_tokens=rng.choice([None, None, None, 0, 500]),
        )
        for name in names
    ]
    return World(*endpoints, seed=seed, count_tokens=rng.choice(TOKENIZERS))


def some_behaviour(rng, body, endpoint, failure_rate):
    ttft_s = 0.3
    thinking_tokens = endpoint.reasoning_tokens or 0
    # An open model that is configured to think and does not is at fault: if it reaches its limit, nothing
    # tells its reply from thinking that never closed.
    if (failure_rate or endpoint.preset is VENDOR) and rng.random() < 0.5:
        thinking_tokens = 0
    failure = None
    if failure_rate:
        ttft_s = rng.choice([0.3, 0.3, 20])
        if rng.random() < 0.1:  # thinking that nobody made room for
            thinking_tokens = rng.choice([10, 10_000])
        if rng.random() < failure_rate:
            failure = rng.choice(FAILURES)
    text = None
    if "response_format" not in body and rng.random() < 0.3:
        text = some_text(rng, 30)
    if body.get("response_format") == {"type": "json_object"}:
        text = '{"answer": "Move."}'
    tool_calls = ()
    if "tools" in body and rng.random() < 0.6:
        topics = rng.sample(range(30), rng.randint(1, 6))
        tool_calls = tuple((rng.choice(["t0", "t1"]), json.dumps({"topic": topic})) for topic in topics)
    return Behaviour(
        tool_calls=tool_calls,
        ttft_s=ttft_s,
        tokens=rng.choice([30, 150, 10_000]),
        failure=failure,
        text=text,
        thinking_tokens=thinking_tokens,
        cache_read_share=rng.choice([0, 0, 0.5]),
        cache_write_share=rng.choice([0, 0.3, 1]),
    )


class Audit:
    """Runs a debate, and notes which of its attempts made each entry in the provider's ledger."""

    def __init__(self, world, rng, failure_rate):
        self.world = world
        self.endpoints = {e.model: e for e in world.endpoints}
        self.rng = rng
        self.failure_rate = failure_rate
        self.reserved_usd = {}  # by attempt id
        self.behaviours = {}  # by attempt id, in the ledger's order
        # An attempt's task is created after its `CallStarted`, and so inherits this.
        self.attempt_id = ContextVar("attempt_id")
        world.behave = self.behave

    async def debate(self, session, request, panel, library=None, toolbox=None):
        context = DebateContext(request, session, self.on_event, library=library, toolbox=toolbox)
        self.context, self.transcript = context, context.transcript
        try:
            context.record(await run_debate(context, panel))
        except ModelError as error:
            context.record(DebateFailed(str(error), error.code))

    def on_event(self, event):
        if isinstance(event, CallStarted):
            self.attempt_id.set(event.if_interrupted.id)
            self.reserved_usd[event.if_interrupted.id] = event.if_interrupted.held_usd

    def behave(self, body):
        behaviour = some_behaviour(self.rng, body, self.endpoints[body["model"]], self.failure_rate)
        self.behaviours[self.attempt_id.get()] = behaviour
        return behaviour


def check_receipts(audit):
    """Each receipt either equals its ledger entry, or is marked as an estimate and holds enough."""
    receipts = audit.transcript.receipts
    assert sorted(receipt.id for receipt in receipts) == sorted(audit.reserved_usd)
    entries = dict(zip(audit.behaviours, audit.world.provider.recent, strict=True))
    for receipt in receipts:
        if receipt.is_of_a_tool:
            continue
        entry = entries.get(receipt.id)
        if entry is None:  # it ended before it was sent
            assert receipt.status != "ok", receipt
            assert receipt.cost_usd == receipt.held_usd == 0, receipt
            continue
        assert receipt.model == entry.model
        charged_usd = audit.endpoints[entry.model].price.cost(entry.usage)
        assert charged_usd <= audit.reserved_usd[receipt.id], (receipt, entry)
        was_cut_short = entry.finish is None and entry.prompt_tokens > 0
        assert receipt.estimated == was_cut_short, (receipt, entry)
        if receipt.estimated:
            assert receipt.held_usd >= charged_usd, (receipt, entry)
        else:
            assert receipt.usage == entry.usage, (receipt, entry)
            assert receipt.cost_usd == receipt.held_usd == charged_usd, (receipt, entry)


def was_ruled_out_for_scripted_text(audit, turn):
    """Whether both of its tries were given text from `TEXTS`, and both were ruled out."""
    transcript = audit.transcript
    rulings = [ruled_out for ruled_out in transcript.ruled_out if ruled_out.turn == turn]
    replies = [r for r in transcript.receipts if (r.turn, r.role, r.status) == (turn.id, turn.role, "ok")]
    replies = [reply for reply in replies if not reply.is_of_a_tool]
    # Any earlier reply was speculative, and went unused.
    scripted = [reply for reply in replies[-2:] if audit.behaviours[reply.id].text is not None]
    return len(rulings) == len(scripted) == 2


def straggled(audit, turn):
    """Whether it was given up, after the least grace, as the last of its step."""
    transcript = audit.transcript
    step = {other.id for other in transcript.started if other.step == turn.step}
    ends = {r.turn: r.start_s + r.duration_s for r in transcript.receipts if r.turn in step}
    was_given_up = f"{turn.id} ({turn.role}) was lost: it was far slower" in " ".join(transcript.degraded)
    return was_given_up and ends.pop(turn.id) >= max(ends.values()) + 2.99


def check_turns(audit, panel):
    """With no faults and money to spare, every scheduled turn is finished."""
    transcript = audit.transcript
    started = [turn for turn in transcript.started if turn.step >= 0]
    finished = [spoken.turn for spoken in transcript.spoken]
    excused = [
        turn for turn in started if was_ruled_out_for_scripted_text(audit, turn) or straggled(audit, turn)
    ]
    assert Counter(finished + excused) == Counter(started), transcript.degraded
    if not any(judged.stop for judged in transcript.judgements):
        steps = schedule(panel, options_of(audit.context.view()), list(audit.context.model.models))
        scheduled = [(step.number, role) for step in steps for role in step.roles]
        assert [(turn.step, turn.role) for turn in started] == scheduled
        assert transcript.end.stop_reason == "max_rounds"


async def check_case(seed):
    rng = random.Random(seed)
    failure_rate = rng.choice([0, 0, 0.2, 0.6])
    is_generous = rng.random() < 0.15
    must_finish_every_turn = is_generous and not failure_rate
    world = some_world(rng, seed, rng.choice([VENDOR, Preset()]))
    panel = some_panel(rng)
    request = some_request(rng)
    toolbox = SomeTools(rng, failure_rate)
    if rng.random() < 0.4:
        panel = panel.model_copy(update={"tools": ("server",)})
    library = None
    if rng.random() < 0.25:
        library = virtual.InMemoryLibrary({"f": [Page(1, some_text(rng, rng.choice([30, 3000])))]})
        request = replace(
            request, question=rng.choice(["", "Summarise. "]) + request.question, files=library.attachments
        )
    local_models = {e.model for e in world.endpoints if e.local}
    privacy = "local" if local_models and rng.random() < 0.25 else "any"
    trial = DebateContext(request, world.session(privacy=privacy))
    least = least_usd(trial.model, calls.least_calls(trial.view(), panel))
    cap = Decimal(1000) if is_generous else least * Decimal(rng.choice(["1", "1.01", "1.5", "3", "10", "40"]))
    deadline_s = rng.choice([5, 60, 600]) if failure_rate else 1e6
    prefer = rng.choice(["cost", "latency", "quality", "balanced"])
    session = world.session(cap, deadline_s, prefer=prefer, privacy=privacy)
    began = now()
    audit = Audit(world, rng, failure_rate)
    task = asyncio.create_task(audit.debate(session, request, panel, library, toolbox))
    await asyncio.wait([task], timeout=rng.uniform(0, 30) if rng.random() < 0.1 else None)
    was_cancelled = task.cancel()
    assert now() - began <= deadline_s + 1e-6
    await asyncio.sleep(1)
    if not was_cancelled:
        task.result()

    transcript = audit.transcript
    assert world.ledger_usd() + toolbox.charged_usd <= cap
    assert toolbox.charged_usd == sum(r.cost_usd for r in transcript.receipts if r.is_of_a_tool)
    assert was_cancelled or len(set(toolbox.calls)) == len(toolbox.calls) <= 24
    assert transcript.cost_usd <= cap
    assert session.budget.reserved == 0
    assert world.provider.totals["running"] == sum(state.load for state in world.router.states) == 0
    assert privacy == "any" or {entry.model for entry in world.provider.recent} <= local_models
    check_receipts(audit)
    if was_cancelled or failure_rate:
        return
    assert isinstance(transcript.end, DebateCompleted), transcript.end
    assert transcript.end.answer
    if must_finish_every_turn:
        check_turns(audit, panel)


@pytest.mark.timeout(1800)
def test_no_debate_spends_more_than_its_cap():
    for seed in range(CASES):
        try:
            virtual.run(check_case(seed))
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


@in_simulated_time
async def test_a_shrinking_cap_gives_things_up_in_order():
    world = World("s1", "m1", "l1")
    await world.warm_up()
    first_seen = {}
    for cap in range(100, 0, -1):
        transcript = await world.debate(cap=Decimal(cap) / 1000)
        assert transcript.end.report.recommendation
        assert (transcript.end.stop_reason == "budget") <= bool(transcript.degraded)
        for loss in ("closing", "Turns were shortened", "evidence in round 3", "below large"):
            if loss in " ".join(transcript.degraded):
                first_seen.setdefault(loss, cap)
    assert list(first_seen) == ["closing", "Turns were shortened", "evidence in round 3", "below large"]
    assert first_seen["closing"] < 100


@pytest.mark.parametrize(("tokenizer", "is_packed"), [(TOKENIZERS[0], True), (TOKENIZERS[1], False)])
@in_simulated_time
async def test_plain_words_are_reserved_for_less_only_where_the_model_has_shown_that_it_packs_them(
    tokenizer, is_packed
):
    world = World("l1", count_tokens=tokenizer)
    call = replace(question(), packed_tokens=100)
    before = world.session().least_usd(call)
    await world.debate(DECIDE)
    assert (world.session().least_usd(call) < before) == is_packed


@in_simulated_time
async def test_a_tight_cap_lowers_the_writers_limit_only_to_what_its_answers_have_needed():
    world = World("s1", "m1", "l1")
    for _ in range(3):
        usual = await world.debate(DECIDE)
    cap = usual.cost_usd * Decimal("2.5")
    assert (await world.debate(DECIDE, cap=cap)).degraded == []
    assert (await world.debate(DECIDE, Request("Move?", max_tokens=1600), cap=cap)).degraded

    world.behaviours["l1"] = Behaviour(tokens=1000)
    cut = await world.debate(DECIDE, cap=cap)
    assert cut.cost_usd <= cap
    assert "The answer was cut short to stay within the cost cap." in cut.degraded
    assert "Skipped" in (await world.debate(DECIDE, cap=cap)).degraded[0]  # to leave the answer more room
