"""A program: the cluster's applications on a private Ray."""

import signal
import sys
from contextlib import suppress

from innerpond_serving.config import load_config
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.hosting.private_ray import private_ray

signal.signal(signal.SIGTERM, signal.default_int_handler)
with suppress(KeyboardInterrupt), private_folder() as folder, private_ray(folder, {}):
    from ray import serve

    from innerpond_serving import cluster
    from innerpond_serving.hosting.deployments import QUIET

    config = load_config().model_dump(exclude_unset=True)
    serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[-1])}, logging_config=QUIET)
    engine = cluster.engine({"name": "q", "endpoint": config["endpoints"]["q"]})
    serve.run(engine, name="engine-q", route_prefix=None, logging_config=QUIET)
    serve.run(cluster.gateway(config), name="innerpond", logging_config=QUIET)
    states = [f"{name}={app.status.value}" for name, app in sorted(serve.status().applications.items())]
    print("It is serving:", *states, flush=True)
    while True:
        signal.pause()
