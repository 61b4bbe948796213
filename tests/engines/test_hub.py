"""Engines whose model is on a hub, which here is a small server on loopback."""

import hashlib
import json

import pytest
from aiohttp import web

from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import Engine
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.upstreams import EndpointConfig
from tests.engines.node import A10, QWEN_7B
from tests.harness import until

COMMIT = "c0ffee" * 6 + "c0de"


class Hub:
    def __init__(self):
        self.files = {
            "config.json": json.dumps(QWEN_7B).encode(),
            "model.safetensors": b"w",
            "modeling.py": b"#",
        }
        self.listed_bytes = 10**9
        self.is_open = True
        self.sent = []

    async def answer(self, request):
        if not self.is_open:
            return web.Response(status=403)
        name = request.path.rpartition("/")[2]
        sizes = {name: len(body) for name, body in self.files.items()}
        if "/tree/" in request.path:
            return web.json_response(
                [
                    {"type": "file", "path": name, "size": size, "oid": self._digest(name)}
                    for name, size in sizes.items()
                ]
            )
        if request.path.startswith("/api/"):
            sizes["model.safetensors"] = self.listed_bytes
            files = [{"rfilename": name, "size": size} for name, size in sizes.items()]
            return web.json_response({"id": "org/model", "sha": COMMIT, "siblings": files})
        if request.method == "GET":
            self.sent.append(name)
        return web.Response(
            body=self.files[name], headers={"ETag": self._digest(name), "X-Repo-Commit": COMMIT}
        )

    def _digest(self, name):
        return hashlib.sha1(self.files[name]).hexdigest()


@pytest.fixture
async def hub(node, tmp_path, monkeypatch):
    hub = Hub()
    app = web.Application()
    app.router.add_get("/{path:.*}", hub.answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{runner.addresses[0][1]}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "models"))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    node.has_cards(A10)
    yield hub
    await runner.cleanup()


@pytest.fixture
def engine():
    def engine(**keys):
        entry = EndpointConfig(engine="vllm", tier="small", **keys)
        return Engine(EnginePlan("q", "vllm", "org/model", entry, str(folder / "0.sock")))

    with private_folder() as folder:
        yield engine


async def test_a_model_that_is_too_big_is_not_downloaded(hub, engine):
    hub.listed_bytes = 65 * 10**9
    async with engine() as running:
        assert "needs about 62.9 GiB" in running.failure
    assert hub.sent == ["config.json"]


async def test_a_failed_download_is_tried_again(hub, engine):
    hub.is_open = False
    async with engine() as running:
        assert "Cannot download org/model" in running.failure
        hub.is_open = True
        await until(lambda: running.is_up, 120)
    assert sorted(hub.sent) == ["config.json", "model.safetensors"]


async def test_a_models_code_is_downloaded_once_it_is_trusted(hub, engine):
    for arguments in ([], ["--trust-remote-code"]):
        async with engine(extra_args=arguments) as running:
            assert running.is_up
        assert ("modeling.py" in hub.sent) == bool(arguments)
