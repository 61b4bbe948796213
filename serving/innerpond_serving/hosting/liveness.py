"""A program for a worker pod's liveness probe. It fails if Ray, or Serve on this node, is stuck."""

import argparse
import http.client
import sys

_TIMEOUT_S = 8
_SERVING = (200, 429)  # a full queue is no reason to restart


def why_stuck(agent_port: int, serve_port: int, is_gateway: bool) -> str | None:
    try:
        if _status(agent_port, "/api/local_raylet_healthz") != 200:
            return "The raylet is unhealthy."
    except (OSError, http.client.HTTPException) as error:
        return f"Ray's agent does not answer: {error}"
    try:
        # A gateway's own route passes through the proxy to a replica, and needs no store.
        status = _status(serve_port, "/healthz" if is_gateway else "/-/healthz")
    except ConnectionRefusedError:
        return None  # Serve runs no proxy on a node that has no replica
    except (OSError, http.client.HTTPException) as error:
        return f"Serve does not answer: {error}"
    # An engine's proxy fails while the gateways do, and reloading the model would not mend them.
    if is_gateway and status not in _SERVING:
        return f"Serve answers {status}."
    return None


def _status(port: int, path: str) -> int:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_S)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["gateway", "engine"])
    parser.add_argument("--agent-port", type=int, default=52365)
    parser.add_argument("--serve-port", type=int, default=8000)
    given = parser.parse_args()
    sys.exit(why_stuck(given.agent_port, given.serve_port, is_gateway=given.role == "gateway"))
