"""The manual's examples, run as written."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from innerpond import Panel, load_panel
from innerpond.auto.policy import load_policy
from innerpond.panels.library import load_panels
from innerpond.planning.schedule import schedule
from innerpond.protocols.library import PROTOCOLS
from innerpond_serving.config import load_config
from tests.evidence import samples
from tests.harness import PROGRAM, prompt

ROOT = Path(__file__).parents[2]
NODE_PACKAGES = ROOT / "tests/clients"


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


async def run(served, *command, cwd=None):
    env = os.environ | {
        "INNERPOND_CONFIG": str(served.config),
        "PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}",
    }
    env |= {"OPENAI_BASE_URL": f"{served.url}/v1", "OPENAI_API_KEY": "unused"}
    *program, code = command
    code = code.replace("http://127.0.0.1:8000", served.url)
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*program, code, stdin=pipe, stdout=pipe, cwd=cwd, env=env)
    output = (await process.communicate(b""))[0].decode()
    assert process.returncode == 0
    return output


def check_conversation(served, code, output):
    if "half the team" in code:
        follow_up = prompt(served.bodies[-1])
        assert output.count("## Recommendation") == 2
        assert all(
            words in follow_up for words in ("billing", "Assistant: ## Recommendation", "half the team")
        )
    assert "## Recommendation" in output


@pytest.mark.parametrize("code", examples("README.md", "python") + examples("docs/api.md", "python"), ids=len)
async def test_python_examples(served, code):
    check_conversation(served, code, await run(served, sys.executable, "-c", code))


_NODE = examples("docs/api.md", "js")


@pytest.mark.skipif(
    not (shutil.which("node") and (NODE_PACKAGES / "node_modules").exists()), reason="see .ci/run"
)
@pytest.mark.parametrize("code", [*_NODE, _NODE[-1].replace('openai("', 'openai.chat("')], ids=len)
async def test_node_examples(served, code):
    check_conversation(
        served, code, await run(served, "node", "--input-type=module", "-e", code, cwd=NODE_PACKAGES)
    )


async def test_the_examples_of_documents(served):
    Path("lease.pdf").write_bytes(samples.pdf(["The rent is fixed until 2031."]))
    for name in ("src/pay.py", "docs/refunds.md"):
        Path(name).parent.mkdir()
        Path(name).write_text("refund(order)")
    await run(served, "sh", "-ec", examples("docs/evidence.md", "sh")[0])
    assert "docs/refunds.md" in prompt(served.bodies[-1])
    assert "'files': ['lease.pdf']" in await run(
        served, sys.executable, "-c", examples("docs/evidence.md", "python")[0]
    )


async def test_the_memory_commands(served):
    output = await run(served, "sh", "-ec", examples("docs/memory.md", "sh")[0])
    assert "## From memory" in output
    assert Path("plan.ics").read_text().startswith("BEGIN:VCALENDAR")


def test_the_example_of_a_new_stage():
    [code] = examples("docs/architecture.md", "python")
    with patch.dict(PROTOCOLS):
        exec(code)
        panel = Panel.model_validate(load_panels()["pond"].model_dump() | {"kind": "premortem", "rounds": 2})
        assert [step.stage.name for step in schedule(panel)] == ["brief", "opening", "premortem"]


def test_the_architecture_page_names_every_folder_and_only_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = [
        ROOT / "orchestrator/innerpond",
        ROOT / "router/innerpond_router",
        ROOT / "serving/innerpond_serving",
    ]
    for entry in (entry for package in packages for entry in package.glob("[a-z]*")):
        if entry.suffix == ".py" or any(entry.glob("*.[pj][ys]")):
            assert f"`{entry.name}{'/' if entry.is_dir() else ''}`" in page
    for name in re.findall(r"`([\w/]+\.py)`", page):
        assert any((folder / name).exists() for folder in (ROOT, ROOT / "orchestrator", *packages)), name


def test_yaml_examples(tmp_path):
    for page in ("configuration", "evidence", "memory", "panels", "tuning"):
        (tmp_path / f"{page}.yaml").write_text(examples(f"docs/{page}.md", "yaml")[0])
    assert list(load_config("configuration.yaml").endpoints) == ["qwen", "quick"]
    assert load_config("memory.yaml").memory.embedder.base_url
    assert load_config("evidence.yaml").defaults.tools == ("search", "calculator")
    assert load_panel("panels.yaml").with_duty("argue") == ["builder", "buyer"]
    assert load_policy(Path("tuning.yaml")).rule.decider == "large"


def test_links_between_pages():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            titles = (
                re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            )
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
            ], anchor
