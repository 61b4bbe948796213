"""Starts a private one-node Ray, serves on it, and leaves nothing behind."""

import logging
import os
import secrets
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from innerpond_serving.config import Config, home
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import EngineError, start_failure

_GATEWAY = "innerpond"


def serve_on_ray(
    config: Config,
    plans: Mapping[str, EnginePlan],
    host: str,
    port: int,
    folder: Path,
    announce: Callable[[], None],
) -> None:
    _isolate(folder)
    import ray  # only now: it reads the environment as it is imported

    print("Starting Ray Serve", file=sys.stderr, flush=True)
    try:
        _start_ray(folder)
        _deploy(config, plans, host, port)
        announce()
        try:
            while _ray_is_alive():
                time.sleep(1)
            raise EngineError("Ray stopped unexpectedly. Check that the machine has enough memory.")
        except KeyboardInterrupt:
            print("Finishing running debates (Ctrl-C again to cut them)", file=sys.stderr, flush=True)
            ray.serve.delete(_GATEWAY)  # drains, where `serve.shutdown` would cut live streams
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
    os.environ.update(
        INNERPOND_HOME=str(home()),
        HOME=str(folder),
        PYTHONWARNINGS="ignore:This API is deprecated",  # Ray warns of its own calls
        PROMETHEUS_MULTIPROC_DIR=str(folder / "metrics"),
        RAY_worker_niceness="0",  # its default of 15 lets any other program starve the gateway
        RAY_SERVE_SLOW_STARTUP_WARNING_S="600",  # an engine takes minutes to load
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


def _deploy(config: Config, plans: Mapping[str, EnginePlan], host: str, port: int) -> None:
    from ray import serve

    from innerpond_serving.hosting.deployments import engine_app, gateway_app

    quiet = {"log_level": "WARNING", "enable_access_log": False}
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
    for name, plan in plans.items():
        print(f"Loading {plan.model} on {plan.kind}", file=sys.stderr, flush=True)
        try:
            serve.run(engine_app(plan), name=f"engine-{name}", route_prefix=None, logging_config=quiet)
        except RuntimeError as error:
            raise start_failure(plan) from error
    serve.run(gateway_app(config, plans), name=_GATEWAY, logging_config=quiet)


def _ray_is_alive() -> bool:
    with suppress(psutil.Error):
        alive = {
            child.name() for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE
        }
        return {"raylet", "gcs_server"} <= alive
    return True
