"""TensorZero, LiteLLM's proxy and AutoGen, each in an environment of its own, with telemetry off."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import platformdirs
import psutil
import yaml

from benchmarks.load import rig

_PACKAGES = {
    "tensorzero": ["tensorzero==2026.6.0"],
    "litellm": ["litellm[proxy]==1.108.22"],
    "autogen": ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5"],
}
_QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
TENSORZERO_MODEL = "tensorzero::model_name::large"
_TENSORZERO_CONFIG = """\
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false

[models.large]
routing = ["simulated"]

[models.large.providers.simulated]
type = "openai"
model_name = "large"
api_base = "{url}/v1/"
api_key_location = "none"
"""


def install(peer: str) -> Path:
    folder = platformdirs.user_cache_path("innerpond") / "peers" / peer
    uv = Path(sys.executable).with_name("uv")
    done = folder / "installed"
    if not done.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--python", folder, *_PACKAGES[peer]], check=True)
        done.touch()
    return folder / "bin"


@contextmanager
def tensorzero(folder: Path, upstream: rig.Server) -> Iterator[rig.Server]:
    """It chooses its own port, on loopback."""
    config = folder / "tensorzero.toml"
    config.write_text(_TENSORZERO_CONFIG.format(url=upstream.url))
    script = Path(__file__).with_name("tensorzero_gateway.py")
    command = [str(install("tensorzero") / "python"), "-P", str(script), str(config)]
    env = rig.environment(folder)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder, env=env) as process:
        try:
            assert process.stdout is not None
            url = next((line.strip() for line in process.stdout if line.startswith("http://")), None)
            if url is None:
                raise RuntimeError("TensorZero did not start.")
            yield rig.Server(url.rstrip("/").removesuffix("/v1"), psutil.Process(process.pid))
        finally:
            process.terminate()


def litellm_s_per_token(folder: Path, upstream: rig.Server, clients: int, repeats: int) -> float:
    """One worker with no database, callbacks or logging, as its production guide advises for each core."""
    model = {"model": "openai/large", "api_base": f"{upstream.url}/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": "large", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": rig.KEY},
    }
    (folder / "litellm.yaml").write_text(yaml.safe_dump(config))
    command = (install("litellm") / "litellm", "--config", "litellm.yaml", "--host", "127.0.0.1")
    costs: list[float] = []
    for _ in range(2):  # it has been seen to crash under this load
        with rig.running(command, "/health/liveliness", folder, _QUIET) as proxy:
            rig.offer(proxy.url, "large", 4)
            while len(costs) < repeats:
                before = proxy.cpu_s()
                replies = rig.offer(proxy.url, "large", clients, each=2)
                if not all(reply.is_whole for reply in replies):
                    break
                costs.append((proxy.cpu_s() - before) / (len(replies) * rig.TOKENS))
            if len(costs) >= repeats:
                return median(costs)
    statuses = sorted({reply.status for reply in replies})
    raise RuntimeError(f"LiteLLM failed twice, lastly with the statuses {statuses}.")


def autogen_s_per_debate(upstream: rig.Server, calls: int, tokens: int, clients: int, repeats: int) -> float:
    """The repeats run side by side and share the clients, since each takes minutes."""
    script = Path(__file__).with_name("autogen_debate.py")
    python = install("autogen") / "python"
    arguments = [python, "-P", script, f"{upstream.url}/v1", calls, tokens, clients // repeats]
    command = [str(argument) for argument in arguments]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(repeats)]
    return median(float(run.communicate()[0]) for run in runs)
