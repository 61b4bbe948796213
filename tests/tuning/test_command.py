"""`innerpond tune`, as a subprocess."""

import asyncio
import json
import re
import signal
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from innerpond.auto.policy import load_policy
from tests.harness import PROGRAM, innerpond, prompt, quick, until


def write_tasks(count, label="{}"):
    rows = [{"question": f"What is {n} doubled?", "answer": label.format(2 * n)} for n in range(count)]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))


def number(body):
    return int(re.search(r"What is (\d+)", prompt(body))[1])


def answer(body):
    """Each cheap model is wrong on a fifth of the questions, and no two on the same one."""
    if "Sort the user's message" in prompt(body):
        return quick(text='{"kind": "lookup"}')
    is_wrong = number(body) % 5 == {"a": 0, "b": 1, "c": 2}.get(body["model"])
    return quick(text=f"Twice that.\nAnswer: {2 * number(body) + is_wrong}")


def endpoints(stack, cheap="abc"):
    return {name: stack.endpoint("medium", model=name) for name in cheap} | {"big": stack.endpoint("large")}


@pytest.fixture(autouse=True)
def ready(stack, monkeypatch):
    stack.behave = answer
    write_tasks(40)
    monkeypatch.setenv("INNERPOND_CONFIG", str(stack.configure(endpoints(stack))))


def tune(*flags):
    return innerpond("tune", "tasks.jsonl", *flags)


async def test_auto_follows_what_was_tuned_with_the_same_prompt(stack):
    stack.configure(endpoints(stack), auto={"policy": "policy.yaml"})
    done = await tune()
    assert (done.status, len(stack.bodies)) == (0, 160)
    assert "160 of 160 answers" in done.err
    assert re.search(r"margin 2 \(yours\) +100.0% +\+0.0 \(-\d+ to \+\d+\)", done.out)
    assert "40 labels are too few" in done.out
    assert "big alone" in "".join(ElementTree.parse("policy.svg").getroot().itertext())
    assert load_policy(Path("policy.yaml")).rule.ask == ("a", "b", "c")

    in_tuning = [body for body in stack.bodies if number(body) == 5]
    await stack.serve(endpoints(stack), auto={"policy": "policy.yaml"})
    reply = await stack.ask("innerpond/auto", [{"role": "user", "content": "What is 5 doubled?"}])
    assert reply.choices[0].message.content.endswith("10")
    assert (reply.innerpond["agreement"], reply.innerpond["confidence"]) == ({"agreed": 2, "asked": 3}, 0.972)
    assert all(body in in_tuning for body in stack.bodies[-3:])


async def test_only_what_is_new_is_paid_for(stack):
    await tune()
    stack.bodies.clear()
    assert (await tune("--margin", 30, "--out", "loose.yaml")).status == 0
    assert (stack.bodies, Path("loose.yaml").exists()) == ([], True)
    write_tasks(42)
    stack.configure(endpoints(stack, "abcd"))
    done = await tune()
    assert Counter(body["model"] for body in stack.bodies) == {"a": 2, "b": 2, "c": 2, "large": 2, "d": 42}
    assert "one call to `d`, which can take the place of `big`" in done.out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
async def test_it_resumes_after_an_interruption(stack, ending):
    stack.behave = lambda body: quick(failure="stall") if number(body) >= 20 else answer(body)
    process = await asyncio.create_subprocess_exec(PROGRAM, "tune", "tasks.jsonl", stderr=-1)
    await until(lambda: len({(body["model"], number(body)) for body in stack.bodies}) >= 88, 60)
    process.send_signal(ending)
    assert b"Traceback" not in (await process.communicate())[1]
    with Path("innerpond-tune/replies.jsonl").open("a") as file:
        file.write('{"usd": "0.')
    stack.bodies.clear()
    stack.behave = answer
    assert (await tune()).status == 0
    assert sorted(map(number, stack.bodies)) == sorted(list(range(20, 40)) * 4)


async def test_the_cap_covers_every_run(stack):
    stack.behave = lambda body: quick(text="word " * 400 + answer(body).text)
    for _ in range(2):
        done = await tune("--max-cost", 0.05)
        assert (done.status, "Stopped at the cap" in done.out, "No policy" in done.out) == (1, True, True)
    prices = {"large": (2.5, 10)} | dict.fromkeys("abc", (0.15, 0.6))
    billed = [
        entry.prompt_tokens * prices[entry.model][0] + entry.completion_tokens * prices[entry.model][1]
        for entry in stack.provider.recent
    ]
    assert 0.03 < sum(billed) / 1e6 <= 0.05
    assert ((await tune()).status, len(stack.bodies)) == (0, 160)


async def test_a_failed_endpoint_does_not_lose_the_rest(stack):
    stack.behave = lambda body: quick(failure="500") if body["model"] == "c" else answer(body)
    done = await tune()
    assert (done.status, "`c` lacks 40 of 40" in done.out) == (1, True)
    assert list(load_policy(Path("policy.yaml")).models) == ["a", "b", "big"]
    stack.bodies.clear()
    stack.behave = answer
    assert (await tune()).status == 0
    assert [body["model"] for body in stack.bodies] == ["c"] * 40


async def test_private_tasks_reach_only_local_endpoints(stack):
    configured = endpoints(stack) | {"big": stack.endpoint("large", local=True)}
    stack.configure(configured, defaults={"privacy": "local"})
    assert "Nothing beats one call to `big`" in (await tune()).out
    assert {body["model"] for body in stack.bodies} == {"large"}


async def test_labels_that_nothing_matches_give_no_policy():
    write_tasks(40, "#### {}")
    done = await tune()
    assert (done.status, "Hardly any" in done.out, Path("policy.yaml").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("tasks", "flags", "words"),
    [
        ((29,), (), "Too few labels"),
        ((40, ""), (), "has a short `answer`"),
        ((40,), ("--out", "config.yaml"), "is not a policy"),
        ((40,), ("--out", "tasks.jsonl/policy.yaml"), "Cannot write"),
        ((40,), ("--max-cost", "inf"), "max-cost"),
    ],
)
async def test_bad_input_is_refused_before_any_call(stack, tasks, flags, words):
    write_tasks(*tasks)
    done = await tune(*flags)
    assert (done.status, words in done.err, stack.bodies) == (2, True, [])
