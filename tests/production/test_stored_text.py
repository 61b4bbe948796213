"""Text is stored once, and what a replica cannot read stays that one debate's problem."""

import json
import random
import time
from dataclasses import replace
from decimal import Decimal

import pytest
import sqlalchemy as sa

from innerpond import events
from innerpond_router.simulator.text import words
from innerpond_serving.runs import rescue
from innerpond_serving.runs.resuming import Resumer
from innerpond_serving.store import codec, debates, quota, tables
from innerpond_serving.store.appending import Batch, RowSummary, append
from tests.harness import innerpond, prompt, quick, until
from tests.production.test_no_lost_work import assert_each_turn_was_spoken_once

LONG = [{"role": "user", "content": "".join(words(random.Random(0), 20_000))}]
DAMAGE = {
    "newer format": {"version": codec.VERSION + 1},
    "not JSON": {"data": "{oops"},
    "wrong shape": {"data": '{"type": "turn.started", "turn": 5}'},
}


def stored_bytes(store, but=()):
    counted = [table for table in tables.metadata.sorted_tables if table not in but]
    with store.engine.connect() as connection:
        rows = [row for table in counted for row in connection.execute(table.select())]
    return sum(len(str(value).encode()) for row in rows for value in row)


def change_event(store, debate_id, seq, **values):
    columns = tables.events.c
    with store.engine.begin() as connection:
        connection.execute(
            tables.events.update().where(columns.debate_id == debate_id, columns.seq == seq), values
        )


def interrupted_copy(store, log, debate_id, replica="held", **row):
    """Under a live lease, so that it can be tampered with before `abandon`."""
    length = [event.type for event in log].index("round.judged")
    past = [replace(log[0], debate_id=debate_id), *log[1:length]]
    row = RowSummary.of(past).row | {"is_background": True, "replica": replica} | row
    with store.engine.begin() as connection:
        connection.execute(tables.replicas.delete().where(tables.replicas.c.id == replica))
        connection.execute(tables.replicas.insert(), {"id": replica, "expires_at": time.time() + 999})
        append(connection, Batch(debate_id, 0, [(time.time(), event) for event in past], row))
    return length


def abandon(store):
    with store.engine.begin() as connection:
        connection.execute(tables.replicas.delete().where(tables.replicas.c.id == "held"))


async def finished_log(stack):
    return stack.log((await (await stack.post()).json())["innerpond"]["debate_id"])


@pytest.mark.parametrize("model", ["innerpond", "innerpond/code-review", "innerpond/auto"])
async def test_a_long_question_is_not_stored_again_with_every_call(stack, model):
    await stack.serve({tier: stack.endpoint(tier, context_window=200_000) for tier in ("small", "large")})
    stack.behave = lambda body: quick(tokens=150)
    account = (await stack.ask(model, LONG, {"max_cost_usd": 10})).innerpond
    assert len(LONG[0]["content"]) >= 100_000
    assert len(account["calls"]) >= 5
    assert stored_bytes(stack.store) <= 400_000
    calls = [event for event in stack.log(account["debate_id"]) if isinstance(event, events.CallFinished)]
    stored = {
        "\n".join(message.text for message in call.input) for call in calls if call.receipt.status == "ok"
    }
    assert stored <= set(map(prompt, stack.bodies))
    assert sum(map(len, stored)) > 400_000
    await stack.call("DELETE", f"/v1/debates/{account['debate_id']}")
    assert stored_bytes(stack.store, but=(tables.usage_calls, tables.usage_totals)) < 1000
    assert stored_bytes(stack.store) < 3000


async def test_only_an_export_with_prompts_reads_them(served):
    debate = (await served.ask()).innerpond["debate_id"]
    statements = []
    sa.event.listen(served.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    for route in ("", "/events", "/export?format=markdown"):
        assert (await served.call("GET", f"/v1/debates/{debate}{route}"))[0] == 200
    await served.client.responses.create(
        model="tier/small", input="And?", previous_response_id=f"resp_{debate}"
    )
    assert not any("FROM prompt_parts" in statement for statement in statements)
    with served.store.engine.connect() as connection:
        assert "one member of a panel" not in str(connection.execute(tables.events.select()).all())
    assert "one member of a panel" in str((await served.call("GET", f"/v1/debates/{debate}/export"))[1])
    assert any("FROM prompt_parts" in statement for statement in statements)


async def test_a_later_releases_fields_and_events_are_skipped(served):
    def with_new_fields(value, key=""):
        if isinstance(value, list):
            return [with_new_fields(item) for item in value]
        if not isinstance(value, dict):
            return value
        new = {} if key in ("roles", "tasks") else {"from_the_future": [1]}
        return {name: with_new_fields(item, name) for name, item in value.items()} | new

    log = await finished_log(served)
    log.insert(3, events.Degraded("To be replaced."))
    interrupted_copy(served.store, log, "newer")
    with served.store.engine.connect() as connection:
        rows = connection.execute(tables.events.select().where(tables.events.c.debate_id == "newer")).all()
    for row in rows:
        change_event(served.store, "newer", row.seq, data=json.dumps(with_new_fields(json.loads(row.data))))
    change_event(served.store, "newer", 3, data='{"type": "tool.called", "name": "search"}')
    abandon(served.store)

    assert (await served.settled("newer"))["degraded"] == []
    assert_each_turn_was_spoken_once(served.log("newer"))
    length = served.store.read_now(debates.find, "newer").length
    assert [event["number"] for event in await served.events("newer")] == [0, 1, 2, *range(4, length)]
    assert len((await served.call("GET", "/v1/debates/newer/export"))[1]["events"]) == length - 1


@pytest.mark.parametrize("damage", DAMAGE)
async def test_an_unreadable_debate_holds_up_no_other_and_can_be_deleted(served, damage):
    log = await finished_log(served)
    for name in ("first", "second"):
        interrupted_copy(served.store, log, name)
    change_event(served.store, "first", 1, **DAMAGE[damage])
    abandon(served.store)
    assert (await served.settled("second"))["status"] == "completed"
    status, reply = await served.call("GET", "/v1/debates/first")
    assert (status, reply["error"]["code"]) == (409, "unreadable_debate")
    listed = {row["id"]: row["status"] for row in (await served.call("GET", "/v1/debates"))[1]["data"]}
    assert listed["first"] == "running"  # a newer replica may yet take it up
    assert (await served.call("DELETE", "/v1/debates/first"))[0] == 200


async def test_an_unreadable_debate_that_nobody_takes_up_frees_its_key(served, monkeypatch):
    monkeypatch.setattr(rescue, "GRACE_S", 0)
    log, holder = await finished_log(served), served.with_key(concurrent=1)
    interrupted_copy(served.store, log, "broken", key_id=holder.key.id, reserved=10**9)
    change_event(served.store, "broken", 0, data="")
    assert (await holder.post()).status == 429
    abandon(served.store)
    await until(lambda: served.store.read_now(debates.find, "broken").status == "failed")
    cost_usd = Decimal(served.store.read_now(debates.find, "broken").cost_usd)
    assert served.store.read_now(quota.spent, holder.key.id)[0] == quota.nano(cost_usd) > 0
    assert (await holder.post()).status == 200


async def test_an_unreadable_debate_is_passed_over_by_the_cache_and_by_a_full_export(stack):
    await stack.serve(cache={"ttl_s": 60})
    broken = (await stack.ask()).innerpond["debate_id"]
    change_event(stack.store, broken, 1, **DAMAGE["not JSON"])
    account = (await stack.ask()).innerpond
    assert account["cached"] is None
    done = await innerpond("debates", "export", "all", "--format", "rewards", "--config", stack.config)
    assert (done.status, broken in done.err) == (0, True)
    assert {json.loads(line)["debate_id"] for line in done.out.splitlines()} == {account["debate_id"]}


async def test_a_turn_whose_start_was_skipped_is_still_shown(served):
    account = (await served.ask()).innerpond
    first_turn = [event.type for event in served.log(account["debate_id"])].index("turn.started")
    change_event(served.store, account["debate_id"], first_turn, data='{"type": "turn.opened"}')
    assert (await served.settled(account["debate_id"]))["turns"] == account["turns"]


async def test_a_damaged_byte_is_no_outage(served):
    if served.store.engine.name != "sqlite":
        pytest.skip("PostgreSQL stores no such byte")
    debate = (await served.ask()).innerpond["debate_id"]
    with served.store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE events SET data = CAST(x'7bff' AS TEXT) WHERE seq = 0")
    assert (await served.call("GET", f"/v1/debates/{debate}"))[1]["error"]["code"] == "unreadable_debate"


async def test_a_takeover_that_fails_once_is_tried_again(served, monkeypatch):
    async def fail_once(*arguments, take_over=Resumer.take_over):
        monkeypatch.setattr(Resumer, "take_over", take_over)
        raise MemoryError

    interrupted_copy(served.store, await finished_log(served), "whole")
    monkeypatch.setattr(Resumer, "take_over", fail_once)
    abandon(served.store)
    assert (await served.settled("whole"))["status"] == "completed"


async def test_a_damaged_memory_can_be_listed_and_forgotten(served):
    await served.call("POST", "/v1/memories", {"scope": "x", "text": "We freeze in March."})
    with served.store.engine.begin() as connection:
        connection.execute(tables.memories.update(), {"details": "{oops"})
    [memory] = (await served.call("GET", "/v1/memories?scope=x"))[1]["data"]
    assert memory["text"] == "We freeze in March."
    assert (await served.call("DELETE", f"/v1/memories/{memory['id']}"))[0] == 200
