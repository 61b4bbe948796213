"""Memory with real models: the embedded embedder, and SmolLM2-135M."""

import json
import urllib.parse
import urllib.request

from innerpond_serving.store import debates
from innerpond_serving.store.database import Store
from tests.memory.test_recall import FIRST, LATER, RULE, add_chatter
from tests.models.server import TINY_ENGINE, serving
from tests.models.test_ray_serve import wait_for


def test_a_constraint_outlives_a_restart_and_is_found_across_languages(tmp_path):
    config = {"endpoints": {"tiny": TINY_ENGINE}}
    role = {"mission": "Speak.", "max_tokens": 32}
    roles = {"opener": role | {"duty": "brief"}, "speaker": role, "reporter": role | {"duty": "report"}}
    options = {"innerpond": {"memory": "x", "panel": {"name": "short", "rounds": 1, "roles": roles}}}
    with (
        serving(tmp_path, config, flags=["--no-ray"]) as server,
        Store.open(f"sqlite:///{tmp_path}/debates.db") as store,
    ):
        server.client.chat.completions.create(model="innerpond", messages=FIRST, extra_body=options)

        def found_in_chinese():
            query = urllib.parse.quote("发票可以存放在哪个地区？")
            with urllib.request.urlopen(f"{server.url}/v1/memories?scope=x&query={query}") as reply:
                return any(RULE in memory["text"] for memory in json.load(reply)["data"])

        wait_for(found_in_chinese)
        server.interrupt()
        add_chatter(store, "")
        with serving(tmp_path, config, flags=["--no-ray"]) as server:
            account = server.client.chat.completions.create(
                model="innerpond", messages=LATER, extra_body=options
            ).innerpond
        calls = [e for e in store.read_now(debates.log, account["debate_id"]) if e.type == "call.finished"]
    assert RULE in calls[0].input[-1].text
    assert "Frankfurt" in account["memories"][0]["text"]
