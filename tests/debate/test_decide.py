"""The default panel: an advocate for each option, and an answer in the writer's own prose."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

from innerpond.panels.library import load_panels
from innerpond.panels.schema import Panel
from innerpond.request import Request
from tests.debate.cast import OF_A_REVIEW, POINTS, Cast, heard, kind_of
from tests.harness import QUESTION, ROLES, innerpond, prompt, quick
from tests.routing.world import DECIDE, USUAL, World, endpoint, in_simulated_time, now

OPTIONS = ["Stay on MySQL", "Move to Postgres", "Move to DynamoDB"]
BRIEF = {"options": OPTIONS, "criteria": ["Cost"], "missing_facts": ["The size of the data"]}
ANSWER = "Move to Postgres in spring.\n\nIt is cheaper.\n\nThe strongest objection is the audit."
RECORD = {
    "verdicts": ["Too dear.", "Chosen.", "A poor fit."],
    "question": "Which database?",
    "arguments": [{"pro": "Cheaper [T3]", "con": "Risky [T2, T99]"}],
    "consensus": ["Cost matters."],
    "disagreements": [{"point": "The audit [T2]", "suggestion": "Ask the auditors."}],
    "tradeoffs": ["Speed for safety."],
    "risks": ["Lost rows."],
    "next_steps": ["Copy one table."],
    "would_change": ["An audit in March."],
}


DRAFT = "My draft says to move, after copying one table."


def is_writer(body):
    return "Think it through yourself" in prompt(body) or "Choose one course of action" in prompt(body)


def is_drafter(body):
    return "Write the reply to the user" in prompt(body) and not is_writer(body)


def scripted(*endpoints, **lines):
    fresh = iter(POINTS * 9)

    def speak(body):
        if is_drafter(body):
            return DRAFT
        return ANSWER if is_writer(body) else next(fresh)

    lines = {
        "brief": BRIEF,
        "speaker": speak,
        "record": RECORD,
    } | lines
    return Cast(endpoints or ("s1", "m1", "l1"), **lines)


def outline(transcript):
    steps = {}
    for finished in transcript.spoken:
        steps.setdefault(finished.turn.step, []).append(finished.turn.option or finished.turn.role)
    return list(steps.values())


@pytest.fixture
async def decide(stack):
    def behave(body):
        lines = {"brief": json.dumps(BRIEF), "record": json.dumps(RECORD)}
        return quick(text=stack.answer if is_writer(body) or is_drafter(body) else lines.get(kind_of(body)))

    stack.answer, stack.behave = ANSWER, behave
    return await stack.serve(defaults={"panel": None})


def writer_bodies(stack):
    return [body for body in stack.bodies if is_writer(body)]


@in_simulated_time
async def test_four_steps_with_each_role_on_its_tier_and_no_moderator():
    cast = scripted()
    transcript = await cast.debate(DECIDE)
    assert outline(transcript) == [
        ["initiator"],
        [*OPTIONS, "critic", "connector"],
        [*OPTIONS, "connector", "observer"],
    ]
    assert {(receipt.role, receipt.tier) for receipt in transcript.receipts} == {
        ("initiator", "small"),
        *((role, "medium") for role in ("advocate", "critic", "connector", "observer")),
        ("summarizer", "large"),
        ("recorder", "small"),
    }
    for option in OPTIONS:
        prompts = cast.prompts("speaker", f"You defend this option, and no other: {option}")
        assert [heard(text) for text in prompts] == [["T1"], ["T1", "T2", "T3", "T4", "T5"]]
        assert all("never make up a figure" in text for text in prompts)
    assert (transcript.end.answer, transcript.degraded) == (ANSWER, [])


@pytest.mark.parametrize(
    "brief", ["No idea.", {"options": ["Move.", "move"]}, {"options": [1, "", "?"]}, "{"]
)
@in_simulated_time
async def test_a_useless_brief_still_leaves_two_sides(brief):
    first, second, critic, _ = outline(await scripted(brief=brief).debate(DECIDE))[1]
    assert (first != second, "alternative" in second, critic) == (True, True, "critic")


@in_simulated_time
async def test_at_most_four_options_and_two_in_a_compact_debate():
    brief = {"options": [*OPTIONS, "Build our own", "Do nothing"]}
    assert len(outline(await scripted(brief=brief).debate(DECIDE))[1]) == 6
    compact = await scripted(brief=brief).debate(DECIDE.compacted())
    assert outline(compact) == [["initiator"], [*OPTIONS[:2], "critic"]]


@in_simulated_time
async def test_opposing_speakers_get_different_models():
    transcript = await scripted("s1", "m1", "m2", "m3", "l1").debate(DECIDE)
    for turns in (("T2", "T3", "T4"), ("T7", "T8", "T9")):
        assert {receipt.model for receipt in transcript.receipts if receipt.turn in turns} == {
            "m1",
            "m2",
            "m3",
        }


@in_simulated_time
async def test_more_rounds_run_only_while_they_bring_new_points():
    panel = DECIDE.model_copy(update={"rounds": 5})
    assert (await World("s1", "m1", "l1").debate(panel)).rounds == 5
    end = await scripted().debate(panel)  # its speakers run out of points
    assert (end.rounds < 5, end.end.stop_reason) == (True, "no_new_points")


@pytest.mark.parametrize("slowness", [{"tokens_per_s": 0.5}, {"ttft_s": 500}])
@in_simulated_time
async def test_one_slow_speaker_does_not_hold_up_the_rest(slowness):
    world = World("s1", "m1", "l1")
    world.behave = lambda body: replace(USUAL, **slowness) if "the referee" in prompt(body) else USUAL
    began = now()
    transcript = await world.debate(DECIDE)
    assert now() - began < 25  # against 17 with none
    assert transcript.end.answer
    assert any("(observer)" in note for note in transcript.degraded)


@in_simulated_time
async def test_dissent_is_kept_once_by_the_record_or_else_by_code():
    report = (await scripted().debate(DECIDE)).end.report
    assert [dispute.point for dispute in report.disagreements] == ["The audit [T2]"]
    for record in (RECORD | {"disagreements": []}, "I cannot."):
        report = (await scripted(record=record).debate(DECIDE)).end.report
        assert [dispute.point[-4:] for dispute in report.disagreements] == ["[T7]", "[T8]", "[T9]"]
        assert [option.name for option in report.options] == OPTIONS
        assert report.recommendation == "Move to Postgres in spring."


@in_simulated_time
async def test_a_shrinking_cap_gives_up_the_least_useful_work_first():
    world = World("s1", "m1", "l1")
    for _ in range(3):
        await world.debate(DECIDE)
    losses = ("integration", "Turns were shortened", "rebuttal", "below large")
    first_seen = {}
    for cap in range(600, 0, -6):
        transcript = await world.debate(DECIDE, cap=Decimal(cap) / 10_000)
        assert transcript.end.answer
        for loss in losses:
            if loss in " ".join(transcript.degraded):
                first_seen.setdefault(loss, cap)
    assert list(first_seen) == [loss for loss in losses if loss in first_seen]
    assert 600 > first_seen["integration"] >= first_seen["below large"]


@in_simulated_time
async def test_turns_and_answer_grow_with_quality_and_with_max_tokens():
    async def limits(request=None, **terms):
        world, bodies = World("l1"), []
        world.behave = lambda body: bodies.append(body) or USUAL
        await world.debate(DECIDE, request, **terms)
        return bodies[1]["max_tokens"], next(filter(is_writer, bodies))["max_tokens"]

    assert await limits() == (220, 1600)
    assert await limits(prefer="quality") == (330, 2400)
    assert await limits(Request(QUESTION, max_tokens=4000)) == (440, 4000)


async def test_the_default_streams_the_writers_prose_and_nothing_else(decide):
    streamed = await decide.stream()
    account = streamed.account
    assert (streamed.content, account["panel"], account["degraded"]) == (ANSWER, "decide", [])
    assert {turn["role"] for turn in account["turns"]} == ROLES
    assert "opening for “Stay on MySQL”" in streamed.reasoning
    assert "Too dear." not in streamed.reasoning
    assert "[T" not in prompt(writer_bodies(decide)[0])
    report = account["report"]
    assert {key for key, value in report.items() if not value} == {*OF_A_REVIEW, "escalation"}
    assert report["options"][1] == {"name": "Move to Postgres", "verdict": "Chosen."}
    assert report["arguments"] == [{"pro": "Cheaper [T3]", "con": "Risky [T2]"}]
    assert report["missing_facts"] == BRIEF["missing_facts"]
    kinds = [(event.type, getattr(event, "turn", None)) for event in decide.log(account["debate_id"])]
    assert [turn.stage for kind, turn in kinds if kind.startswith("turn.")][-3:] == [
        "answer",
        "record",
        "record",
    ]


async def test_the_answer_is_sent_before_the_record_is_written(decide):
    usual = decide.behave
    decide.behave = lambda body: quick(failure="stall") if kind_of(body) == "record" else usual(body)
    content = ""
    async with await decide.ask(stream=True) as chunks:
        async for chunk in chunks:
            content += chunk.choices[0].delta.content or ""
            if content == ANSWER:
                return
    pytest.fail("the answer never came")


@pytest.mark.parametrize("model", ["innerpond", "innerpond/council", "innerpond/tech-choice"])
async def test_the_callers_system_message_governs_and_code_adds_nothing(decide, model):
    system = {"role": "system", "content": "Answer in one Spanish paragraph."}
    decide.answer = "Migren a Postgres en primavera, porque es más barato."
    reply = await decide.ask(model, [system, {"role": "user", "content": "我们应该迁移吗？"}])
    assert reply.choices[0].message.content == decide.answer
    assert writer_bodies(decide)[-1]["messages"][0] == system
    assert "请用中文回答" not in prompt(writer_bodies(decide)[-1])


async def test_a_format_and_a_token_limit_need_no_second_writing(decide):
    decide.answer = '{"choice": "Postgres"}'
    reply = await decide.ask(max_tokens=50, response_format={"type": "json_object"})
    [body] = writer_bodies(decide)
    assert (body["max_tokens"], body["response_format"]) == (50, {"type": "json_object"})
    assert [call["tier"] for call in reply.innerpond["calls"]].count("large") == 1
    assert reply.choices[0].message.content == decide.answer
    assert reply.usage.completion_tokens - reply.usage.completion_tokens_details.reasoning_tokens == next(
        call["completion_tokens"] for call in reply.innerpond["calls"] if call["role"] == "summarizer"
    )


async def test_turn_ids_and_memories_stay_out_of_the_answer_and_in_the_fields(decide):
    await decide.call(
        "POST", "/v1/memories", {"scope": "x", "text": "The billing service is frozen in March."}
    )
    decide.answer = "Move [T2 and T3] in【T4】 May [M1]. Use Generic[T1] and `[T2]` on a (T1) line."
    streamed = await decide.stream(innerpond={"memory": "x"})
    assert streamed.content == "Move in May. Use Generic[T1] and `[T2]` on a (T1) line."
    assert "frozen in March" in streamed.account["memories"][0]["text"]
    assert "frozen in March" in prompt(writer_bodies(decide)[0])


@pytest.mark.parametrize(
    ("model", "style", "is_report"),
    [("innerpond", "report", True), ("innerpond/pond", "answer", False), ("innerpond/pond", None, True)],
)
async def test_the_style_option(decide, model, style, is_report):
    reply = await decide.ask(model, options={"style": style})
    assert reply.choices[0].message.content.startswith("## Recommendation") == is_report
    assert reply.innerpond["report"]["disagreements"]


def test_the_shipped_panels_styles():
    reports = {name for name, panel in load_panels().items() if panel.style == "report"}
    assert reports == {"pond", "code-review"}


@pytest.mark.parametrize(("others", "answer"), [(ANSWER, ANSWER), ("No.", "Yes.")])
@in_simulated_time
async def test_a_reply_that_is_no_prose_stands_only_if_another_model_does_no_better(others, answer):
    world = World("m1", "l1")
    world.behave = lambda body: (
        replace(USUAL, text="Yes." if body["model"] == "l1" else others) if is_writer(body) else USUAL
    )
    assert (await world.debate(DECIDE)).end.answer == answer


@in_simulated_time
async def test_the_draft_is_written_blind_checked_by_the_observer_and_given_to_the_writer():
    cast = scripted()
    await cast.debate(DECIDE)
    [drafting] = cast.prompts("speaker", "Use at most 400 words")
    assert not any(option in drafting for option in OPTIONS)
    [observing] = cast.prompts("observer")
    assert (DRAFT in observing, "T6 is a draft of the answer" in observing) == (True, True)
    assert len(cast.prompts("speaker", f"Draft: {DRAFT}")) == 1
    assert not any(DRAFT in text for text in cast.prompts("speaker", "You defend this option"))


@in_simulated_time
async def test_the_draft_is_not_cut_for_being_longer_and_is_the_reply_if_no_writer_works():
    def behave(body):
        if is_drafter(body):
            return replace(USUAL, tokens=530)
        return replace(USUAL, failure="500") if is_writer(body) else USUAL

    world = World("s1", "m1", "l1")
    world.behave = behave
    transcript = await world.debate(DECIDE)
    [note] = transcript.degraded
    assert note.startswith("The answer is the best draft")
    assert transcript.end.answer == next(s.text for s in transcript.spoken if s.turn.stage == "proposal")


@in_simulated_time
async def test_a_form_that_the_message_asks_for_governs_too():
    cast = scripted(speaker=lambda body: "Postgres." if is_writer(body) else POINTS[len(cast.asked) % 14])
    transcript = await cast.debate(DECIDE, Request("MySQL or Postgres? Reply with one word."))
    [asked] = cast.prompts("speaker", "Think it through yourself")
    assert (asked.endswith("that overrides all of this."), transcript.end.answer) == (True, "Postgres.")


@pytest.mark.parametrize(
    "heading",
    ["**Recommendation**\n\n", "**Short answer:**\n", "Dear Sam,\n\n", "---\n# Plan\n## Decision\n"],
)
async def test_the_recommendation_is_never_just_a_heading(decide, heading):
    decide.answer = heading + ANSWER
    assert (await decide.ask()).innerpond["report"]["recommendation"] == "Move to Postgres in spring."


@in_simulated_time
async def test_a_summary_for_a_small_window_does_not_cost_the_writer_its_draft():
    world, bodies = World("s1", endpoint("m1", context_window=2000), "l1"), []
    world.behave = lambda body: bodies.append(body) or replace(USUAL, tokens=600)
    assert (await world.debate(DECIDE)).summary
    assert "\nDraft: " in prompt(next(filter(is_writer, bodies)))


async def test_a_draft_never_stands_in_for_an_answer_that_a_person_ruled_on(decide):
    panel = DECIDE.model_dump(mode="json") | {"on_deadlock": "escalate"}
    debate = await decide.background(innerpond={"panel": panel})
    assert (await decide.settled(debate))["status"] == "waiting"
    decide.behave = lambda body: quick(failure="filtered")
    await decide.call("POST", f"/v1/debates/{debate}/resume", {"ruling": "Stay on MySQL."})
    assert (await decide.settled(debate))["status"] == "failed"


def test_a_role_that_speaks_for_every_option_cannot_be_adopted():
    with pytest.raises(ValueError, match="several sides"):
        Panel.model_validate(DECIDE.model_dump() | {"on_deadlock": "adopt", "adopt": "advocate"})


async def test_no_advocate_remembers_a_side_and_small_talk_leaves_no_memory(decide):
    await decide.ask(options={"memory": "x"})
    await decide.ask(messages=[{"role": "user", "content": "Thanks!"}], options={"memory": "x"})
    memories = (await decide.call("GET", "/v1/memories?scope=x&limit=100"))[1]["data"]
    assert any(memory["text"].endswith(": Move to Postgres in spring.") for memory in memories)
    assert not any(memory["role"] == "advocate" or "Thanks" in memory["text"] for memory in memories)


@pytest.mark.parametrize("form", ["markdown", "html"])
async def test_an_export_names_each_side_and_keeps_the_dissent(decide, form):
    account = (await decide.ask()).innerpond
    assert [turn["option"] for turn in account["turns"] if turn["role"] == "advocate"] == OPTIONS * 2
    export = (await decide.call("GET", f"/v1/debates/{account['debate_id']}/export?format={form}"))[1]
    assert ("for “Stay on MySQL”" in export, "Ask the auditors." in export) == (True, True)


async def test_a_point_is_still_new_if_only_the_unseen_draft_made_it(decide):
    def behave(body):
        if is_drafter(body):
            return quick(text=" ".join(POINTS))
        return usual(body) if "response_format" in body else quick(text=next(fresh))

    usual, fresh, decide.behave = decide.behave, iter(POINTS), behave
    account = (await decide.ask()).innerpond
    assert (account["stop_reason"], account["process"]["novelty_by_round"]) == ("max_rounds", [1, 1])
    done = await innerpond("debates", "export", "all", "--format", "rewards", "--config", decide.config)
    assert {"advocate", "critic"} <= {json.loads(line)["role"] for line in done.out.splitlines()}
