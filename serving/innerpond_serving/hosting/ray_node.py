"""Starts a private one-node Ray, serves on it, and leaves nothing behind."""

import logging
import os
import secrets
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HOME

from innerpond_serving.api.gateway import Site
from innerpond_serving.config import Config, home
from innerpond_serving.engines.plan import REAL_HOME, EnginePlan, fetched
from innerpond_serving.engines.process import EngineError, start_failure
from innerpond_serving.hosting import notices
from innerpond_serving.hosting.draining import is_drained
from innerpond_serving.hosting.names import GATEWAY, engine_name


def serve_on_ray(config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int, url: str) -> None:
    folder = site.folder
    assert folder is not None
    _isolate(folder)
    import ray  # only now: it reads the environment as it is imported

    notices.say("Starting Ray Serve")
    try:
        _start_ray(folder)
        try:
            _deploy(config, plans, site, port, url)
            notices.opened(url)
            while _ray_is_alive():
                time.sleep(1)
            raise EngineError("Ray stopped unexpectedly. Check that the machine has enough memory.")
        except KeyboardInterrupt:
            notices.say(notices.DRAINING)
            while not is_drained(folder):
                time.sleep(0.05)
            ray.serve.delete(GATEWAY)  # lets the last replies out, where `serve.shutdown` would cut them
    finally:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        ours = psutil.Process().children(recursive=True)
        ray.shutdown()
        for process in psutil.wait_procs(ours, timeout=3)[1]:
            with suppress(psutil.Error):
                process.kill()


def _isolate(folder: Path) -> None:
    """Ray probes cloud metadata addresses as it starts, unless it finds this file in its home."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    (folder / "metrics").mkdir()
    os.environ[REAL_HOME] = str(Path.home())
    os.environ.update(
        INNERPOND_HOME=str(home()),
        HF_HOME=HF_HOME,  # or replicas would look for models in the temporary home
        HOME=str(folder),
        PYTHONWARNINGS="ignore:This API is deprecated",  # Ray warns of its own calls
        PROMETHEUS_MULTIPROC_DIR=str(folder / "metrics"),
        RAY_worker_niceness="0",  # its default of 15 lets any other program starve the gateway
        RAY_SERVE_SLOW_STARTUP_WARNING_S="600",  # an engine takes minutes to load
        RAY_DISABLE_WORKER_LOG_PREFIX="1",  # the replicas' lines are JSON, and each one counts
        RAY_DEDUP_LOGS="0",
        RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD="0",
        RAY_SERVE_FREEZE_GC_ON_STARTUP="1",
        RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S="60",
        RAY_SERVE_CONTROL_LOOP_INTERVAL_S="0.25",  # at 0.1, the idle controller takes a twentieth of a core
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # one node, on loopback
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # or `uv run` would upload the working folder
        # Replicas listen for gRPC on every interface.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )


def _start_ray(folder: Path) -> None:
    import ray

    on_sigterm = signal.getsignal(signal.SIGTERM)
    ray.init(
        address="local",
        include_dashboard=False,
        object_store_memory=128 << 20,  # nothing large passes through it
        logging_level=logging.ERROR,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(folder / "r"),
    )
    signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler exits without draining


def _deploy(config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int, url: str) -> None:
    from ray import serve

    from innerpond_serving.hosting.deployments import QUIET, engine_app, gateway_app

    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    serve.start(proxy_location="Disabled", logging_config=QUIET)
    if is_early := notices.can_open_early(config):
        serve.run(gateway_app(config, plans, site, port), name=GATEWAY, logging_config=QUIET)
        notices.opened_early(url)
    for name, plan in plans.items():
        plan = fetched(plan)
        notices.say(f"Loading {plan.model} on {plan.kind}")
        try:
            serve.run(engine_app(plan), name=engine_name(name), route_prefix=None, logging_config=QUIET)
        except RuntimeError as error:
            raise start_failure(plan) from error
    if not is_early:
        serve.run(gateway_app(config, plans, site, port), name=GATEWAY, logging_config=QUIET)


def _ray_is_alive() -> bool:
    with suppress(psutil.Error):
        alive = {
            child.name() for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE
        }
        return {"raylet", "gcs_server"} <= alive
    return True
