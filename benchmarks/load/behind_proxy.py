"""A program: one gateway as a cluster runs it, behind Serve's proxy and with the image's settings."""

import argparse
import re
import signal
from contextlib import suppress
from pathlib import Path

from innerpond_serving.config import load_config
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.hosting.private_ray import private_ray


def image_settings() -> dict[str, str]:
    dockerfile = Path(__file__).parents[2] / "deploy" / "Dockerfile"
    return dict(re.findall(r"(RAY_\w+)=(\S+)", dockerfile.read_text(encoding="utf-8")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    address = {"host": "127.0.0.1", "port": parser.parse_args().port}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_folder() as folder, private_ray(folder, image_settings()):
        from ray import serve

        from innerpond_serving import cluster
        from innerpond_serving.hosting.deployments import QUIET

        serve.start(http_options=address, logging_config=QUIET)
        config = load_config().model_dump(exclude_unset=True)
        serve.run(cluster.gateway(config), logging_config=QUIET)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
