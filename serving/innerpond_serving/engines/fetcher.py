"""Fetches an engine's weights in a child process, since a thread that downloads cannot be stopped."""

import asyncio
import pickle
import subprocess
import sys
from contextlib import redirect_stdout

from innerpond.validation import ConfigError
from innerpond_serving.engines.commands import prepare
from innerpond_serving.engines.plan import EnginePlan


async def prepare_in_child(plan: EnginePlan) -> EnginePlan:
    """Like `prepare`, but it can be cancelled, and every failure is a `ConfigError`."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is ours to handle
    )
    try:
        output, _ = await asyncio.to_thread(child.communicate, pickle.dumps(plan))
    finally:
        child.kill()
    if child.returncode:
        raise ConfigError(f"Fetching {plan.model} ended with status {child.returncode}. Check the memory.")
    outcome: EnginePlan | str = pickle.loads(output)
    if isinstance(outcome, str):
        raise ConfigError(outcome)
    return outcome


def _outcome(plan: EnginePlan) -> EnginePlan | str:
    try:
        with redirect_stdout(sys.stderr):
            return prepare(plan)
    except ConfigError as error:
        return str(error)
    except Exception as error:  # noqa: BLE001  a full disk or a damaged file can raise anything
        return f"Cannot prepare {plan.model}: {type(error).__name__}: {error}"


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(_outcome(pickle.load(sys.stdin.buffer))))
