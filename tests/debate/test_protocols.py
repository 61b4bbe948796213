"""A new stage and a new protocol, made of nothing but their specifications."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from innerpond import ConfigError, load_panel
from innerpond.panels.schema import Panel
from innerpond.protocols.library import BRIEF, INTEGRATION, OPENING, PROTOCOLS
from innerpond.protocols.spec import ProtocolSpec, StageSpec, from_round
from innerpond.report_schema import SECTIONS, Section
from tests.debate.cast import POINTS, Cast, heard
from tests.harness import prompt, quick, until
from tests.production.test_no_lost_work import assert_each_turn_was_spoken_once
from tests.routing.world import POND, World, in_simulated_time

PREMORTEM = StageSpec(
    name="premortem",
    rounds=from_round(2),
    task="Suppose that a year has passed, and it failed. Say why.",
    checks=("repetition",),
    contribution="position",
    give_up="first",
)


@pytest.fixture(autouse=True)
def protocol(monkeypatch):
    monkeypatch.setitem(PROTOCOLS, "premortem", ProtocolSpec(stages=(BRIEF, OPENING, PREMORTEM, INTEGRATION)))


def panel(**changes):
    return Panel.model_validate(POND.model_dump() | {"kind": "premortem", "rounds": 2} | changes)


def stages(transcript):
    return [f"{finished.turn.stage}:{finished.turn.role}" for finished in transcript.finished]


@in_simulated_time
async def test_its_speakers_get_its_task_in_its_place():
    cast = Cast()
    transcript = await cast.debate(panel())
    assert stages(transcript) == [
        "brief:initiator",
        "opening:advocate",
        "opening:critic",
        "premortem:advocate",
        "premortem:critic",
        "integration:connector",
        "report:summarizer",
    ]
    assert [heard(text) for text in cast.prompts("speaker", PREMORTEM.task)] == [["T1", "T2", "T3"]] * 2
    assert [judged.round for judged in transcript.judgements] == [2]
    assert list(transcript.end.process.novelty_by_turn) == ["T2", "T3", "T4", "T5"]
    assert transcript.degraded == []


@in_simulated_time
async def test_its_checks_apply():
    fresh = iter(POINTS)

    def speaker(body):
        is_first_premortem = PREMORTEM.task in prompt(body) and "Do better" not in prompt(body)
        return POINTS[0] if is_first_premortem else next(fresh)

    cast = Cast(speaker=speaker)
    transcript = await cast.debate(panel())
    assert [(ruled.turn.stage, ruled.reason) for ruled in transcript.ruled_out] == [
        ("premortem", "it repeated what had been said")
    ] * 2
    assert len(transcript.spoken) == 6


@in_simulated_time
async def test_it_is_the_first_thing_given_up():
    world = World("s1", "m1", "l1")
    await world.warm_up()
    for cap in range(500, 0, -2):
        transcript = await world.debate(panel(), cap=Decimal(cap) / 10_000)
        if transcript.degraded:
            break
    assert transcript.degraded == ["Skipped to stay within the cost cap: premortem in round 2."]
    assert stages(transcript)[-2:] == ["integration:connector", "report:summarizer"]


async def test_it_is_served_stored_resumed_and_exported(served, tmp_path):
    fields = panel(tasks={"premortem": "Name the cause of death."}).model_dump(mode="json")
    (tmp_path / "panel.yaml").write_text(json.dumps(fields))
    await served.stop()
    await served.serve(panels=["panel.yaml"])
    served.behave = lambda body: quick(failure="freeze" if "cause of death" in prompt(body) else None)
    debate = await served.background()
    await until(lambda: sum("cause of death" in prompt(body) for body in served.bodies) >= 2)
    await served.call("POST", f"/v1/debates/{debate}/cancel")
    served.behave = lambda body: quick()
    await served.call("POST", f"/v1/debates/{debate}/resume")
    await served.settled(debate)
    assert_each_turn_was_spoken_once(served.log(debate), turns=7)
    _, exported = await served.call("GET", f"/v1/debates/{debate}/export?format=markdown")
    assert "### T4 · advocate · premortem, round 2" in exported


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kind: postmortem", "line 1: `kind`: there is no such kind. Did you mean `premortem`"),
        (
            "tasks: {premortum: Go.}",
            "line 1: `tasks.premortum`: there is no such stage. Did you mean `premortem`",
        ),
    ],
)
def test_a_panel_file_is_checked_against_the_specifications(tmp_path, line, message):
    (tmp_path / "p.yaml").write_text(
        f"{line}\nroles: {{a: {{mission: Argue.}}, z: {{duty: report, mission: Write.}}}}"
    )
    with pytest.raises(ConfigError, match=message):
        load_panel(tmp_path / "p.yaml")


@in_simulated_time
async def test_a_stage_that_is_given_up_last_outlasts_earlier_rounds_and_one_that_needs_another_does_not():
    first = replace(OPENING, give_up="first")
    reply = replace(PREMORTEM, name="reply", needs="opening", give_up="with_its_round")
    PROTOCOLS["premortem"] = ProtocolSpec(stages=(first, reply, replace(PREMORTEM, give_up="last")))
    world = World("m1")
    await world.warm_up()
    seen = set()
    for cap in range(60, 5, -1):
        transcript = await world.debate(panel(), cap=Decimal(cap) / 10_000)
        seen.add(frozenset(finished.turn.stage for finished in transcript.spoken))
    assert {frozenset({"opening", "reply", "premortem"}), frozenset({"premortem"})} <= seen
    assert all("opening" in stages for stages in seen if "reply" in stages)


@pytest.mark.parametrize(
    ("stages", "sections", "message"),
    [
        ((OPENING, replace(PREMORTEM, name="report")), SECTIONS, "is taken"),
        ((OPENING, replace(PREMORTEM, name="opening")), SECTIONS, "is taken"),
        ((OPENING, replace(PREMORTEM, needs="integration"), INTEGRATION), SECTIONS, "does not come before"),
        ((PREMORTEM,), SECTIONS, "a stage in round 1"),
        ((OPENING,), (*SECTIONS, Section("causes", "why")), "a field of `Report`"),
    ],
)
def test_a_specification_that_cannot_work_is_refused(stages, sections, message):
    with pytest.raises(ValueError, match=message):
        ProtocolSpec(stages=stages, sections=sections)
