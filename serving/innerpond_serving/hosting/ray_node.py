"""Serves on a private one-node Ray, until it is told to stop."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from innerpond_serving.api.gateway import Site
from innerpond_serving.config import Config
from innerpond_serving.engines.commands import prepare
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.engines.process import EngineError
from innerpond_serving.hosting import notices
from innerpond_serving.hosting.names import GATEWAY, engine_name
from innerpond_serving.hosting.private_ray import is_alive, private_ray
from innerpond_serving.runs.draining import is_drained

_SETTINGS = {
    "PYTHONWARNINGS": "ignore:This API is deprecated",  # Ray warns of its own calls
    "RAY_worker_niceness": "0",  # its default of 15 lets any other program starve the gateway
    "RAY_SERVE_SLOW_STARTUP_WARNING_S": "600",  # an engine takes minutes to load
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",  # the replicas' lines are JSON, and each one counts
    "RAY_DEDUP_LOGS": "0",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",  # at 0.1, the idle controller takes a twentieth of a core
    # With one node and no dashboard, nothing reads these reports. The gateway's metrics are its own.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
}


def serve_on_ray(config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int, url: str) -> None:
    folder = site.folder
    assert folder is not None
    metrics = folder / "metrics"
    metrics.mkdir()
    for plan in plans.values():
        if plan.is_required:
            prepare(plan)  # here a download shows its progress, and a refusal need not wait for Ray
    notices.say("Starting Ray Serve")
    with private_ray(folder, _SETTINGS | {"PROMETHEUS_MULTIPROC_DIR": str(metrics)}):
        from ray import serve

        try:
            _deploy(config, plans, site, port, url)
            notices.opened(url)
            while is_alive():
                time.sleep(3)
            raise EngineError("Ray stopped unexpectedly. Check that the machine has enough memory.")
        except KeyboardInterrupt:
            notices.say(notices.DRAINING)
            while not is_drained(folder):
                time.sleep(0.05)
            serve.delete(GATEWAY)  # lets the last replies out, where `serve.shutdown` would cut them


def _deploy(config: Config, plans: Mapping[str, EnginePlan], site: Site, port: int, url: str) -> None:
    from ray import serve

    from innerpond_serving.hosting.deployments import QUIET, engine_app, gateway_app

    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    serve.start(proxy_location="Disabled", logging_config=QUIET)
    opens_early = notices.can_open_early(config)
    if opens_early:
        serve.run(gateway_app(config, plans, site, port), name=GATEWAY, logging_config=QUIET)
        notices.opened_early(url)
    for name, plan in plans.items():
        notices.loading(plan)
        app = engine_app(replace(plan, is_required=False))  # Serve would bury an error in its own tracebacks
        failure = _first_failure(app, name)
        if failure and plan.is_required:
            raise EngineError(failure)
        if failure:
            notices.engine_is_down(plan)
    if not opens_early:
        serve.run(gateway_app(config, plans, site, port), name=GATEWAY, logging_config=QUIET)


def _first_failure(app: Any, name: str) -> str | None:
    """Deploys an engine, and waits for its first attempt to start."""
    from ray import serve
    from ray.exceptions import RayError
    from ray.serve.exceptions import RayServeException

    from innerpond_serving.hosting.deployments import QUIET

    try:
        handle = serve.run(app, name=engine_name(name), route_prefix=None, logging_config=QUIET)
        failure: str | None = handle.failure.remote().result()
    except (RuntimeError, RayError, RayServeException):
        return f"Ray lost the owner of engine `{name}`. Check that the machine has enough memory."
    return failure
