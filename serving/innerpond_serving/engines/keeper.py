"""Runs a command, and ends it with all its children once standard input closes.

The pipe closes however its owner dies, `kill -9` included, so no engine is left holding a GPU.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE_S = 10


def main(command: list[str]) -> int:
    engine = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def signal_group(number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(engine.pid, number)

    def stop_when_orphaned() -> None:
        os.read(0, 1)  # blocks until standard input closes
        signal_group(signal.SIGTERM)
        threading.Event().wait(_GRACE_S)
        signal_group(signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda *_: signal_group(signal.SIGTERM))
    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    status = engine.wait()
    signal_group(signal.SIGKILL)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
