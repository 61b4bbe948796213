"""Forgetting reaches the debates that have not finished."""

import asyncio
import json

import pytest

from tests.debate.cast import kind_of, pond
from tests.harness import prompt, quick, until
from tests.memory.test_forgetting import NOTE, SHORT, forget, on_sqlite
from tests.production.test_access import everything_stored

PARAPHRASE = "Every bill must remain beside the river Main."


def traces(*things):
    return [word for word in ("Frankfurt", "river") if word in str(things)]


def paraphrasing(keeper, hangs=lambda body: False):
    """The brief puts the note in its own words. Gives the calls that were left hanging."""
    usual, hung = keeper.stack.behave, []

    def behave(body):
        if traces(body) and hangs(body):
            hung.append(body)
            return quick(failure="stall")
        if traces(body) and kind_of(body) == "initiator":
            return quick(text=PARAPHRASE)
        return usual(body)

    keeper.stack.behave = behave
    return hung


async def assert_no_trace(keeper, debate_id):
    stack = keeper.stack
    debate = await stack.settled(debate_id)
    assert debate["status"] == "completed"
    assert "forgotten" in str(debate["degraded"])
    status, export = await stack.call("GET", f"/v1/debates/{debate_id}/export")
    assert (status, traces(debate, export, await stack.events(debate_id))) == (200, [])
    assert any(text.startswith("Decided") for text in await keeper.texts())
    assert not traces(everything_stored(stack.store))
    return debate


@pytest.mark.parametrize(
    ("either_store", "status"),
    [("sqlite", "waiting"), ("postgresql", "waiting"), ("sqlite", "cancelled")],
    indirect=["either_store"],
)
async def test_a_stopped_debate_is_erased_and_starts_again_when_resumed(keeper, served, status):
    note = await keeper.post(text=NOTE)
    await keeper.caught_up()
    hung = paraphrasing(keeper, lambda body: status == "cancelled" and kind_of(body) == "speaker")
    panel = pond(on_deadlock="escalate", rounds=1).model_dump(mode="json")
    debate_id = await served.background(innerpond={"memory": "x", "panel": panel})
    if status == "cancelled":
        await until(lambda: hung)
        await served.call("POST", f"/v1/debates/{debate_id}/cancel")
    stopped = await served.settled(debate_id)
    assert traces(stopped) == ["Frankfurt", "river"]

    assert (await forget(served, note))["debates"] == [{"id": debate_id, "status": status}]
    assert not traces(everything_stored(served.store))
    assert (await served.settled(debate_id))["calls"] == stopped["calls"]
    del served.bodies[:]
    await served.call("POST", f"/v1/debates/{debate_id}/resume", {"ruling": "Move in May."})
    assert "Move in May." in (await assert_no_trace(keeper, debate_id))["answer"]
    assert not traces(served.bodies)


@on_sqlite
async def test_a_late_ruling_does_not_bring_a_forgotten_question_back(keeper, served):
    panel = pond(on_deadlock="escalate", rounds=1).model_dump(mode="json")
    debate_id = (await served.ask(options={"memory": "x", "panel": panel})).innerpond["debate_id"]
    [said] = [memory for memory in await keeper.get() if memory["text"].startswith("We said")]
    await forget(served, said)
    assert (await served.call("POST", f"/v1/debates/{debate_id}/resume", {"ruling": "Stay."}))[0] == 202
    assert (await served.settled(debate_id))["status"] == "completed"
    assert await keeper.texts() == []


async def test_a_debate_that_runs_on_another_replica_starts_again_and_still_answers(keeper, served):
    await keeper.post(text=NOTE)
    await keeper.caught_up()
    other = await served.another_replica()
    hung = paraphrasing(keeper, lambda body: kind_of(body) == "speaker")
    streaming = asyncio.create_task(served.stream(innerpond=SHORT))
    await until(lambda: hung)
    assert (await other.call("DELETE", "/v1/memories?scope=x"))[1]["debates"][0]["status"] == "running"
    streamed = await streaming
    assert streamed.content
    assert not traces(streamed.content, streamed.account)
    restart = next(number for number, body in enumerate(served.bodies) if not traces(body))
    assert not traces(served.bodies[restart:])
    await assert_no_trace(keeper, streamed.account["debate_id"])


@on_sqlite
async def test_an_answer_that_has_begun_is_broken_off_and_written_again(keeper, served):
    note = await keeper.post(text=NOTE)
    usual = served.behave
    half_written = quick(text=json.dumps({"recommendation": f"{PARAPHRASE} " * 20}), failure="freeze")
    served.behave = lambda body: (
        half_written if kind_of(body) == "report" and "Frankfurt" in prompt(body) else usual(body)
    )
    debate_id = await served.background(innerpond=SHORT)
    await until(lambda: served.service.replica.runs[debate_id].transcript.has_answer_text)
    await forget(served, note)
    await assert_no_trace(keeper, debate_id)
