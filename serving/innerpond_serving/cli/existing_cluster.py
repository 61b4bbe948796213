"""`innerpond serve --ray-address`: deploys to a running Ray cluster, and leaves it serving."""

import logging
import os

from innerpond.validation import ConfigError
from innerpond_serving.config import Config
from innerpond_serving.engines.process import EngineError
from innerpond_serving.hosting.names import GATEWAY, engine_name
from innerpond_serving.hosting.notices import can_open_early, say


def deploy(config: Config, address: str, host: str, port: int) -> None:
    """Running it again is a rolling update."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    import ray
    from ray import serve

    from innerpond_serving import cluster
    from innerpond_serving.hosting.deployments import QUIET

    settings = config.model_dump(exclude_unset=True)
    gateway = cluster.gateway({"file": str(config.source.path)} if config.source.path else settings)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise ConfigError(f"Cannot join Ray at {address}. Run this on one of its nodes. ({error})") from None
    try:
        serve.start(
            proxy_location="EveryNode", http_options={"host": host, "port": port}, logging_config=QUIET
        )
        serve.run(gateway, name=GATEWAY, logging_config=QUIET)
        for name, entry in settings["endpoints"].items():
            if entry.get("engine") and name in config.enabled_endpoints:
                say(f"Loading the engine `{name}`; hosted tiers answer meanwhile")
                app = cluster.engine(
                    {"name": name, "endpoint": entry, "metrics_port": config.serve.metrics_port}
                )
                handle = serve.run(app, name=engine_name(name), route_prefix=None, logging_config=QUIET)
                failure = handle.failure.remote().result()
                if failure and not can_open_early(config):
                    raise EngineError(failure)
                if failure:
                    say(failure)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise EngineError(f"The deployment failed: {cause}") from None
    finally:
        ray.shutdown()
    say(f"InnerPond is serving on port {port} of the cluster's nodes. `serve shutdown` stops it.")
