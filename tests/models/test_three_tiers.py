"""Opt-in, as it needs SmolLM2-360M and 1.7B cached and some minutes: set INNERPOND_TEST_THREE_MODELS=1."""

import os
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress

import pytest

from innerpond_serving.engines.weights import gguf_file
from tests.debate.cast import pond
from tests.fetch_models import LARGER, TINY
from tests.harness import ASK, free_port
from tests.models.server import serving

WINDOW = 1300  # small, so that the history has to be summarised
HOSTED = """
import signal, sys, xllamacpp
params = xllamacpp.CommonParams()
params.model.path, params.port, params.hostnames = sys.argv[1], int(sys.argv[2]), ["127.0.0.1"]
params.n_ctx, params.ui, params.verbosity, params.cache_ram_mib = 4096, False, 1, 0
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 2
params.n_parallel = 2
server = xllamacpp.Server(params)
signal.pause()
"""


def host(exits, model, tier, price):
    port = free_port()
    process = exits.enter_context(
        subprocess.Popen([sys.executable, "-c", HOSTED, gguf_file(model), str(port)])
    )
    exits.callback(process.kill)
    while process.poll() is None:
        with suppress(OSError):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
            break
        time.sleep(0.2)
    endpoint = {"provider": "llamacpp", "base_url": f"http://127.0.0.1:{port}", "model": model, "tier": tier}
    return endpoint | {"price": price, "context_window": WINDOW}


@pytest.mark.skipif(
    not os.environ.get("INNERPOND_TEST_THREE_MODELS"), reason="set INNERPOND_TEST_THREE_MODELS"
)
@pytest.mark.timeout(1500)
def test_one_debate_across_three_real_models(tmp_path):
    with ExitStack() as exits:
        endpoints = {
            "135m": {"engine": "llamacpp", "model": TINY, "tier": "small"},
            "360m": host(exits, LARGER[0], "medium", {"input": 0.15, "output": 0.6}),
            "1.7b": host(exits, LARGER[1], "large", {"input": 2.5, "output": 10}),
        }
        server = exits.enter_context(
            serving(tmp_path, {"endpoints": endpoints, "defaults": {"compact": True}})
        )
        # Models this small soon repeat themselves, and would be stopped before there is much to summarise.
        panel = pond({"stop_early": False, "rule_out": False}).model_dump(mode="json")
        options = {"innerpond": {"max_rounds": 4, "panel": panel}}
        account = server.client.chat.completions.create(
            model="innerpond", messages=ASK, extra_body=options
        ).innerpond
    for call in account["calls"]:
        print(*(call[key] for key in ("turn", "role", "endpoint", "status", "cost_usd", "reason")))
    assert {(call["role"], call["endpoint"]) for call in account["calls"] if call["status"] == "ok"} == {
        ("initiator", "135m"),
        ("recorder", "135m"),
        ("moderator", "135m"),
        ("advocate", "360m"),
        ("critic", "360m"),
        ("connector", "1.7b"),
        ("observer", "1.7b"),
        ("summarizer", "1.7b"),
    }
    assert account["cost_usd"] > 0
