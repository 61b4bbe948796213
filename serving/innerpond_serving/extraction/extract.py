"""Turns a file into indexed passages, in a child process and within limits."""

import asyncio
import os
import pickle
import sys
from contextlib import suppress

from innerpond_serving.extraction.kinds import kind_of
from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.outcome import Extracted, Unreadable
from innerpond_serving.extraction.reading import read_and_index

__all__ = ["Extracted", "Extractor", "Unreadable"]

_MOST_THREAD_BYTES = 128 << 10  # of plain text, which then takes less time than starting a process
# With -P, a module in the working folder cannot stand in for one of ours.
_CHILD = (sys.executable, "-P", "-W", "ignore", "-m", "innerpond_serving.extraction.child")


class Extractor:
    """Reads files off the event loop, a few at a time. There is one for each replica."""

    def __init__(self, limits: ExtractionLimits | None = None, most_children: int = 2) -> None:
        self._limits = limits or ExtractionLimits()
        self._children = asyncio.Semaphore(most_children)
        self._thread = asyncio.Lock()  # more threads would only take the GIL from the event loop

    async def extract(self, name: str, data: bytes) -> Extracted:
        """A small plain file is read on a thread, and any other in a child process. Raises `Unreadable`."""
        if kind_of(name, data).is_plain and len(data) <= _MOST_THREAD_BYTES:
            async with self._thread:
                return await asyncio.to_thread(read_and_index, name, data, self._limits)
        async with self._children:
            reply = await self._read_in_child(name, data)
            outcome: Extracted | Unreadable = await asyncio.to_thread(pickle.loads, reply)
        if isinstance(outcome, Unreadable):
            raise outcome
        return outcome

    async def _read_in_child(self, name: str, data: bytes) -> bytes:
        child = await asyncio.create_subprocess_exec(
            *_CHILD,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or numpy reserves memory for every core
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        try:
            async with asyncio.timeout(self._limits.seconds):
                reply, _ = await child.communicate(pickle.dumps((name, self._limits)) + data)
        except TimeoutError:
            raise self._limits.out_of_time(name) from None
        finally:
            await _kill_if_running(child)
        if child.returncode != 0:
            raise Unreadable(f"{name} could not be read: it is broken, or needs too much memory.")
        return reply


async def _kill_if_running(child: asyncio.subprocess.Process) -> None:
    if child.returncode is None:
        with suppress(ProcessLookupError):
            child.kill()
        await child.communicate()  # `wait` would hang on output that nobody has read
