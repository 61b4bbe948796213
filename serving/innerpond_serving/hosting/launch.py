"""`innerpond serve`: checks all that can be checked, then hands over to Ray Serve or uvicorn."""

import errno
import ipaddress
import signal
import socket
from contextlib import suppress

from innerpond.validation import ConfigError
from innerpond_serving.api.gateway import Site
from innerpond_serving.config import Config
from innerpond_serving.credentials import KEY_VARIABLE, administrators_key
from innerpond_serving.engines.plan import plan_engines
from innerpond_serving.hosting.embedded import private_folder
from innerpond_serving.hosting.notices import say
from innerpond_serving.store import keys
from innerpond_serving.store.database import Store
from innerpond_serving.telemetry.logs import log_as_json
from innerpond_serving.telemetry.tracing import tracing
from innerpond_serving.wiring import check_wiring


def launch(config: Config, host: str, port: int, use_ray: bool) -> None:
    check_wiring(config)
    address = check_address(host, port)
    if config.serve.metrics_port:
        check_address(host, config.serve.metrics_port, "`serve.metrics_port`")
    is_public = not ipaddress.ip_address(address).is_loopback
    with Store.open(config.store_url) as store, tracing():  # a wrong setting of either fails here
        has_keys = administrators_key() or store.read_now(keys.exist)
    if is_public and not (has_keys or config.serve.allow_anonymous):
        raise ConfigError(
            f"Anyone who can reach {host} could spend your money. Set {KEY_VARIABLE}, run "
            "`innerpond keys create`, or set `serve: {allow_anonymous: true}` if something else guards it."
        )
    if not config.retention.text:
        say("No text is stored, so background debates, resumption, replay and memory are off.")
    log_as_json()
    _interrupt_on_stop_signals()
    with suppress(KeyboardInterrupt), private_folder() as folder:
        plans = plan_engines(config, folder)
        site = Site(host=address, is_public=is_public, folder=folder)
        if use_ray:
            from innerpond_serving.hosting.ray_node import serve_on_ray as serve
        else:
            from innerpond_serving.hosting.plain import serve_on_uvicorn as serve
        serve(config, plans, site, port, _base_url(host, port))


def _interrupt_on_stop_signals() -> None:
    """Makes each of them raise KeyboardInterrupt, as Ctrl-C does."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it on purpose
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _base_url(host: str, port: int) -> str:
    if ":" in host:  # IPv6
        return f"http://[{host}]:{port}/v1"
    return f"http://{host}:{port}/v1"


def check_address(host: str, port: int, setting: str = "--port") -> str:
    """Returns the host's IP address, once sure that we can listen there."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        ipv4 = [entry for entry in found if entry[0] == socket.AF_INET]
        family, _, _, _, address = (ipv4 or found)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is already in use. Choose another with {setting}.") from None
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port."
        ) from None
    return str(address[0])
