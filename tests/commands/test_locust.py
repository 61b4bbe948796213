import asyncio
import re
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.harness import free_port, is_report, quick

pytestmark = pytest.mark.slow
LOCUSTFILE = Path(__file__).parents[2] / "benchmarks/locustfile.py"


@asynccontextmanager
async def running(*flags):
    command = (Path(sys.executable).with_name("locust"), "-f", LOCUSTFILE, "--only-summary", *map(str, flags))
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def ended(process):
    output = b"".join(await process.communicate()).decode()
    assert "Traceback" not in output, output
    return process.returncode, output


async def locust(served, *flags):
    async with running(
        "--headless", "--host", served.url, "--options", '{"max_rounds": 1}', *flags
    ) as process:
        return await ended(process)


def write_trace(rows):
    Path("trace.csv").write_text(
        "TIMESTAMP,n\n" + "".join(f"2023-11-16 18:15:46.{n:02}00000,1\n" for n in range(rows))
    )


@pytest.mark.parametrize("shape", ["step", "spike"])
async def test_a_shape_ends_by_itself_and_an_objective_can_be_missed(served, shape):
    status, output = await locust(
        served, "--shape", shape, "--users", 5, "--run-time", 5, "--max-mean-cost-usd", 1e-6
    )
    assert (status, output.count("MISSED")) == (1, 1)
    assert "Ramping to 5 users" in output


async def test_a_trace_starts_one_debate_for_each_arrival_with_any_number_of_workers(served):
    write_trace(24)
    port = free_port()
    worker = ("--worker", "--master-port", port)
    master = (
        "--master",
        "--master-bind-host",
        "127.0.0.1",
        "--master-bind-port",
        port,
        "--expect-workers",
        2,
    )
    async with running(*worker), running(*worker):
        status, output = await locust(served, *master, "--shape", "trace", "--trace", "trace.csv")
    assert (status, len(served.rows())) == (0, 24)
    assert int(re.search(r"debates answered: (\d+)", output)[1]) > 12  # the rest are abandoned
    assert all(name in output for name in ("first token", "first answer token", "mean cost in USD: 0.0"))


@pytest.mark.parametrize(
    "flags",
    [
        ("--options", "{deadline_s: 5}"),
        ("--options", "[5]"),
        ("--shape", "trace", "--trace", "a.csv"),
        ("--mix", "qeued=1"),
        ("--mix", "queued=0"),
    ],
)
async def test_a_bad_option_is_named_before_any_debate(served, flags):
    Path("a.csv").write_text("TIMESTAMP\n")
    status, output = await locust(served, *flags)
    assert (status, served.rows()) == (1, [])
    assert f"{flags[-2]} must be" in output


@pytest.mark.parametrize(
    ("text", "named"),
    [("at;n\n0;1\n0,5;1\n", "line 3 starts with '0,5'"), ("0\t1\n\n#N/A\t1\n", "line 3 starts with '#N/A'")],
)
async def test_a_row_of_a_trace_is_never_misread_or_skipped(text, named):
    Path("a.csv").write_text(text)
    async with running("--headless", "--shape", "trace", "--trace", "a.csv") as process:
        status, output = await ended(process)
    assert (status, named in output) == (1, True)


async def test_the_web_page_picks_a_shape_and_an_objective_and_shows_the_cost(served):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    write_trace(6)
    flags = ("--host", served.url, "--trace", "trace.csv", "--web-host", "127.0.0.1")
    async with (
        running(*flags, "--web-port", port := free_port()) as process,
        async_playwright() as playwright,
    ):
        page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
        async with asyncio.timeout(60):
            while b"Starting web interface" not in await process.stderr.readline():
                assert process.returncode is None
        await page.goto(f"http://127.0.0.1:{port}")
        await page.get_by_text("Custom parameters").click()
        await page.locator("select[name=shape]").select_option("trace")
        await page.get_by_label("Max Seconds").fill("0.001")
        await page.get_by_role("button", name="Start").click()
        await page.get_by_role("tab", name="Debates").click()
        await expect(page.get_by_text("stopped", exact=True)).to_be_visible(timeout=30_000)
        await expect(page.get_by_role("row", name="mean cost in USD 0.0")).to_be_visible(timeout=30_000)
        await expect(page.get_by_role("row", name="MISSED")).to_contain_text("p95 seconds")
        assert len(served.rows()) == 6
        process.terminate()
        assert (await ended(process))[0] == 1


async def test_an_error_inside_a_200_is_a_failure(served):
    served.behave = lambda body: quick(failure="filtered" if is_report(body) else None)
    status, output = await locust(served, "--users", 12, "--spawn-rate", 12, "--run-time", 4)
    assert (status, "error inside a 200" in output) == (1, True)


@pytest.mark.parametrize(("kind", "uploads"), [("uploaded", 1), ("inline", 0)])
async def test_a_document_is_searched_and_is_uploaded_at_most_once(stack, kind, uploads):
    served = await stack.serve(defaults={"panel": "decide"})
    write_trace(3)
    status, output = await locust(served, "--shape", "trace", "--trace", "trace.csv", "--mix", f"{kind}=1")
    assert (status, "debates answered: 3" in output) == (0, True)
    assert re.search(r"wait +first token with a document +3 ", output)
    debates = [await served.settled(row.id) for row in served.rows()]
    assert [debate["reading"]["method"] for debate in debates] == ["searched"] * 3
    assert len((await served.call("GET", "/v1/files"))[1]["data"]) == uploads


async def test_time_in_the_queue_is_reported_and_can_miss_its_objective(stack):
    served = await stack.serve(defaults={"panel": "decide"})
    write_trace(3)
    flags = ("--shape", "trace", "--trace", "trace.csv", "--mix", "queued=1", "--max-queue-p95-s", 1e-9)
    status, output = await locust(served, *flags)
    assert (status, output.count("MISSED")) == (1, 1)
    assert re.search(r"in the queue p95 seconds: \S+ MISSED", output)
    assert all(line in output for line in ("debates answered: 3", "debates that left the queue: 3"))
    for row in served.rows():
        assert "debate.dequeued" in [event["type"] for event in await served.events(row.id)]
