"""`innerpond simulate`."""

import asyncio
import random
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from innerpond.validation import ConfigError, suggest
from innerpond_router.simulator.provider import FAILURES, Behaviour, Body, SimulatedProvider
from innerpond_router.simulator.server import serve
from innerpond_serving.hosting.launch import check_address


def simulate(port: int, usual: Behaviour, error_rate: float, errors: Sequence[str], seed: int) -> None:
    names = [name.strip().lower() for name in errors]
    for name in names:
        if name not in FAILURES:
            raise ConfigError(f"--errors: there is no error `{name}`. {suggest(name, FAILURES)}")
    failures = [failure for failure in FAILURES if failure in names]
    host = check_address("127.0.0.1", port)
    rng = random.Random(seed)

    def behave(_: Body) -> Behaviour:
        if rng.random() < error_rate:
            return replace(usual, failure=rng.choice(failures))
        return usual

    async def main() -> None:
        async with serve(SimulatedProvider(behave, seed), host, port) as url:
            print(
                f"A simulated provider is at {url}/v1, its ledger at {url}/ledger",
                file=sys.stderr,
                flush=True,
            )
            await asyncio.Event().wait()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for a job in the background
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
