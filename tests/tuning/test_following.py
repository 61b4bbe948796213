"""`auto` with a policy, through a real server."""

import json
from pathlib import Path

import pytest

from innerpond.validation import ConfigError
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import load_config
from innerpond_serving.evaluation.setup import setups_for
from tests.harness import innerpond, prompt, quick, until
from tests.operations.conftest import ADMIN_KEY, as_administrator

AUTO = "innerpond/auto"
POLICY = """\
ask:
  - {endpoint: a, model: a}
  - {endpoint: b, model: b}
  - {endpoint: c, model: c}
lead: 2
decider: {endpoint: big, model: big}
record:
  - {agreed: 2, asked: 2, right: 79, of: 79}
  - {agreed: 2, asked: 3, right: 7, of: 9}
"""
SETTINGS = {"auto": {"policy": "tuned/policy.yaml"}}


def write_policy(text=POLICY):
    Path("tuned").mkdir(exist_ok=True)
    Path("tuned/policy.yaml").write_text(text)


def endpoints(stack, **changes):
    tiers = {"a": "small", "b": "medium", "c": "medium", "big": "large"}
    return {name: stack.endpoint(tier, model=name) | changes.get(name, {}) for name, tier in tiers.items()}


def script(stack, kind="lookup", **replies):
    def behave(body):
        if "Sort the user's message" in prompt(body):
            return quick(text=json.dumps({"kind": kind, "reply": "Hello!"}))
        reply = replies.get(body["model"], "Answer: 1/2")
        return quick(text=reply) if isinstance(reply, str) else reply

    stack.behave = behave


def voters(stack):
    return sorted(body["model"] for body in stack.bodies if "End with the line" in prompt(body))


def claims(account):
    agreement = account["agreement"]
    return agreement and (agreement["agreed"], agreement["asked"]), account["confidence"]


@pytest.fixture
async def tuned(stack):
    write_policy()
    script(stack)
    return await stack.serve(endpoints(stack), **SETTINGS, cache={"ttl_s": 60})


@pytest.mark.parametrize(
    ("replies", "asked", "answer", "claimed"),
    [
        ({"a": r"Answer: \frac{1}{2}"}, ["a", "b"], "1/2", ((2, 2), 0.994)),
        ({"a": "Answer: 7"}, ["a", "b", "big"], "1/2", ((2, 3), 0.771)),
        ({"a": "Answer: 7", "big": "Answer: 9"}, ["a", "b", "big"], "9", ((1, 3), None)),
        (dict.fromkeys(["a", "b", "big"], "Some\nprose."), ["a", "b", "big"], "Some\nprose.", ((1, 3), None)),
    ],
)
async def test_it_follows_the_policy(tuned, replies, asked, answer, claimed):
    script(tuned, **replies)
    reply = await tuned.ask(AUTO)
    assert (voters(tuned), reply.choices[0].message.content) == (asked, answer)
    assert (claims(reply.innerpond), reply.innerpond["degraded"]) == (claimed, [])


async def test_every_view_has_the_same_claims_even_from_the_cache_or_after_a_restart(tuned):
    first = (await tuned.ask(AUTO)).innerpond
    cached = (await tuned.stream(model=AUTO)).account
    response = await tuned.client.responses.create(model=AUTO, input="What is half of one?")
    await tuned.stop()
    stored = await (await tuned.another_replica()).settled(first["debate_id"])
    assert cached["cached"]
    assert {claims(account) for account in (first, cached, response.innerpond, stored)} == {((2, 2), 0.994)}


async def test_the_claims_are_kept_where_text_is_not(stack):
    write_policy()
    script(stack)
    await stack.serve(endpoints(stack), **SETTINGS, retention={"text": False})
    debate_id = (await stack.ask(AUTO)).innerpond["debate_id"]
    assert claims(await stack.settled(debate_id)) == ((2, 2), 0.994)


@pytest.mark.parametrize("kind", ["greeting", "writing", "decision"])
async def test_other_messages_are_not_put_to_the_vote(tuned, kind):
    script(tuned, kind)
    assert (claims((await tuned.ask(AUTO)).innerpond), voters(tuned)) == ((None, None), [])


async def test_a_conversation_is_not_like_a_task(tuned):
    turns = [("user", "Take one."), ("assistant", "Done."), ("user", "What is half of that number?")]
    reply = await tuned.ask(AUTO, [{"role": role, "content": text} for role, text in turns])
    assert claims(reply.innerpond) == ((2, 2), None)


@pytest.mark.parametrize("loss", ["gone", "drained", "failing", "private", "twin"])
async def test_a_lost_voter_is_named_and_nobody_votes_twice(stack, monkeypatch, loss):
    monkeypatch.setenv("INNERPOND_API_KEY", ADMIN_KEY)
    write_policy()
    script(stack, **({"b": quick(failure="500")} if loss == "failing" else {}))
    configured = endpoints(stack, a={"local": True}, c={"local": True})
    if loss == "gone":
        del configured["b"]
    if loss == "twin":
        configured["b"]["model"] = "a"
    stack = as_administrator(await stack.serve(configured, **SETTINGS))
    if loss == "drained":
        assert (await stack.call("PATCH", "/v1/admin/endpoints/b", {"enabled": False}))[0] == 200
    account = (await stack.ask(AUTO, options={"privacy": "local" if loss == "private" else "any"})).innerpond
    assert [model for model in voters(stack) if loss != "failing" or model != "b"] == ["a", "c"]
    assert claims(account) == ((2, 2), None)
    assert any("without `b`" in note for note in account["degraded"])


@pytest.mark.parametrize(("spare", "answer", "claimed"), [(False, "7", (1, 2)), (True, "1/2", (2, 3))])
async def test_a_lost_decider(stack, spare, answer, claimed):
    write_policy()
    script(stack, a="Answer: 7", big=quick(failure="500"))
    spares = {"spare": stack.endpoint("large")} if spare else {}
    await stack.serve(endpoints(stack) | spares, **SETTINGS)
    reply = await stack.ask(AUTO)
    assert (reply.choices[0].message.content, claims(reply.innerpond)) == (answer, (claimed, None))
    assert "without `big`" in reply.innerpond["degraded"][0]


async def test_with_every_endpoint_of_the_policy_gone_it_still_answers(stack):
    write_policy()
    script(stack)
    await stack.serve({"other": stack.endpoint("medium")}, **SETTINGS)
    reply = await stack.ask(AUTO)
    assert "1/2" in reply.choices[0].message.content
    assert (claims(reply.innerpond), len(reply.innerpond["degraded"])) == ((None, None), 3)


async def test_another_model_under_the_same_name_has_no_record(stack):
    write_policy()
    script(stack)
    config = stack.configure(endpoints(stack, b={"model": "b2"}, c={"enabled": False}), **SETTINGS)
    checked = await innerpond("check", "--config", config)
    assert (checked.status, "it is now b2" in checked.out, "names `c`" in checked.out) == (1, True, True)
    await stack.serve(endpoints(stack, b={"model": "b2"}), **SETTINGS)
    account = (await stack.ask(AUTO)).innerpond
    assert (claims(account), "another model" in account["degraded"][0]) == (((2, 2), None), True)


async def test_the_cap_rules_out_the_decider(tuned):
    script(tuned, a="Answer: 7")
    account = (await tuned.ask(AUTO, options={"max_cost_usd": 0.002})).innerpond
    assert (voters(tuned), claims(account)) == (["a", "b"], ((1, 2), None))
    assert account["cost_usd"] <= 0.002
    assert "money" in account["degraded"][0]


async def test_a_cap_too_low_for_two_reservations_has_them_take_turns(stack):
    write_policy()
    script(stack)
    await stack.serve(endpoints(stack, a={"price": {"input": 0.15, "output": 0.6}}), **SETTINGS)
    account = (await stack.ask(AUTO, options={"max_cost_usd": 0.0013})).innerpond
    assert (claims(account), account["degraded"]) == (((2, 2), 0.994), [])


async def test_a_stalled_voter_does_not_cost_the_answer(tuned):
    script(tuned, b=quick(failure="stall"))
    reply = await tuned.ask(AUTO, options={"deadline_s": 4})
    assert (reply.choices[0].message.content, reply.innerpond["confidence"]) == ("1/2", None)
    assert "without `b`: time ran out" in reply.innerpond["degraded"][0]


async def test_it_resumes_without_paying_twice(tuned):
    script(tuned, a="Answer: 7", big=quick(failure="stall"))
    debate_id = await tuned.background(model=AUTO)
    await until(lambda: "big" in voters(tuned))
    await tuned.call("POST", f"/v1/debates/{debate_id}/cancel")
    assert (await tuned.settled(debate_id))["status"] == "cancelled"
    tuned.bodies.clear()
    script(tuned)
    await tuned.call("POST", f"/v1/debates/{debate_id}/resume")
    assert claims(await tuned.settled(debate_id)) == ((2, 3), 0.771)
    assert [body["model"] for body in tuned.bodies] == ["big"]


async def test_a_reload_takes_a_new_policy_past_the_cache_and_refuses_a_broken_one(stack, monkeypatch):
    monkeypatch.setenv("INNERPOND_API_KEY", ADMIN_KEY)
    write_policy()
    script(stack)
    tuned = as_administrator(await stack.serve(endpoints(stack), **SETTINGS, cache={"ttl_s": 60}))
    await tuned.ask(AUTO)
    write_policy(POLICY.replace("lead: 2", "lead: 3"))
    assert (await tuned.call("POST", "/v1/admin/reload"))[0] == 200
    assert claims((await tuned.ask(AUTO)).innerpond) == ((3, 3), None)
    write_policy(POLICY.replace("lead: 2", "lead: 4"))
    status, refusal = await tuned.call("POST", "/v1/admin/reload")
    assert (status, "policy.yaml, line 5" in refusal["error"]["message"]) == (400, True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lead:", "leed:", "line 5: unknown key `leed`"),
        ("endpoint: c", "endpoint: a", "line 1: `ask`: `a` is listed twice"),
        ("endpoint: big", "endpoint: b", "line 6: `decider`: `b` is also in `ask`"),
        ("right: 7,", "right: 70,", "line 9: .*`right` cannot be more"),
        ("model: b}", "modle: b}", "line 3: unknown key"),
    ],
)
async def test_errors_name_the_line(stack, old, new, words):
    write_policy(POLICY.replace(old, new))
    with pytest.raises(ConfigError, match=words):
        Catalog(load_config(stack.configure(**SETTINGS)))


async def test_an_evaluation_is_tied_to_the_policy_beside_its_configuration(stack, monkeypatch):
    digests = {setups_for(load_config(stack.configure()), None)[0].digest}
    for lead in "23":
        monkeypatch.chdir(stack.folder)
        write_policy(POLICY.replace("lead: 2", f"lead: {lead}"))
        monkeypatch.chdir("tuned")
        digests.add(setups_for(load_config(stack.configure(**SETTINGS)), None)[0].digest)
    assert len(digests) == 3


@pytest.mark.parametrize(
    ("replies", "options", "claimed"),
    [
        ({}, {}, (2, 2)),
        ({"small": "Answer: 7"}, {}, (2, 3)),
        ({"small": "Answer: 7", "large": "9"}, {"max_rounds": 0}, (1, 3)),
    ],
)
async def test_with_no_policy_there_is_agreement_but_no_confidence(served, replies, options, claimed):
    script(served, **replies)
    assert claims((await served.ask(AUTO, options=options)).innerpond) == (claimed, None)


async def test_with_no_policy_a_failover_is_no_second_vote(served):
    script(served, small=quick(failure="500"))
    assert claims((await served.ask(AUTO)).innerpond) == ((2, 2), None)
    assert voters(served).count("medium") == 2
