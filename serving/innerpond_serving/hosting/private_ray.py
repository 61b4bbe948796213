"""A one-node Ray that reaches nothing but loopback, and leaves nothing behind."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HOME

from innerpond_serving.config import REAL_HOME, home
from innerpond_serving.hosting.signals import STOP_SIGNALS


@contextmanager
def private_ray(folder: Path, settings: Mapping[str, str]) -> Iterator[None]:
    """Ray must not have been imported, since that is when it reads its `settings` from the environment."""
    _isolate(folder)
    os.environ.update(settings)
    import ray

    try:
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
        yield
    finally:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        children = psutil.Process().children(recursive=True)
        ray.shutdown()
        _, survivors = psutil.wait_procs(children, timeout=3)
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()


def is_alive() -> bool:
    """Whether Ray's two vital processes are running. True if that cannot be told."""
    with suppress(psutil.Error):
        alive = {
            child.name() for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE
        }
        return {"raylet", "gcs_server"} <= alive
    return True


def _isolate(folder: Path) -> None:
    """Ray probes cloud metadata addresses as it starts, unless it finds this file in its home."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ[REAL_HOME] = str(Path.home())
    os.environ.update(
        INNERPOND_HOME=str(home()),
        HF_HOME=HF_HOME,  # or replicas would look for models in the temporary home
        HOME=str(folder),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # one node, on loopback
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # or `uv run` would upload the working folder
        # Replicas listen for gRPC on every interface.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
