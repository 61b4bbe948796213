"""What an operator, a role and a caller may set on a request, and who has the last word."""

import json

import pytest

from innerpond import ConfigError
from innerpond_serving.config import load_config
from innerpond_serving.wiring import check_wiring
from tests.harness import ASK, prompt, quick
from tests.routing.vendor import DONE, delta, error, front, says, usage

SAMPLING = {"top_p": 0.5, "seed": 0, "presence_penalty": 0.25, "frequency_penalty": -1, "temperature": 0}


async def test_a_callers_sampling_reaches_the_model(served):
    await served.post(
        model="tier/large", top_k=5, logit_bias={"7": -100}, reasoning_effort="xhigh", **SAMPLING
    )
    wanted = SAMPLING | {"top_k": 5, "logit_bias": {"7": -100}, "reasoning_effort": "high"}
    assert served.bodies[0].items() >= wanted.items()

    await served.client.responses.create(
        model="tier/large", input="Hi", top_p=0.5, reasoning={"effort": "low"}
    )
    assert served.bodies[1].items() >= {"top_p": 0.5, "reasoning_effort": "low"}.items()


async def test_in_a_debate_it_governs_the_answer(served):
    await served.ask("innerpond/decide", seed=3, reasoning_effort="high")
    assert [body["model"] for body in served.bodies if body.get("reasoning_effort") == "high"] == ["large"]
    assert served.bodies[-2]["seed"] == 3


async def test_what_a_provider_does_not_take_is_said_unless_it_changes_nothing(stack):
    vendor = await front(stack, "openai", lambda body: says())
    reply = await stack.ask("tier/large", top_p=0.5, seed=1, frequency_penalty=0, logprobs=True)
    assert reply.innerpond["degraded"] == [
        "`logprobs` cannot be given.",
        "`vendor` could not be given `top_p` as asked.",
    ]
    await stack.ask("tier/large", top_p=0.5, reasoning_effort="none")
    assert (vendor.bodies[0]["seed"], vendor.bodies[1]["top_p"]) == (1, 0.5)


@pytest.mark.parametrize("fields", [{"reasoning_effort": "huge"}, {"top_p": 2}, {"seed": 1 << 63}])
async def test_a_wrong_setting_is_named(served, fields):
    response = await served.post(model="tier/large", **fields)
    [name], [note] = fields, (await response.json())["innerpond"]["degraded"]
    assert (f"`{name}` was not applied" in note, name in served.bodies[0]) == (True, False)


async def test_a_setting_makes_it_another_request(stack):
    await stack.serve(cache={"ttl_s": 60})
    for seed in (1, 2, 1):
        await stack.ask("tier/large", seed=seed)
    assert [body["seed"] for body in stack.bodies] == [1, 2]
    headers = {"Idempotency-Key": "once"}
    replies = [await stack.post(headers, model="tier/large", seed=seed) for seed in (3, 4)]
    assert [reply.ok for reply in replies] == [True, False]


async def test_whose_effort_wins(stack):
    await stack.serve({"only": stack.endpoint("large", reasoning_effort="medium")})
    roles = {
        "chair": {"duty": "brief", "mission": "Chair it."},
        "plain": {"mission": "Argue plainly."},
        "deep": {"mission": "Argue deeply.", "reasoning_effort": "high"},
        "writer": {"duty": "report", "mission": "Write it."},
    }
    await stack.ask(options={"panel": {"name": "p", "rounds": 1, "roles": roles}})
    turns = [body for body in stack.bodies if "You are the moderator" not in prompt(body)]
    efforts = {
        name: {body["reasoning_effort"] for body in turns if role["mission"] in prompt(body)}
        for name, role in roles.items()
    }
    assert efforts == {"chair": {"none"}, "plain": {"medium"}, "deep": {"high"}, "writer": {"medium"}}


@pytest.mark.parametrize("model", ["innerpond/decide", "innerpond/pond", "innerpond/auto"])
async def test_the_template_is_told_not_to_think_on_the_small_tier(served, model):
    await served.ask(model)
    routine = [body for body in served.bodies if body["model"] == "small" and "response_format" in body]
    assert routine
    assert all(body["chat_template_kwargs"] == {"enable_thinking": False} for body in routine)


async def test_a_turn_that_is_cut_is_said(served):
    served.behave = lambda body: quick(tokens=2000 if "You defend" in prompt(body) else 40)
    account = (await served.ask("innerpond/decide")).innerpond
    cut = {call["turn"] for call in account["calls"] if call["role"] == "advocate"}
    assert {note.split()[0] for note in account["degraded"] if "token limit" in note} == cut


async def test_an_answer_that_thinking_cut_is_finished(stack):
    cut = [delta(reasoning="hm"), delta("length", content="We should"), usage(completion=1024), DONE]
    vendor = await front(stack, "openai-compatible", (cut, says(" move.")))
    choice = (await stack.ask("tier/large")).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("We should move.", "stop")
    assert vendor.bodies[1]["max_tokens"] > 3000


async def test_an_empty_placeholder_for_the_reply_is_not_continued(served):
    await served.ask("tier/large", messages=[*ASK, {"role": "assistant", "content": ""}])
    assert served.bodies[0]["messages"] == ASK


async def test_extra_body_headers_and_omit(stack, monkeypatch, caplog):
    monkeypatch.setenv("GATE_TOKEN", "open-sesame")
    vendor = await front(
        stack,
        "vllm",
        (says(), error(403, "open-sesame has expired")),
        extra_body={"chat_template_kwargs": {"style": "terse"}, "top_k": 20},
        headers={"X-Gate": "Bearer ${GATE_TOKEN}", "X-Team": 7, "X-Bare": "$GATE_TOKEN"},
        omit=["stream_options", "max_tokens"],
    )
    await stack.ask("tier/large", max_tokens=40)
    [body], headers = vendor.bodies, vendor.requests[0].headers
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "style": "terse"}
    assert (body["top_k"], body["max_completion_tokens"]) == (20, 40)
    assert not body.keys() & {"stream_options", "max_tokens"}
    assert [headers[name] for name in ("X-Gate", "X-Team", "X-Bare")] == [
        "Bearer open-sesame",
        "7",
        "open-sesame",
    ]

    refused = await (await stack.post(model="tier/large")).text()
    assert "has expired" in refused
    assert "open-sesame" not in refused + caplog.text + json.dumps(list(map(str, stack.rows())))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"extra_body": {"n": 4}}, "`n` cannot be set"),
        ({"extra_body": {"max_tokens": 9999}}, "`max_tokens` cannot be set"),
        ({"omit": ["max_tokens", "max_completion_tokens"]}, "the cost cap needs"),
        ({"extra_body": {"thinking_budget": 9999}}, "`thinking_budget` cannot be set"),
        ({"provider": "deepseek", "omit": ["max_tokens"]}, "the cost cap needs"),
        ({"omit": "messages"}, "without `messages`"),
        ({"headers": {"X-Gate": "${NOT_SET}"}}, "NOT_SET"),
        ({"headers": {"X-Gate": "a\nb"}}, "one line"),
        ({"headers": {"Content-Length": "1"}}, "set by InnerPond"),
        ({"reasoning_effort": "huge"}, "reasoning_effort"),
    ],
)
async def test_a_key_that_could_not_work_is_refused_at_the_start(stack, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        check_wiring(load_config(stack.configure({"only": stack.endpoint("large", **keys)})))


@pytest.mark.parametrize("ending", ["/chat/completions", "/chat/completions/"])
async def test_a_base_url_with_the_route_in_it(stack, ending):
    await stack.serve({"only": stack.endpoint("large", base_url=stack.provider_url + ending)})
    assert (await stack.ask("tier/large")).choices[0].message.content
