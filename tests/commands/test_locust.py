import asyncio
import sys
from pathlib import Path

import pytest

from tests.harness import is_report, quick

LOCUSTFILE = Path(__file__).parents[2] / "benchmarks/locustfile.py"


async def locust(served, *flags):
    command = (Path(sys.executable).with_name("locust"), "-f", LOCUSTFILE, "--headless", "--only-summary")
    options = ("--host", served.url, "--options", '{"max_rounds": 1}', *map(str, flags))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, *options, stdin=pipe, stdout=pipe, stderr=pipe)
    output = b"".join(await process.communicate()).decode()
    assert "Traceback" not in output, output
    return process.returncode, output


@pytest.mark.parametrize("shape", ["step", "spike"])
async def test_a_shape_ends_by_itself_and_an_objective_can_be_missed(served, shape):
    status, output = await locust(
        served, "--shape", shape, "--users", 5, "--run-time", 5, "--max-mean-cost-usd", 1e-6
    )
    assert (status, output.count("MISSED")) == (1, 1)
    assert "Ramping to 5 users" in output


async def test_a_trace_starts_one_debate_for_each_arrival(served):
    Path("trace.csv").write_text(
        "TIMESTAMP,n\n" + "".join(f"2023-11-16 18:15:46.{n:02}00000,1\n" for n in range(24))
    )
    status, output = await locust(served, "--shape", "trace", "--trace", "trace.csv")
    assert (status, len(served.rows())) == (0, 24)
    assert all(name in output for name in ("first token", "first answer token", "mean cost in USD: 0.0"))


async def test_an_error_inside_a_200_is_a_failure(served):
    served.behave = lambda body: quick(failure="filtered" if is_report(body) else None)
    status, output = await locust(served, "--users", 12, "--spawn-rate", 12, "--run-time", 4)
    assert (status, "error inside a 200" in output) == (1, True)
