"""The process that reads one file. It takes its job on standard input, and replies on standard output."""

import math
import os
import pickle
import resource
import sys

from innerpond_serving.extraction.limits import ExtractionLimits
from innerpond_serving.extraction.outcome import Extracted, Unreadable
from innerpond_serving.extraction.reading import read_and_index

_NICENESS = 5  # so that streams come first on a busy machine


def main() -> None:
    name, limits = pickle.load(sys.stdin.buffer)
    data = sys.stdin.buffer.read()
    _confine(limits)
    pickle.dump(_outcome(name, data, limits), sys.stdout.buffer)


def _confine(limits: ExtractionLimits) -> None:
    os.nice(_NICENESS)
    _lower_limit(resource.RLIMIT_DATA, limits.memory_bytes)
    _lower_limit(resource.RLIMIT_CORE, 0)  # a dump would leave the document on disk
    _lower_limit(resource.RLIMIT_CPU, math.ceil(limits.seconds) + 1)  # ends it even if its parent was killed


def _lower_limit(kind: int, most: int) -> None:
    current, _ = resource.getrlimit(kind)
    if current == resource.RLIM_INFINITY or most < current:
        resource.setrlimit(kind, (most, most))


def _outcome(name: str, data: bytes, limits: ExtractionLimits) -> Extracted | Unreadable:
    try:
        return read_and_index(name, data, limits)
    except Unreadable as refusal:
        return refusal
    except MemoryError:
        return limits.out_of_memory(name)
    except RecursionError:
        return Unreadable(f"{name} is nested too deeply to be read.")


if __name__ == "__main__":
    main()
