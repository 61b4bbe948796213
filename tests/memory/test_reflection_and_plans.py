import asyncio
import re
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import icalendar
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerpond.memory.planning import fitted
from tests.debate.cast import kind_of
from tests.harness import quick, until
from tests.production.test_access import everything_stored

NOTES = ["The Friday deploy broke billing.", "Last Friday's deploy lost orders.", "Lunch is at noon."]


def citing(insight, *words):
    def reply(text):
        numbers = [
            int(n)
            for n, line in re.findall(r"^(\d+)\. (.*)", text, re.MULTILINE)
            if any(w in line for w in words)
        ]
        return {
            "insights": [
                {"insight": insight, "evidence": [*numbers, 99]},
                {"insight": "Made up.", "evidence": [99]},
            ]
        }

    return reply


def steps(*spans, name="Step"):
    return {
        "steps": [
            {"task": f"{name} {n}", "start": a, "duration": b, "owner": "ops"}
            for n, (a, b) in enumerate(spans)
        ]
    }


async def two_levels(keeper):
    notes = [await keeper.post(text=text) for text in NOTES]
    keeper.lines = {"questions": {"questions": ["What of a Friday deploy?"]}, "profile": {"profile": "Wary."}}
    keeper.lines["insights"] = citing("A Friday deploy is a hazard.", "Friday")
    [lower] = await keeper.post("/reflections")
    keeper.lines["insights"] = citing("We release without safeguards.", "hazard")
    [upper] = await keeper.post("/reflections")
    return notes, lower, upper


async def test_reflections_cite_reflections_and_expire(keeper, served):
    notes, lower, upper = await two_levels(keeper)
    assert set(lower["evidence"]) == {notes[0]["id"], notes[1]["id"]}
    assert upper["evidence"] == [lower["id"]]
    assert upper["expires_at"] == pytest.approx(time.time() + 30 * 86_400, abs=100)
    assert sorted(await keeper.texts("/reflections")) == sorted(
        ["Wary.", upper["text"], lower["text"], *NOTES[:2]]
    )


async def test_forgetting_takes_along_what_was_derived(keeper, served):
    notes, *_ = await two_levels(keeper)
    assert await keeper.texts(query="hazard")
    await served.call("DELETE", f"/v1/memories/{notes[0]['id']}")
    assert sorted(await keeper.texts()) == sorted(NOTES[1:])
    assert await keeper.texts(query="hazard") == []
    await keeper.caught_up()
    assert not re.search("broke billing|hazard|safeguards|Wary", everything_stored(served.store))

    debate = (await served.ask(options={"memory": "x"})).innerpond["debate_id"]
    keeper.lines |= {
        "questions": {"questions": ["Postgres?"]},
        "insights": citing("Databases worry us.", "Postgres"),
    }
    assert await keeper.post("/reflections")
    await keeper.post("/plan", debate_id=debate)
    await served.call("DELETE", f"/v1/debates/{debate}")
    assert sorted(await keeper.texts()) == sorted(NOTES[1:])
    assert (await served.call("DELETE", "/v1/memories?scope=x"))[1]["deleted"]
    assert "Lunch" not in everything_stored(served.store)


async def test_enough_importance_brings_one_reflection_even_across_a_crash(keeper, stack):
    await stack.serve(memory={"lexical_only": True, "reflect_at": 20})
    keeper.lines = {"questions": {"questions": ["Friday?"]}, "insights": citing("Fridays hurt.", "Friday")}
    await keeper.post(text=NOTES[0], importance=10)
    await keeper.caught_up()
    assert "questions" not in map(kind_of, stack.bodies)
    usual, stack.behave = (
        stack.behave,
        lambda body: quick(failure="stall") if kind_of(body) == "insights" else usual(body),
    )
    await keeper.post(text=NOTES[1], importance=10)
    await until(lambda: "insights" in map(kind_of, stack.bodies))
    await stack.stop()
    stack.behave = usual
    keeper.stack, _ = await asyncio.gather(stack.another_replica(), stack.another_replica())
    await until(lambda: "profile" in map(kind_of, stack.bodies))
    await keeper.caught_up()
    assert (await keeper.texts()).count("Fridays hurt.") == 1


@pytest.mark.parametrize(
    "garbage", ["{broken", " ", '{"scores": [7], "questions": [1], "steps": [{"task": 1}]}']
)
async def test_bad_model_output_leaves_the_stream_intact(keeper, served, garbage):
    keeper.lines = dict.fromkeys(("scores", "questions", "insights", "profile", "steps"), garbage)
    await keeper.post(text=NOTES[0])
    assert await keeper.post("/reflections") == []
    keeper.lines["questions"] = {"questions": ["Friday?"]}
    assert await keeper.post("/reflections") == []
    status, refusal = await served.call("POST", "/v1/memories/plan", {"scope": "x", "goal": "Ship."})
    assert (status, refusal["error"]["code"]) == (502, "bad_plan")
    await keeper.caught_up()
    assert [(memory["text"], memory["importance"]) for memory in await keeper.get()] == [(NOTES[0], 5)]


@given(
    st.lists(st.tuples(st.integers(-5, 300), st.integers(-5, 300)), min_size=1),
    st.integers(5, 200),
    st.booleans(),
)
def test_children_fit_their_parent_and_never_overlap(wanted, room, in_minutes):
    least, most = (5, 15) if in_minutes else (1, room)
    spans = fitted(wanted, room, least, most)
    assert len(spans) == min(len(wanted), room // least)
    assert all(least <= length <= most for _, length in spans)
    assert all(a + length <= b for (a, length), (b, _) in pairwise([(0, 0), *spans, (room, 0)]))


def times(part):
    return [datetime.fromisoformat(part[key]) for key in ("start", "end")]


async def test_a_day_is_refined_into_hours_and_then_actions(keeper, served):
    keeper.lines["steps"] = steps((0, 1), (1, 2), (3, 1), (4, 2), (6, 2), name="Ready, set; go\nEND:VEVENT")
    plan, *hours = await keeper.post(
        "/plan", goal="Launch day.", start="2099-03-02T09:00+01:00", end="2099-03-02T17:00+01:00"
    )
    assert [f"{times(step)[0]:%H%z}" for step in hours] == [f"{hour:02}+0100" for hour in (9, 10, 12, 13, 15)]
    keeper.lines["steps"] = steps((0, 30), (5, 1), (50, 15), (70, 10))
    for _ in range(2):  # the second replaces the first
        _, *actions = (await served.call("POST", f"/v1/memories/{hours[0]['id']}/refine"))[1]["data"]
    assert [[f"{at:%H:%M}" for at in times(action)] for action in actions] == [
        ["09:00", "09:15"], ["09:15", "09:20"], ["09:20", "09:35"], ["09:35", "09:45"],
    ]  # fmt: skip
    assert (await served.call("POST", f"/v1/memories/{actions[0]['id']}/refine"))[0] == 400
    markdown = (await served.call("GET", "/v1/memories/plan?scope=x&format=markdown"))[1]
    assert markdown.startswith(f"# {plan['text']}")
    assert markdown.count("\n  - **2099-03-02 09:") == 4
    events = icalendar.Calendar.from_ical(
        (await served.call("GET", "/v1/memories/plan?scope=x&format=ics"))[1]
    ).walk("VEVENT")
    assert [event["summary"] for event in events] == [part["text"] for part in (*actions, *hours[1:])]
    assert events[0]["dtstart"].dt == datetime(2099, 3, 2, 8, tzinfo=UTC)


@pytest.mark.parametrize("reacts", [False, True])
async def test_news_may_replan_the_future_and_never_the_past(keeper, served, reacts):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=5)
    keeper.lines["steps"] = steps(*((n * 2, 2) for n in range(5)), name="Old")
    before = await keeper.post(
        "/plan", goal="Migrate.", start=start.isoformat(), end=(start + timedelta(days=10)).isoformat()
    )
    keeper.lines |= {"steps": steps((0, 1), (1, 2), name="New"), "reaction": {"react": reacts}}
    await keeper.post(text="The vendor has pulled out.", importance=9)
    await keeper.caught_up()
    after = await keeper.get("/plan")
    assert list(map(kind_of, served.bodies)).count("reaction") == 1
    assert [p["text"] for p in after[1:]] == [
        "Old 0",
        "Old 1",
        "Old 2",
        *(["New 0", "New 1"] if reacts else ["Old 3", "Old 4"]),
    ]
    assert list(map(times, after[:3])) == list(map(times, before[:3]))
    assert all(times(a)[1] == times(b)[0] for a, b in pairwise(after[1:]))
    assert (abs(times(after[3])[1] - datetime.now(UTC)) < timedelta(minutes=5)) == reacts
