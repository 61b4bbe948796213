"""What goes with a memory, and what comes back."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from innerpond.memory.records import Memory
from innerpond_serving.cli.main import app
from innerpond_serving.store import memories, memory_changes, scopes
from tests.debate.cast import kind_of
from tests.debate.test_draft import REPORT
from tests.harness import prompt, until
from tests.memory.test_reflection_and_plans import citing, steps
from tests.production.test_access import everything_stored
from tests.release.test_release import IDS, acme, files, stored_events  # noqa: F401

NOTE = "Billing has three rules. Invoices stay in Frankfurt at all times. Postgres needs an audit."
SHORT = {"memory": "x", "max_rounds": 1}
# For a test whose SQL another one runs on both stores.
on_sqlite = pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)


async def forget(stack, memory, query=""):
    status, reply = await stack.call("DELETE", f"/v1/memories/{memory['id']}{query}")
    assert status == 200, reply
    return reply


def ids(found):
    return {memory["id"] for memory in found}


async def test_what_a_debate_concluded_goes_with_what_it_recalled_whatever_the_wording(keeper, stack):
    await stack.serve(cache={"ttl_s": 600})
    note = await keeper.post(text=NOTE)
    keeper.lines["report"] = REPORT | {"recommendation": "Keep every bill beside the river Main."}
    first = (await stack.ask(options=SHORT)).innerpond["debate_id"]
    keeper.lines = {
        "questions": {"questions": ["The river Main?"]},
        "insights": citing("Hesse wins.", "river"),
    }
    assert await keeper.post("/reflections")
    await keeper.post("/plan", scope="elsewhere", debate_id=first)
    await keeper.caught_up()

    before = await keeper.get()
    preview = await forget(stack, note, "?dry_run=true")
    assert ids(await keeper.get()) == ids(before)
    assert (preview["deleted"], preview["debates"]) == (False, [{"id": first, "status": "completed"}])
    assert await forget(stack, note) == preview | {"deleted": True}
    assert preview["count"] == len(preview["memories"])
    [asked] = await keeper.get()
    assert asked["text"].startswith("We said: Should we move")
    assert ids(before) - ids(preview["memories"]) == {asked["id"]}
    assert (await stack.call("GET", "/v1/memories?scope=elsewhere"))[1]["data"] == []
    status, refusal = await stack.call("POST", "/v1/memories/plan", {"scope": "x", "debate_id": first})
    assert (status, refusal["error"]["code"]) == (409, "memory_forgotten")

    del stack.bodies[:]
    again = await stack.ask(options=SHORT)
    assert again.innerpond["cached"] is None
    assert not [word for word in ("Frankfurt", "river", "Hesse") if word in f"{stack.bodies}{again}"]


async def test_siblings_that_carry_a_forgotten_sentence_go_and_others_stay(keeper, served):
    question = [{"role": "user", "content": "Should we dismiss N, whose salary is 91,000?"}]
    risk = "N has threatened to take us to court."
    keeper.lines["report"] = REPORT | {
        "recommendation": f"Wait until the summer is over. {risk}",
        "risks": [risk],
    }
    await served.ask(messages=question, options=SHORT)
    [risky] = [memory for memory in await keeper.get() if memory["text"].startswith("A risk")]
    gone = (await forget(served, risky))["memories"]
    assert sorted(memory["text"].split()[0] for memory in gone) == ["A", "Decided"]

    await served.ask("tier/small", question, {"memory": "x"})
    await keeper.post(text="Lunch is at noon.")
    said, _ = [memory for memory in await keeper.get() if memory["text"].startswith("We said")]
    await forget(served, said)
    assert await keeper.texts() == ["Lunch is at noon."]


@on_sqlite
async def test_an_insight_goes_with_what_its_writer_was_shown_though_it_cites_another(keeper, served):
    secret = await keeper.post(text="The Friday deploy was Dana's mistake.")
    await keeper.post(text="The Friday deploy lost orders.")
    keeper.lines = {
        "questions": {"questions": ["Friday deploy?"]},
        "insights": citing("She erred.", "orders"),
    }
    [insight] = await keeper.post("/reflections")
    assert secret["id"] not in insight["evidence"]
    await forget(served, secret)
    assert await keeper.texts() == ["The Friday deploy lost orders."]


async def replanned(keeper, news, name):
    keeper.lines |= {"steps": steps((0, 1), (1, 2), name=name), "reaction": {"react": True}}
    note = await keeper.post(text=news, importance=9)
    await keeper.caught_up()
    return note


async def outline(keeper):
    return [(part["text"], part["start"], part["end"]) for part in await keeper.get("/plan")]


async def test_forgetting_a_note_undoes_only_the_replanning_that_it_caused(keeper, served):
    start = datetime.now(UTC) - timedelta(days=5)
    keeper.lines["steps"] = steps(*((n * 2, 2) for n in range(5)), name="Old")
    period = {"start": start.isoformat(), "end": (start + timedelta(days=10)).isoformat()}
    *_, last = await keeper.post("/plan", goal="Migrate.", **period)
    await served.call("POST", f"/v1/memories/{last['id']}/refine")
    drafted = await outline(keeper)
    first = await replanned(keeper, "The vendor has pulled out.", "New")
    revised = await outline(keeper)
    second = await replanned(keeper, "The budget was halved.", "Newer")
    served.store.write_now(memories.purge_expired)

    assert (await forget(served, second))["restored"]
    assert await outline(keeper) == revised != drafted
    assert last["id"] in (await forget(served, first))["restored"]
    assert await outline(keeper) == drafted
    assert "Old 3" in await keeper.texts(query="Old 3")

    first = await replanned(keeper, "The vendor has pulled out.", "New")
    await replanned(keeper, "The budget was halved.", "Newer")
    keeper.lines["steps"] = steps((0, 1), (1, 2), name="Thrifty")
    await forget(served, first)
    await keeper.caught_up()  # the later news still calls for a change
    assert [text for text, *_ in await outline(keeper)][3:] == ["Old 2", "Thrifty 0", "Thrifty 1"]


async def test_only_the_current_plan_is_recalled(keeper, served):
    async def recalled():
        asked = [{"role": "user", "content": "What of the Berlin office?"}]
        reply = await served.ask("tier/small", asked, {"memory": "x"})
        return {memory["text"].split()[0] for memory in reply.innerpond["memories"]} & {"Open", "Close"}

    for verb in ("Open", "Close"):
        keeper.lines["steps"] = steps(*((n, 1) for n in range(5)), name=f"{verb} Berlin")
        plan, *_ = await keeper.post("/plan", goal=f"{verb} the Berlin office.")
        assert await recalled() == {verb}
    await forget(served, plan)
    assert await recalled() == {"Open"}


@pytest.mark.parametrize("kind", ["questions", "reaction"])
@on_sqlite
async def test_a_job_in_flight_neither_sends_a_forgotten_note_again_nor_stores_its_result(
    keeper, stack, kind
):
    await stack.serve(memory={"lexical_only": True, "reflect_at": 9})
    await keeper.post("/plan", goal="Migrate.")
    drafted, usual, later = await outline(keeper), stack.behave, []

    def behave(body):
        if later:
            later.append(prompt(body))
        elif kind_of(body) == kind:
            stack.store.write_now(memories.forget, memories.column.text == NOTE)
            later.append("")
        return usual(body)

    stack.behave = behave
    keeper.lines = {"questions": {"questions": ["Frankfurt?"]}, "reaction": {"react": kind == "reaction"}}
    await keeper.post(text=NOTE, importance=9)
    await until(lambda: later)
    await keeper.caught_up()
    assert "Frankfurt" not in f"{later}{everything_stored(stack.store)}"
    assert await outline(keeper) == drafted


@on_sqlite
@pytest.mark.parametrize("end", ["revoked_at", "expires_at"])
async def test_upkeep_is_not_run_on_a_revoked_or_expired_key(keeper, served, end):
    ended, live = served.with_key(**{end: 1}), served.with_key()
    served.store.write_now(memory_changes.add_note, "acme", "x", ended.key.id, Memory("observation", NOTE))
    await until(lambda: not served.store.read_now(scopes.due))
    assert served.bodies == []
    await keeper.post(caller=live, text="Lunch is at noon.")
    await keeper.caught_up()
    assert "Frankfurt" in str(served.bodies)


async def test_what_an_earlier_release_remembered_is_traced_through_its_debates(acme):  # noqa: F811
    before = (await acme.call("GET", "/v1/memories?scope=x&limit=99"))[1]["data"]
    [rule] = [memory for memory in before if "Frankfurt" in memory["text"]]
    [said] = [memory for memory in before if memory["text"].startswith("We said")]
    concluded = ids(memory for memory in before if memory["debate_id"]) - {said["id"]}
    assert ids((await forget(acme, said, "?dry_run=true"))["memories"]) == concluded | {said["id"]}
    reply = await forget(acme, rule)
    assert ids(reply["memories"]) > concluded != set()
    assert reply["debates"] == [{"id": IDS["finished"], "status": "completed"}]


async def test_the_command_can_first_say_what_would_go(served):
    note = (await served.call("POST", "/v1/memories", {"scope": "x", "text": NOTE}))[1]
    arguments = ["memory", "forget", "--scope", "x", "--dry-run", "--config", str(served.config)]
    done = await asyncio.to_thread(CliRunner().invoke, app, arguments)
    assert done.stdout == f"Would forget 1 memory\n  {note['id']}  {NOTE} (observation)\n"
    assert (await forget(served, note))["count"] == 1
