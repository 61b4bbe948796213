"""Fuzzes one parser with atheris: `python -m tests.fuzz diff 600`. Each kind of failure is printed once."""

import sys
import traceback

import atheris

with atheris.instrument_imports(include=["innerpond", "innerpond_serving.api"]):
    from tests.fuzz.targets import TARGETS

name, seconds = sys.argv[1:]
seen = set()


def try_input(data):
    try:
        TARGETS[name](data)
    except Exception as error:  # noqa: BLE001 - the run goes on, to find the other kinds
        place = traceback.extract_tb(error.__traceback__)[-1]
        if (place.filename, place.lineno) not in seen:
            seen.add((place.filename, place.lineno))
            print(f"FAILED on {data!r}\n{traceback.format_exc()}", file=sys.stderr)


atheris.Setup([sys.argv[0], f"-max_total_time={seconds}", "-max_len=400", "-len_control=0"], try_input)
atheris.Fuzz()
