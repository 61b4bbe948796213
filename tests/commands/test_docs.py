"""The manual's examples, run as written."""

import asyncio
import re
import sys
from pathlib import Path

import pytest

from innerpond import load_panel
from innerpond_serving.config import load_config

ROOT = Path(__file__).parents[2]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
async def test_python_examples(served, monkeypatch, page):
    monkeypatch.setenv("INNERPOND_CONFIG", str(served.config))
    code = example(page, "python").replace("http://127.0.0.1:8000", served.url)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE)
    assert b"## Recommendation" in (await process.communicate())[0]
    assert process.returncode == 0


def test_yaml_examples(tmp_path):
    (tmp_path / "c.yaml").write_text(example("docs/configuration.md", "yaml"))
    (tmp_path / "p.yaml").write_text(example("docs/panels.md", "yaml"))
    assert list(load_config("c.yaml").endpoints) == ["qwen", "quick"]
    assert load_panel("p.yaml").with_duty("argue") == ["builder", "buyer"]


def test_links_between_pages():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
