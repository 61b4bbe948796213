"""Different models answer and review each other, and a chair amends the best answer."""

import re
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.harness import prompt
from tests.routing.world import COUNCIL, USUAL, World, endpoint, in_simulated_time, now

AMENDED = "Move in spring, and copy one table first."
SLOW_START = replace(USUAL, ttft_s=3)
DRAFTS = {
    "l1": "Move in spring, after the audit has ended.",
    "l2": "Stay where you are, since nobody knows the new engine.",
    "m1": "Copy one table first and measure the replication lag.",
    "m2": "Hire a consultant for the quarter.",
    "s1": "Toss a coin.",
}


class Council(World):
    def __init__(self, *endpoints, chair=SLOW_START):
        super().__init__(*endpoints)
        self.asked = {"draft": [], "review": [], "chair": []}
        self.chair = chair
        self.behave = self.speak

    def speak(self, body):
        text = prompt(body)
        if "response_format" in body:
            return USUAL
        if "Start from the best draft" in text:
            self.asked["chair"].append(body)
            return replace(self.chair, text=AMENDED)
        if "End with the line `Best: `" in text:
            self.asked["review"].append(body)
            return replace(SLOW_START, text=f"The sum is wrong, says {len(self.asked['review'])}.\nBest: T2")
        self.asked["draft"].append(body)
        return replace(SLOW_START, text=DRAFTS[body["model"]])

    def models(self, kind):
        return sorted(body["model"] for body in self.asked[kind])


@in_simulated_time
async def test_the_four_best_models_answer_alone_and_review_anonymously_in_shuffled_order():
    council = Council("s1", "m1", "m2", "l1", "l2")
    transcript = await council.debate(COUNCIL)
    assert council.models("draft") == council.models("review") == ["l1", "l2", "m1", "m2"]
    assert not any(draft in prompt(body) for draft in DRAFTS.values() for body in council.asked["draft"])
    orders = {tuple(re.findall(r"^\[(T\d)]", prompt(body), re.MULTILINE)) for body in council.asked["review"]}
    assert len(orders) > 1
    assert {frozenset(order) for order in orders} == {frozenset({"T1", "T2", "T3", "T4"})}
    [chair] = council.asked["chair"]
    for body in (*council.asked["review"], chair):
        assert not re.search(r"\b[lm][12]\b|Your own turn", prompt(body))
    assert "Never blend" in prompt(chair)
    assert (transcript.end.answer, transcript.degraded) == (AMENDED, [])


@in_simulated_time
async def test_one_model_drafts_challenges_and_amends():
    council = Council("l1", endpoint("l2", model="l1"))
    await council.debate(COUNCIL)
    assert [council.models(kind) for kind in ("draft", "review", "chair")] == [["l1"]] * 3


@in_simulated_time
async def test_only_local_models_sit_in_a_private_council():
    council = Council("l1", endpoint("m1", local=True), endpoint("s1", local=True))
    await council.debate(COUNCIL, privacy="local")
    assert council.models("draft") == ["m1", "s1"]


@in_simulated_time
async def test_when_the_chair_fails_the_draft_that_the_reviewers_chose_is_the_reply():
    transcript = await Council("l1", "l2", chair=replace(USUAL, failure="500")).debate(COUNCIL)
    assert transcript.end.answer == DRAFTS["l2"]
    assert "The answer is the best draft" in transcript.degraded[0]
    assert transcript.answer_tokens > 0


@pytest.mark.parametrize("terms", ["cap", "deadline_s"])
@in_simulated_time
async def test_when_the_drafts_use_up_the_terms_the_best_is_the_reply(terms):
    def dear_and_slow(body):
        usual = council.speak(body)
        if usual.text in DRAFTS.values():
            return replace(usual, text=usual.text + " And so on." * 170)
        return usual

    answers = set()
    for share in range(100, 10, -4):
        council = Council("l1", "l2")
        await council.debate(COUNCIL)
        council.behave = dear_and_slow
        limit = Decimal(share) / 1000 if terms == "cap" else share / 2
        began = now()
        transcript = await council.debate(COUNCIL, **{terms: limit})
        assert transcript.cost_usd <= limit if terms == "cap" else now() - began <= limit
        stages = {finished.turn.stage for finished in transcript.spoken}
        if stages == {"opening"} and not transcript.spoken[0].is_cut:
            assert transcript.end.answer == transcript.spoken[0].text
        answers.add(transcript.end.answer.partition(" And so on")[0])
    assert {AMENDED, DRAFTS["l1"]} <= answers


@in_simulated_time
async def test_with_no_time_for_reviews_the_answer_still_has_its_full_length():
    world = World("s1", "m1", "l1")
    world.behave = lambda body: replace(USUAL, tokens=body["max_tokens"] // 2)
    for _ in range(3):
        await world.debate(COUNCIL)
    transcript = await world.debate(COUNCIL, deadline_s=30)
    assert (transcript.spoken, transcript.answer_tokens) == ([], 800)


@in_simulated_time
async def test_one_small_window_takes_no_draft_from_the_chair():
    world, bodies = World(endpoint("s1", context_window=3000), "m1", "l1"), []
    world.behave = lambda body: bodies.append(body) or replace(USUAL, tokens=700)
    await world.debate(COUNCIL)
    [chair] = [prompt(body) for body in bodies if "Start from the best draft" in prompt(body)]
    assert chair.count("Draft T") == 3
