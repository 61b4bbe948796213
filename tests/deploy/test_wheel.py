"""The wheel holds all that the product needs, with nothing taken from the checkout."""

import asyncio
import os
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from innerpond_serving.api import page
from tests.evidence import test_long_pdf
from tests.evidence.stage import QUESTION
from tests.harness import free_port

ROOT = Path(__file__).parents[2]


@pytest.fixture
def installed(tmp_path):
    """Starts the wheel's command, in an environment that has our dependencies but not the checkout."""
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    zipfile.ZipFile(wheel).extractall(packages)
    # A folder that a .pth file names has its own .pth files ignored, the checkout's among them.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def start(*arguments):
        command = [tmp_path / "venv/bin/python", "-m", "innerpond_serving", *map(str, arguments)]
        pipe = asyncio.subprocess.PIPE
        return asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)

    return start


async def test_it_debates_a_pdf_and_serves_the_page(installed, stack):
    stack.behave = test_long_pdf.behave
    config = stack.configure(defaults={"panel": "decide"})
    Path("lease.pdf").write_bytes(test_long_pdf.lease(100))
    asking = await installed("ask", QUESTION, "--file", "lease.pdf", "--config", config)
    answer, errors = await asking.communicate(b"")
    assert answer.decode().strip().endswith("lease.pdf, page 17"), errors

    server = await installed("serve", "--no-ray", "--config", config, "--port", port := free_port())
    stack.exits.push_async_callback(server.wait)
    stack.exits.callback(server.kill)
    await server.stderr.readuntil(b"stops it)\n")
    stack.url = f"http://127.0.0.1:{port}"
    for path, file in page.FILES.items():
        assert await stack.call("GET", path) == (200, file.read_text(encoding="utf-8"))
