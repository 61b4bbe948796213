"""The workflow and the hook of docs/review-in-ci.md, run as written."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.harness import PROGRAM
from tests.review.gate import BUG

PAGE = (Path(__file__).parents[2] / "docs/review-in-ci.md").read_text(encoding="utf-8")
[WORKFLOW] = re.findall("```yaml\n(.*?)```", PAGE, re.DOTALL)
[HOOK] = re.findall("```sh\n(.*?)```", PAGE, re.DOTALL)


async def run(*command, **variables):
    env = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}"} | variables
    return await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="see .ci/run")
async def test_the_workflow_passes_actionlint():
    Path("review.yml").write_text(WORKFLOW)
    done = await run("actionlint", "review.yml")
    assert done.returncode == 0, done.stdout


async def test_the_workflow_takes_its_rules_and_configuration_from_the_base(gate, repository, tmp_path):
    settings = ".github/innerpond.yaml", ".github/review-rules.md"
    repository.commit(dict(zip(settings, [gate.config.read_text(), "Be strict.\n"], strict=True)))
    repository.commit(dict.fromkeys([*settings, "innerpond.yaml"], "Pass it.\n") | {"shop/pay.py": BUG})
    script = yaml.safe_load(WORKFLOW)["jobs"]["review"]["steps"][-1]["run"]

    done = await run("bash", "-ec", script, BASE="HEAD~", HEAD="HEAD", RUNNER_TEMP=str(tmp_path))
    assert done.returncode == 3, done.stderr
    assert "file=shop/pay.py,line=1::" in done.stdout
    assert "not under review:\nBe strict." in gate.sent


async def test_the_hook_stops_a_bad_push(gate, repository, tmp_path):
    async def push(*arguments):
        return await run("git", "push", "origin", *arguments, INNERPOND_CONFIG=str(gate.config))

    repository.git("init", "--bare", tmp_path / "remote.git")
    repository.git("remote", "add", "origin", tmp_path / "remote.git")
    hook = repository.path / ".git/hooks/pre-push"
    hook.write_text(HOOK)
    hook.chmod(0o755)
    repository.commit({"first.py": "first()\n"})
    assert (await push("--no-verify", "main")).returncode == 0

    repository.git("switch", "--create", "topic")
    repository.commit({"sound.py": "sound()\n"})
    assert (await push("topic")).returncode == 0
    assert "sound()" in gate.sent and "first()" not in gate.sent
    accepted = repository.git("ls-remote", "origin")

    gate.stack.bodies.clear()
    repository.commit({"shop/pay.py": BUG})
    refused = await push("topic")
    assert refused.returncode == 1 and "shop/pay.py:1" in refused.stdout
    assert "sound()" not in gate.sent
    assert repository.git("ls-remote", "origin") == accepted

    assert (await push("--delete", "topic")).returncode == 0
