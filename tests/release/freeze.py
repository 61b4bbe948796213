"""Freezes the checked-out commit as a release: `python -m tests.release.freeze FOLDER`.

It uses the product as people do, on the simulated provider, and keeps what that left behind.
"""

import asyncio
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import AsyncExitStack, closing
from pathlib import Path

from tests.debate.cast import kind_of
from tests.harness import Stack, free_port, innerpond, is_report, prompt, quick, until
from tests.production.test_no_lost_work import start_process
from tests.release.surface import surface

RULE = "Invoices must never leave the Frankfurt region."
PANEL = """\
description: Build it or buy it?
rounds: 1
on_deadlock: escalate
tasks: {opening: Give your best reason.}
roles:
  builder: {mission: Make the case for building it., notes: The team is small.}
  buyer: {mission: Make the case for buying it., hears: [builder]}
  chair: {duty: report, mission: Decide.}
"""
TASKS = "question,answer\nTwo plus two?,4\n"
CODE = "File cart.py:\ndef total(prices):\n    return sum(prices[1:])\n"
SETTINGS = {
    "panels": ["duo.yaml"],
    "serve": {"lease_s": 1},
    "memory": {"lexical_only": True, "expiry_days": 36_500},
}
LINES = {
    "questions": {"questions": ["Which region may hold invoices?"]},
    "insights": {"insights": [{"insight": "Regions constrain storage.", "evidence": [1]}]},
    "findings": {"findings": [{"issue": "It skips a price.", "where": "cart.py:2", "severity": "high"}]},
}


def behave(body):
    if kind_of(body) in LINES:
        return quick(text=json.dumps(LINES[kind_of(body)]))
    hangs = "Interrupted" in prompt(body) and ("Answer the other" in prompt(body) or is_report(body))
    return quick(tokens=60 if "response_format" in body else 12, failure="freeze" if hangs else None)


def asking(question, model="innerpond/pond", **options):
    return {"model": model, "messages": [{"role": "user", "content": question}], "innerpond": options}


async def post(stack, path, body, headers=None):
    status, reply = await stack.call("POST", path, body, headers)
    assert status < 300, reply
    return reply


async def command(*arguments):
    done = await innerpond(*arguments)
    assert done.status == 0, done.err
    return done.out


async def use(stack):
    """Returns what a user would have noted down, and what the release showed them."""
    keys = {
        "acme": await command("keys", "create", "--tenant", "acme", "--daily-usd", 5, "--rpm", 600),
        "other": await command("keys", "create", "--tenant", "other", "--concurrent", 2),
        "revoked": await command("keys", "create", "--tenant", "acme"),
    }
    keys = {name: key.strip() for name, key in keys.items()}
    await command("keys", "revoke", keys["revoked"])
    stack.headers = {"Authorization": f"Bearer {keys['acme']}"}
    process = await start_process(stack, free_port())

    await post(stack, "/v1/memories", {"scope": "x", "text": RULE, "importance": 9})
    requests = {
        "finished": asking("Should we archive invoices in a cheaper region? 🙂", max_rounds=2, memory="x"),
        "review": asking(CODE, "innerpond/code-review"),
    }
    ids = {}
    for name, body in requests.items():
        reply = await post(stack, "/v1/chat/completions", body, {"Idempotency-Key": name})
        ids[name] = reply["innerpond"]["debate_id"]
    ids["waiting"] = (await post(stack, "/v1/debates", asking("Build or buy?", "innerpond/duo")))["id"]
    await stack.settled(ids["waiting"])
    feedback = {"rating": 4, "better_than": ids["review"], "comment": "Useful."}
    await post(stack, f"/v1/debates/{ids['finished']}/feedback", feedback)
    await post(stack, "/v1/memories/reflections", {"scope": "x"})
    dates = {"start": "2099-01-05T09:00Z", "end": "2099-03-02T09:00Z"}
    await post(stack, "/v1/memories/plan", {"scope": "x", "goal": "Archive the invoices.", **dates})
    await asyncio.sleep(3)  # for the memories to be scored

    routes = [f"/v1/debates/{debate_id}" for debate_id in ids.values()]
    routes += ["/v1/memories?scope=x&limit=100", "/v1/memories/reflections?scope=x"]
    routes += [f"/v1/memories/plan?scope=x&format={form}" for form in ("json", "markdown", "ics")]
    replies = {route: (await stack.call("GET", route))[1] for route in routes}

    exports = {}
    for name, debate_id in ids.items():
        exports[name] = {"json": (await stack.call("GET", f"/v1/debates/{debate_id}/export"))[1]}

    ids["interrupted"] = (await post(stack, "/v1/debates", asking("Interrupted?", max_rounds=2)))["id"]
    chat = asyncio.create_task(stack.post(**asking("Interrupted chat?", max_rounds=1)))
    await asyncio.sleep(2)
    await until(lambda: stack.provider.totals["running"] == 2)
    process.kill()
    await asyncio.gather(chat, process.wait(), return_exceptions=True)
    ids["interrupted chat"] = (await command("debates", "list")).split()[0]

    for name, debate_id in ids.items():
        if name not in exports:  # no server may see it now, or it would be rescued
            exports[name] = {"json": json.loads(await command("debates", "export", debate_id))}
        for form in ("markdown", "html", "rewards"):
            exports[name][form] = await command("debates", "export", debate_id, "--format", form)
        del exports[name]["json"]["events"]  # they are the store's own rows
        exports[name]["html"] = exports[name]["html"].partition("</style>")[2]
    return {"keys": keys, "ids": ids, "requests": requests, "replies": replies, "exports": exports}


async def freeze(target, scratch):
    os.chdir(scratch)
    os.environ.update(INNERPOND_HOME=str(scratch), INNERPOND_CONFIG="config.yaml")
    Path("duo.yaml").write_text(PANEL)
    Path("tasks.csv").write_text(TASKS)
    async with AsyncExitStack() as exits:
        stack = await Stack.open(exits, scratch)
        stack.behave = behave
        stack.config = stack.configure(**SETTINGS)
        shown = await use(stack)
        with closing(sqlite3.connect("debates.db")) as store:
            dump = "\n".join(store.iterdump()) + "\n"
        await command("eval", "tasks.csv", "--rounds", 1)
    (target / "eval").mkdir(parents=True)
    (target / "store.sql").write_text(dump, encoding="utf-8")
    (target / "shown.json").write_text(json.dumps(shown, ensure_ascii=False) + "\n", encoding="utf-8")
    (target / "surface.txt").write_text("\n".join(surface()) + "\n")
    settings = stack.config.read_text().replace(stack.provider_url, "http://127.0.0.1:9000/v1")
    (target / "config.yaml").write_text(settings)
    for name in ("duo.yaml", "tasks.csv"):
        shutil.copy(name, target)
    shutil.copy("innerpond-eval/results.jsonl", target / "eval")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(freeze(Path(sys.argv[1]).absolute(), Path(folder)))
