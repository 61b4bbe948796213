"""A program for TensorZero's own environment: starts its gateway, storing nothing, and prints its URL."""

import signal
import sys

import tensorzero


def main() -> None:
    gateway = tensorzero._start_http_gateway(
        config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
    )
    print(gateway.base_url, flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
