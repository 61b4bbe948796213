"""llama.cpp's own OpenAI server, as a program: MODEL SOCKET CONTEXT SLOTS THREADS (0 for all cores)."""

import os
import signal
import sys

import psutil
import xllamacpp


def main(model: str, socket: str, context: str, slots: str, threads: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path = model
    params.hostnames = [socket]
    params.n_parallel = int(slots)
    # Each slot gets a whole window: in a shared one, parallel long prompts evict each other.
    params.n_ctx = int(context) * int(slots)
    thread_count = int(threads) or _default_threads()
    params.cpuparams.n_threads = thread_count
    params.cpuparams_batch.n_threads = thread_count
    params.flash_attn_type = 0  # off: on a CPU, generation is a quarter faster without it
    params.cache_ram_mib = 0
    params.cache_idle_slots = False
    params.ui = False
    params.endpoint_slots = False
    params.endpoint_metrics = True
    params.cors_origins = ""
    params.verbosity = 2
    server = xllamacpp.Server(params)
    print("listening on", server.listening_address, flush=True)
    signal.pause()


def _default_threads() -> int:
    """llama.cpp's threads spin, so more of them than usable cores is many times slower."""
    usable = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        usable = len(os.sched_getaffinity(0))
    physical = psutil.cpu_count(logical=False) or 1
    wanted = min(max(physical, 4), 16)
    return min(usable, wanted)


if __name__ == "__main__":
    main(*sys.argv[1:])
