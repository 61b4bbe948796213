import asyncio
import subprocess
import sys

import pytest
import yaml

from innerpond.panels.library import load_panels
from innerpond_serving.api import read_limiter
from innerpond_serving.mcp_server import progress as progress_module
from tests.engines.test_down import NO_RAY, ON_RAY, start
from tests.harness import PRICES, PROGRAM, QUESTION, prompt, quick, until
from tests.mcp_server.clients import DIFF, frozen, id_in, over_http, refusal, use

BOTH_PROTOCOLS = pytest.mark.parametrize("mode", ["auto", "legacy"])
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"accept": "application/json, text/event-stream"}


@BOTH_PROTOCOLS
async def test_it_asks_reviews_and_fetches_on_the_keys_account(served, mode):
    holder, progress = served.with_key(), []
    async with over_http(holder, mode) as client:
        asked = await use(client, "ask", progress, question=QUESTION, panel="decide")
        assert await use(client, "fetch", id=asked["id"]) == asked
        served.bodies.clear()
        reviewed = await use(client, "review", diff=DIFF, rules="Prices are in cents.", fail_on="low")
        assert await use(client, "fetch", id=reviewed["id"]) == reviewed

    stored = await holder.settled(asked["id"])
    assert asked == {key: stored[key] for key in ("id", "status", "answer", "cost_usd", "degraded")}
    assert (stored["status"], stored["panel"], id_in(progress)) == ("completed", "decide", asked["id"])
    assert asked["cost_usd"] > 0
    assert reviewed["verdict"] == (await holder.settled(reviewed["id"]))["report"]["verdict"]
    assert reviewed["answer"].startswith(f"## Verdict: {reviewed['verdict']}")
    assert "Prices are in cents." in prompt(served.bodies[0])
    assert served.log(reviewed["id"])[0].panel.fail_on == "low"
    assert [row.tenant for row in served.rows()] == ["acme", "acme"]


async def test_it_needs_a_key_and_hides_other_tenants_debates(served):
    owner, stranger = served.with_key("a"), served.with_key("b")
    async with served.http.post(f"{served.url}/mcp", json=LIST, headers=ACCEPT) as response:
        assert (response.status, response.headers["www-authenticate"]) == (401, "Bearer")
    served.behave = frozen
    running, progress = await owner.background(), []
    async with over_http(stranger) as client:
        hidden = await refusal(client, "fetch", progress=progress, id=running)
        missing = await refusal(client, "fetch", id="0" * 32)
    assert hidden.startswith("debate_not_found")
    assert (hidden.replace(running, "0" * 32), progress) == (missing, [])


async def test_the_gateways_guards_apply(stack):
    await stack.serve(serve={"max_body_bytes": 2000})

    async def status(caller, body=LIST, method="POST", **headers):
        return (await caller.call(method, "/mcp", body, ACCEPT | headers))[0]

    assert await status(stack) == 200
    assert await status(stack, LIST | {"params": {"cursor": "x" * 2000}}) == 413
    assert await status(stack, LIST | {"params": {"cursor": [0] * 101}}) == 400
    assert await status(stack, None, "GET") == 405
    assert await status(stack, host="pond.example.com") == 403
    assert await status(stack, origin="https://other.example", **{"sec-fetch-site": "cross-site"}) == 403
    async with over_http(stack.with_key(), headers={"host": "pond.example.com"}) as client:
        assert len((await client.list_tools()).tools) == 3


async def test_wrong_calls_name_their_cause_and_spend_nothing(stack, tmp_path):
    await stack.serve({"large": stack.endpoint("large")})
    (tmp_path / "cart.py").write_text("x = 1\n")
    async with over_http(stack) as client:
        for tool, arguments, cause in [
            ("review", {"paths": ["cart.py"]}, "unknown key `paths`"),
            ("review", {"diff": DIFF, "base": "main"}, "unknown key `base`"),
            ("review", {"diff": DIFF, "fail_on": "never"}, "`fail_on`"),
            ("review", {}, "`diff` is required"),
            ("ask", {"question": " "}, "`question`"),
            ("ask", {"question": QUESTION, "wait_s": 600}, "`wait_s`"),
            ("ask", {"question": QUESTION, "panel": "decid"}, "Did you mean `innerpond/decide`"),
            ("ask", {"question": QUESTION, "panel": str(stack.config)}, "model_not_found"),
            ("ask", {"question": QUESTION, "max_cost_usd": 1e-9}, "cost_cap_too_low"),
            ("fetsh", {}, "Did you mean `fetch`"),
        ]:
            assert cause in await refusal(client, tool, **arguments)
        for diff in ("", " \n"):
            empty = await use(client, "review", diff=diff)
            assert (empty["verdict"], empty["cost_usd"]) == ("pass", 0)
    assert (stack.bodies, stack.rows()) == ([], [])


async def test_limits_on_debates_and_on_reading_are_tool_errors(served, monkeypatch):
    async with over_http(served.with_key(per_minute=1)) as client:
        first = await use(client, "ask", question=QUESTION)
        error = (await use(client, "ask", question=QUESTION))["error"]
        assert (error["code"], error["retry_after_s"] > 0) == ("rate_limit_exceeded", True)
    monkeypatch.setattr(read_limiter, "BURST_BYTES", -1)
    async with over_http(served.with_key()) as client:
        assert "reading too much" in await refusal(client, "fetch", id=first["id"])
        begun = await use(client, "ask", question=QUESTION)
    assert (begun["status"], begun["id"]) == ("running", served.rows()[0].id)


@BOTH_PROTOCOLS
async def test_a_long_debate_gives_progress_and_an_id_that_any_replica_waits_on(served, monkeypatch, mode):
    monkeypatch.setattr(progress_module, "REPEAT_S", 0.05)
    served.behave = lambda body: quick(ttft_s=2 if len(served.bodies) == 1 else 0)
    other, progress = await served.another_replica(), []
    async with over_http(served, mode) as client, over_http(other, mode) as elsewhere:
        begun = await use(client, "ask", progress, question=QUESTION, wait_s=0.5)
        assert (begun["status"], "fetch" in begun["next"]) == ("running", True)
        assert (await use(elsewhere, "fetch", id=begun["id"]))["status"] == "completed"
    steps = [step for step, _ in progress]
    assert len(steps) > 2
    assert steps == sorted(set(steps))


@BOTH_PROTOCOLS
@pytest.mark.parametrize(("stores_text", "ending"), [(True, "completed"), (False, "cancelled")])
async def test_a_debate_outlives_its_client_if_it_can_be_fetched(stack, mode, stores_text, ending):
    await stack.serve(retention={"text": stores_text})
    stack.behave = lambda body: quick(ttft_s=1.5 if len(stack.bodies) == 1 else 0)
    progress = []
    async with over_http(stack, mode) as client:
        asking = asyncio.create_task(use(client, "ask", progress, question=QUESTION))
        await until(lambda: progress and stack.bodies)
        asking.cancel()
    assert (await stack.settled(id_in(progress)))["status"] == ending


async def test_waiting_failed_and_cancelled_debates_are_told_as_such(stack, tmp_path):
    panel = load_panels()["pond"].model_dump(mode="json") | {"name": "split", "on_deadlock": "escalate"}
    (tmp_path / "split.yaml").write_text(yaml.safe_dump(panel | {"rounds": 1}))
    await stack.serve(panels=[str(tmp_path / "split.yaml")])
    async with over_http(stack) as client:
        waiting = await use(client, "ask", question=QUESTION, panel="split")
        assert (waiting["status"], "answer" in waiting) == ("waiting", False)
        assert waiting["escalation"] == (await stack.settled(waiting["id"]))["escalation"]
        await stack.call("POST", f"/v1/debates/{waiting['id']}/resume", {"ruling": "Move in May."})
        assert "Move in May." in (await use(client, "fetch", id=waiting["id"]))["answer"]

        stack.behave = frozen
        begun = await use(client, "ask", question=QUESTION, wait_s=0)
        await stack.call("POST", f"/v1/debates/{begun['id']}/cancel")
        cancelled = await use(client, "fetch", id=begun["id"])
        assert (cancelled["status"], cancelled["error"]["code"]) == ("cancelled", "cancelled")

        stack.behave = lambda body: quick(failure="filtered")
        failed = await use(client, "ask", question=QUESTION)
        assert (failed["status"], failed["error"]) == ("failed", (await stack.settled(failed["id"]))["error"])


async def test_a_server_that_stores_no_text_answers_within_the_call(stack):
    await stack.serve(retention={"text": False})
    async with over_http(stack) as client:
        asked = await use(client, "ask", question=QUESTION, wait_s=0)
        assert (asked["status"], bool(asked["answer"])) == ("completed", True)
        assert "stores no text" in asked["degraded"][0]
        assert stack.log(asked["id"])[0].terms.deadline_s == 45
        assert (await use(client, "review", diff=DIFF))["verdict"]
        assert (await refusal(client, "fetch", id=asked["id"])).startswith("text_not_stored")


@pytest.mark.parametrize("flags", [NO_RAY, ON_RAY])
async def test_a_real_server_answers_and_gives_out_ids_as_it_shuts_down(stack, flags):
    config = stack.configure({tier: stack.endpoint(tier) for tier in PRICES}, serve={"drain_s": 0.5})
    process, output = await start(stack, PROGRAM, "serve", "--config", config, *flags)
    async with over_http(stack) as client, over_http(stack, "legacy") as older:
        asked = await use(client, "ask", question=QUESTION)
        assert (await use(older, "fetch", id=asked["id"]))["status"] == "completed"
        await older.list_tools()  # or the client would ask for them once the server had gone

        stack.behave, heard = frozen, ([], [])
        calls = asyncio.gather(
            use(client, "ask", heard[0], question=QUESTION), use(older, "ask", heard[1], question=QUESTION)
        )
        await until(lambda: all(heard))
        process.terminate()
        results = await calls
    assert [(result["id"], result["status"]) for result in results] == [
        (id_in(progress), "running") for progress in heard
    ]
    await process.wait()
    assert "Traceback" not in output()


def test_neither_the_gateway_nor_the_command_line_imports_the_sdk():
    code = "import sys, innerpond_serving.cli.main, innerpond_serving.api.app; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
