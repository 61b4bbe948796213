"""`innerpond review --base`, on real repositories."""

import pytest

from tests.review.gate import BUG, places

CODE = "".join(f"step_{number}()\n" for number in range(1, 61))


@pytest.fixture(autouse=True)
def topic(repository):
    """A branch with a bug, from which `main` has since moved on."""
    repository.commit({"shop/pay.py": CODE, "docs/a.md": "One\n"})
    repository.git("branch", "topic")
    repository.commit({"later.py": "later()\n"})
    repository.git("switch", "topic")
    repository.commit({"shop/pay.py": CODE.replace("step_40()", BUG)})


async def test_it_reviews_the_branch_and_uncommitted_edits_with_the_code_around(gate, repository):
    repository.write({"docs/a.md": "Two\n"})
    status, report = await gate.review("--base", "main")
    assert (status, places(report)) == (3, [("shop/pay.py", 40, True)])
    assert report["reviewed"] == ["docs/a.md", "shop/pay.py"]
    assert "15| step_15()" in gate.sent and "step_5()" not in gate.sent


async def test_a_range_has_only_commits(gate, repository):
    repository.write({"docs/a.md": "Two\n"})
    _, report = await gate.review("--base", "main...topic")
    assert report["reviewed"] == ["shop/pay.py"]


async def test_a_sub_folder_sees_the_whole_change_unless_a_path_is_given(gate, repository, monkeypatch):
    repository.git("config", "diff.relative", "true")
    repository.write({"docs/a.md": "Two\n", "forgotten.py": "x\n"})
    monkeypatch.chdir("docs")
    done = await gate.run("review", "--base", "main")
    assert done.status == 3 and "`shop/pay.py:40`" in done.out
    assert "forgotten.py" in done.err

    status, report = await gate.review("--base", "main", ".")
    assert (status, report["reviewed"]) == (0, ["docs/a.md"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--base", "mian"], "mian"),
        (["--base", "mian...topic"], "mian"),
        (["--base", ""], "must name"),
        (["--base=--output=x"], "must name"),
        (["--base", "main", "shop", "dosc"], "dosc"),
    ],
)
async def test_a_wrong_name_does_not_pass(gate, arguments, cause):
    done = await gate.run("review", *arguments)
    assert (done.status, gate.stack.bodies) == (2, [])
    assert cause in done.err


async def test_outside_a_repository(gate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    done = await gate.run("review", "--base", "main")
    assert done.status == 2 and "not a git repository" in done.err


@pytest.mark.parametrize(
    "files",
    [{".gitattributes": "*.py -diff linguist-generated\n"}, {"shop/pay.py": f"# \0\n{BUG}\n"}],
    ids=["attributes", "NUL"],
)
async def test_code_cannot_pose_as_binary(gate, repository, files):
    repository.commit(files)
    status, report = await gate.review("--base", "main")
    assert (status, report["left_out"]) == (3, [])

    status, report = await gate.review(stdin=repository.git("diff", "main..."))
    assert (status, [skipped["file"] for skipped in report["unreviewed"]]) == (1, ["shop/pay.py"])
