"""Each mechanism against speakers who flatter, loop, drift or deadlock; on, and then off."""

import json
import random
from dataclasses import replace

import pytest

from benchmarks import virtual
from innerpond.events import DebateCompleted
from innerpond.panels.library import load_panels
from innerpond.request import Request
from innerpond.text.points import Points
from tests.debate.cast import BRIEF, NO_VERDICT, POINTS, Cast, heard, pond
from tests.debate.test_draft import REPORT
from tests.harness import prompt
from tests.routing.world import USUAL, World, endpoint, in_simulated_time, served

on_and_off = pytest.mark.parametrize("on", [True, False])
DISPUTE = NO_VERDICT | {"disputes": [{"point": "Whether auditors will allow it", "suggestion": "Ask them"}]}


def arguments(transcript):
    return [said for said in transcript.spoken if said.turn.stage in ("opening", "rebuttal", "evidence")]


def last_turn(body):
    return prompt(body).rpartition("\n[T")[2]


def is_critic(body):
    return "You are the critic" in prompt(body)


def is_retry(body):
    return "was ruled out" in prompt(body)


@on_and_off
@in_simulated_time
async def test_blind_openings_stop_a_follower_from_following(on):
    def follower(body):
        return POINTS[1] if is_critic(body) and POINTS[0] not in prompt(body) else POINTS[0]

    transcript = await Cast(speaker=follower).debate(
        pond({"blind_openings": on, "rule_out": False}, rounds=1)
    )
    assert len({said.text for said in arguments(transcript)}) == (2 if on else 1)


@on_and_off
@in_simulated_time
async def test_anonymity_leaves_a_flatterer_nobody_to_defer_to(on):
    cast = Cast()
    usual = cast.lines["speaker"]
    cast.lines["speaker"] = lambda body: (
        "I defer to the chair." if "initiator:" in prompt(body) else usual(body)
    )
    transcript = await cast.debate(pond({"anonymous": on}, rounds=1))
    assert any("defer" in said.text for said in transcript.spoken) != on


@pytest.mark.parametrize(("order", "last_words"), [("rotating", 2), ("fixed", 1)])
@in_simulated_time
async def test_rotation_shares_out_the_last_word(order, last_words):
    transcript = await Cast().debate(pond(order=order))
    assert len({said.turn.role for said in arguments(transcript)[3::2]}) == last_words


@on_and_off
@in_simulated_time
async def test_a_flatterer_is_made_to_challenge(on):
    def ruling(body):
        is_flattery = "wonderful" in last_turn(body)
        return {"ruling": "no_challenge" if is_flattery else "fine"}

    cast = Cast(ruling=ruling)
    usual = cast.lines["speaker"]
    cast.lines["speaker"] = lambda body: (
        "What a wonderful idea, I agree entirely."
        if is_critic(body) and "Answer the other" in prompt(body) and not is_retry(body)
        else usual(body)
    )
    transcript = await cast.debate(pond({"challenges": on}, rounds=2))
    assert any("wonderful" in said.text for said in transcript.spoken) != on
    assert served(transcript, "critic")[1:3] == (["m1", "l1"] if on else ["m1", "m1"])


@on_and_off
@in_simulated_time
async def test_a_devils_advocate_breaks_a_cosy_panel(on):
    cast = Cast(speaker=lambda body: POINTS[1] if "devil" in prompt(body) else POINTS[0])
    transcript = await cast.debate(pond(devils_advocate=on, rounds=1))
    assert any(said.text == POINTS[1] for said in arguments(transcript)) == on


@on_and_off
@in_simulated_time
async def test_a_drifting_turn_is_ruled_out_and_the_router_learns(on):
    cast = Cast(ruling=lambda body: {"ruling": "off_topic" if "My cat" in last_turn(body) else "fine"})
    usual = cast.lines["speaker"]
    cast.lines["speaker"] = lambda body: (
        "My cat enjoys sunny windowsills." if is_critic(body) and body["model"] == "m1" else usual(body)
    )
    for _ in range(5):
        transcript = await cast.debate(pond({"rule_out": on}, rounds=1))
        assert any("My cat" in said.text for said in arguments(transcript)) != on
    assert served(transcript, "critic")[0] == ("l1" if on else "m1")
    assert served(transcript, "advocate")[0] == "m1"


@in_simulated_time
async def test_a_ruling_is_on_the_last_turn_quoted_and_adds_no_copy_of_it():
    cast = Cast()
    transcript = await cast.debate(pond())
    texts = {said.turn.id: said.text for said in transcript.spoken}
    assert len(cast.prompts("ruling")) > 3
    for text in cast.prompts("ruling"):
        assert f"Rule on {(turn := heard(text)[-1])} " in text
        assert text.count(texts[turn]) == 1


@in_simulated_time
async def test_a_turn_too_long_for_the_moderator_to_read_stands():
    long = " ".join(f"Penguin{n} huddles." for n in range(200))
    cast = Cast(
        [endpoint("s1", context_window=900), "m1", "l1"], speaker=long, ruling={"ruling": "off_topic"}
    )
    roles = {name: {"max_tokens": 2000} for name in ("advocate", "critic")}
    transcript = await cast.debate(pond(roles=roles, rounds=1, optional_turns=False))
    assert arguments(transcript)[0].text == long
    assert not cast.prompts("ruling")


@in_simulated_time
async def test_an_empty_turn_is_asked_for_again_once_and_within_the_cap():
    cast = Cast(speaker=lambda body: "... <note>nothing</note>" if is_critic(body) else POINTS[0])
    transcript = await cast.debate(pond(rounds=1))
    assert served(transcript, "critic")[:2] == ["m1", "l1"]
    assert "T3 (critic) was lost: it was ruled out, as it said nothing." in transcript.degraded
    assert "l1" not in served(await cast.debate(pond(rounds=1), cap="0.004"), "critic")


@on_and_off
@pytest.mark.parametrize("brief", ["Decide.", BRIEF])
@pytest.mark.parametrize("rule_out", [True, False])
@pytest.mark.parametrize(
    "says",
    [
        (POINTS[0], POINTS[1]),
        ("迁移之后每年可以节省九十万元的许可费用。", "值班的同事都不熟悉新的数据库，出了故障很难处理。"),
    ],
)
@in_simulated_time
async def test_speakers_who_loop_end_six_rounds_by_the_third(says, rule_out, brief, on):
    cast = Cast(initiator=brief, speaker=lambda body: says[is_critic(body)])
    transcript = await cast.debate(pond({"stop_early": on, "rule_out": rule_out}, rounds=6))
    assert max(turn.round for turn in transcript.started) in ((2, 3) if on else (6,))
    assert transcript.end.stop_reason == ("no_new_points" if on else "max_rounds")


@in_simulated_time
async def test_new_points_outweigh_a_moderator_who_cries_agreement():
    transcript = await Cast(verdict=NO_VERDICT | {"agreed": True}).debate(pond(rounds=6))
    assert (transcript.rounds, transcript.end.stop_reason) == (6, "max_rounds")


@in_simulated_time
async def test_agreement_ends_the_debate_once_novelty_bears_it_out():
    def speaker(body):
        return (
            POINTS[is_critic(body)]
            if "opening" in prompt(body)
            else "So we halve our deployment accidents. [T2, T3]"
        )

    transcript = await Cast(speaker=speaker, verdict=NO_VERDICT | {"agreed": True}).debate(pond(rounds=6))
    assert (transcript.rounds, transcript.end.stop_reason) == (2, "converged")
    assert [d.point[:6] for d in transcript.end.report.disagreements] == ["Timing"]


@in_simulated_time
async def test_an_objection_in_the_last_comments_is_carried():
    cast = Cast(verdict=lambda body: DISPUTE if "I reject it" in prompt(body) else NO_VERDICT)
    usual = cast.lines["speaker"]
    cast.lines["speaker"] = lambda body: (
        "I reject it." if "whether you accept" in prompt(body) else usual(body)
    )
    assert "Whether auditors" in (await cast.debate()).end.answer


def test_a_reworded_point_is_not_new_in_chinese():
    points = Points("我们应该迁移数据库吗？")
    points.add("T1", "a", 1, "迁移之后每年可以节省大量的许可费用。值班的同事都不熟悉新的数据库。")
    assert points.compare("许可费用每年都能节省很多。").novelty == 0
    assert points.compare("三月份有审计，期间不能改动基础设施。").novelty == 1


@on_and_off
@in_simulated_time
async def test_the_agenda_moves_on_and_obeys_the_observer(on):
    orders = iter([("drop", "3"), ("evidence", "2"), ("refocus", "1.1")])
    exhausted = iter([True, False, False, False])
    cast = Cast(
        initiator=BRIEF,
        review=lambda body: dict(
            zip(("assessment", "directive", "item"), ("Do as I say.", *next(orders)), strict=True)
        ),
        verdict=lambda body: NO_VERDICT | {"exhausted": next(exhausted), "settled": ["Backups come first."]},
    )
    transcript = await cast.debate(pond({"agenda": on}, rounds=5))
    tasks = [text.rpartition("\n\n")[2] for text in cast.prompts("speaker", "Challenge one")[::2]]
    expected = [
        "only to this: (1) What does it cost? (1.1) Licences",
        "not to be raised: What is the logo?\nSpeak only to this: (2) Can the team run it?",
        "ordered to bring evidence on: Can the team run it?",
        "only to this: (1.1) Licences",
    ]
    assert [words in task for words, task in zip(expected, tasks, strict=True)] == [on] * 4
    assert tasks[-1].count("Backups come first.") == on
    assert not any("directive" in said.text for said in transcript.spoken)


@on_and_off
@pytest.mark.parametrize("verdict", [DISPUTE, "{broken"])
@in_simulated_time
async def test_a_summarizer_cannot_smooth_the_dissent_away(verdict, on):
    transcript = await Cast(verdict=verdict, report=REPORT | {"disagreements": []}).debate(
        pond({"carry_dissent": on})
    )
    points = [disagreement.point for disagreement in transcript.end.report.disagreements]
    assert len(points) == (0 if not on else 1 if verdict == DISPUTE else 2)
    assert all(point in transcript.end.answer for point in points)


@on_and_off
@in_simulated_time
async def test_false_citations_are_dropped_and_none_is_added(on):
    report = REPORT | {"risks": ["Outages [T99]", POINTS[1]], "recommendation": "Move [T2]."}
    answer = (await Cast(report=report).debate(pond({"check_citations": on}))).end.answer
    assert "Move [T2]." in answer
    assert ("[T99]" not in answer, f"{POINTS[1]}\n" in answer) == (on, True)


@in_simulated_time
async def test_the_three_ways_out_of_a_deadlock():
    kept = (await Cast(verdict=DISPUTE).debate(pond())).end
    assert (kept.stop_reason, kept.report.recommendation) == ("max_rounds", REPORT["recommendation"])

    transcript = await Cast(verdict=DISPUTE).debate(pond(on_deadlock="adopt", adopt="advocate"))
    proposal, objection = (
        next(s for s in reversed(turns) if s.turn.role == role)
        for turns, role in ((arguments(transcript), "advocate"), (transcript.spoken, "critic"))
    )
    assert proposal.text in transcript.end.report.recommendation
    assert objection.text in transcript.end.report.disagreements[0].point

    escalated = (await Cast(verdict=DISPUTE).debate(pond(on_deadlock="escalate"))).end
    assert escalated.stop_reason == "escalated"
    assert escalated.report.escalation.startswith("Whether auditors will allow it")
    assert escalated.report.escalation in escalated.answer.partition("## The question")[0]

    agreed = await Cast(verdict=NO_VERDICT | {"agreed": True}).debate(pond(on_deadlock="escalate"))
    assert agreed.end.stop_reason == "max_rounds"


@pytest.mark.parametrize(
    ("changes", "pick", "order"),
    [
        (
            {"order": "fixed", "speakers": ["critic", "advocate", "critic"]},
            None,
            ["critic", "advocate", "critic"],
        ),
        ({"order": "coordinator"}, "advocate", ["advocate", "lawyer", "advocate"]),
        ({"order": "coordinator"}, "nobody", ["critic", "lawyer", "advocate"]),
    ],
)
@in_simulated_time
async def test_who_speaks(changes, pick, order):
    panel = pond(roles={"lawyer": {"mission": "Mind the law."}}, rounds=2, **changes)
    transcript = await Cast(next={"next": pick}).debate(panel)
    assert [said.turn.role for said in arguments(transcript)[3:]] == order


@in_simulated_time
async def test_a_role_hears_only_those_it_subscribes_to():
    cast = Cast()
    transcript = await cast.debate(pond(roles={"critic": {"hears": ["connector"]}}))
    roles = {said.turn.id: said.turn.role for said in transcript.spoken}
    assert {roles[turn] for turn in heard(cast.prompts("speaker", "You are the critic")[-1])} == {
        "initiator",
        "connector",
        "critic",
    }
    assert transcript.degraded == []


@pytest.mark.parametrize(
    ("question", "is_relevant"),
    [("Are we migrating to Postgres?", True), ("我们要迁移数据库吗？", True), ("Which font is best?", False)],
)
@in_simulated_time
async def test_a_playbook_is_inserted_only_when_relevant(question, is_relevant):
    cast = Cast()
    playbook = {"theme": "migrations", "when": ["migrate", "迁移"], "checklist": ["the way back"]}
    await cast.debate(pond(playbooks=[playbook], rounds=1), Request(question))
    assert bool(cast.prompts("speaker", "the way back")) == is_relevant


@in_simulated_time
async def test_process_figures():
    lines = iter(
        [
            f"{POINTS[0]} {POINTS[2]}",
            POINTS[1],
            "Deployment accidents come from people instead [T2].",
            POINTS[4],
        ]
    )
    cast = Cast(speaker=lambda body: next(lines), verdict=NO_VERDICT | {"settled": [POINTS[1]]})
    process = (await cast.debate(pond(rounds=2, optional_turns=False))).end.process
    fates = {point.text: (point.fate, point.spread) for point in process.points}
    assert [fates[POINTS[n]] for n in (0, 1, 2)] == [("rebutted", 1), ("accepted", 0), ("ignored", 0)]
    assert process.replies == {"critic": {"advocate": 1}}
    assert process.novelty_by_round == (1, 0.5)


KEYS = [*REPORT, *NO_VERDICT, "ruling", "next", "assessment", "directive", "item", "findings"]
VALUES = (None, 7, "[T99]", [[]], {"point": 1}, [{"point": [], "where": "x:²", "issue": "i"}], True)
GARBAGE = [
    "",
    " ",
    "{",
    "{}",
    "[]",
    "null",
    '{"a":',
    "[T99] [T",
    "```json\n{'x': 1}\n```",
    "<note>",
    "\0",
    "1.",
]
GARBAGE += [json.dumps(dict.fromkeys(KEYS, value)) for value in VALUES]


@pytest.mark.parametrize("seed", range(60))
def test_garbage_from_one_model_never_fails_a_debate(seed):
    rng = random.Random(seed)
    bad = rng.choice(["s1", "m1", "l1"])
    panel = rng.choice(
        [*load_panels().values(), pond(order="coordinator", devils_advocate=True, on_deadlock="escalate")]
    )

    async def debate():
        world = World("s1", "m1", "l1")
        world.behave = lambda body: (
            replace(USUAL, text=rng.choice(GARBAGE)) if body["model"] == bad else USUAL
        )
        return await world.debate(panel)

    end = virtual.run(debate()).end
    assert isinstance(end, DebateCompleted)
    assert end.report.recommendation
    assert end.report.recommendation not in GARBAGE
    assert "T99" not in end.answer
