"""`innerpond serve`: checks all that can be checked, then hands over to Ray Serve or uvicorn."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import sys
from contextlib import suppress

from innerpond.documents import ConfigError
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import plan_engines
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.store.database import Store
from innerpond_serving.wiring import check_wiring

DRAIN_S = 20


def launch(config: Config, host: str, port: int, use_ray: bool) -> None:
    check_wiring(config)
    address = check_address(host, port)
    is_open = config.serve.allow_anonymous or os.environ.get("INNERPOND_API_KEY", "").strip()
    if not ipaddress.ip_address(address).is_loopback and not is_open:
        raise ConfigError(
            f"Anyone who can reach {host} could spend your money. Set INNERPOND_API_KEY, "
            "or `serve: {allow_anonymous: true}` if something else guards the port."
        )
    with Store.open(config.store or ""):
        pass

    def announce() -> None:
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"InnerPond is serving at {url}/v1 (Ctrl-C stops it)", file=sys.stderr, flush=True)

    logging.basicConfig(format="%(levelname)s %(message)s")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), private_folder() as folder:
        plans = plan_engines(config, folder)
        if use_ray:
            from innerpond_serving.hosting.ray_node import serve_on_ray

            serve_on_ray(config, plans, address, port, folder, announce)
        else:
            from innerpond_serving.hosting.plain import serve_on_uvicorn

            serve_on_uvicorn(config, plans, address, port, announce)


def check_address(host: str, port: int) -> str:
    """Returns the host's IP address, once sure that we can listen there."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        socket.create_server(address, family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is already in use. Choose another with --port.") from None
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    return str(address[0])
