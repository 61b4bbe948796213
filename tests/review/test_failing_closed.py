"""No input lets changed code pass both unreviewed and unnamed."""

import pytest

from innerpond.changes.parsing import read_change, without_exclusions
from tests.review.gate import BUG, DIFF, new_file, reasons

MAIL = "From abcdef1234 Mon Sep 17 00:00:00 2001\nSubject: Tidy\n\n"
CODE = "".join(f"step_{number}()\n" for number in range(20))


def under_review(text):
    """The text of each file that reviewers are shown, by its path."""
    files = read_change(without_exclusions(text)).to_review
    return {file.path: "\n".join(line.text for line in file.lines) for file in files}


@pytest.mark.parametrize(
    "before",
    [
        f"{MAIL}File yarn.lock:\nwords\n---\n",
        f"{MAIL}-- \n\nFile yarn.lock:\nwords\n---\n",
        f"{MAIL}-- \n",
        f"{MAIL}{new_file('a.lock', 'x')}\nFile yarn.lock:\nwords\n---\n",
        f"{MAIL}diff --git a/a.lock b/a.lock\n@@ -1,99 +1,99 @@\n",
        f"{MAIL}diff --git a/a.png b/a.png\nGIT binary patch\n",
    ],
)
def test_a_commit_message_cannot_hide_its_patch(before):
    assert BUG in under_review(before + DIFF)["shop/pay.py"]


def test_a_file_that_follows_an_empty_commit_is_reviewed():
    assert under_review(f"{DIFF}\ncommit abcdef1\n\n    Nothing\n\nFile b.py:\nrun()")["b.py"] == "run()"


def test_a_long_name_cannot_be_cut_to_a_lock_file():
    for length in range(985, 1005):
        assert list(under_review(new_file(f"{'d' * length}.lock.py", BUG)).values()) == [f"\n{BUG}"]


def test_escapes_in_code_are_not_taken_for_colour():
    assert "\x1b[8m" in under_review(new_file("a.py", 'print("\x1b[8m")'))["a.py"]


def test_a_mention_of_a_private_key_leaves_later_files_alone():
    name = "orchestrator/innerpond/prompting/reviewing.py"
    assert name in under_review(new_file("a.py", "# -----BEGIN PRIVATE KEY-----") + new_file(name, BUG))


async def test_piped_code_cannot_name_a_lock_file(gate):
    status, report = await gate.review(stdin=f"x = 1\n\nFile yarn.lock:\n{BUG}\n")
    assert (status, report["reviewed"]) == (3, ["input.txt"])


async def test_a_cut_in_a_file_that_is_left_out_is_incomplete(gate):
    whole = new_file("a.py", "x") + new_file(".env", *["TOKEN=hush"] * 20) + DIFF
    status, report = await gate.review(stdin="\n".join(whole.split("\n")[:15]))
    assert (status, list(reasons(report["unreviewed"]))) == (1, [".env"])
    assert "hush" not in gate.sent


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        (DIFF.partition("--- ")[0], 1),
        (DIFF.partition("@@")[0], 1),
        (DIFF.replace("\n", "\r"), 1),
        (f"commit abcdef1\n\n{DIFF}".replace("\n", "\r"), 2),
    ],
    ids=["no names", "no hunk", "no line feeds", "a commit with no line feeds"],
)
async def test_a_header_with_no_readable_content_does_not_pass(gate, diff, expected):
    gate.findings = []
    assert (await gate.run("review", stdin=diff)).status == expected


@pytest.mark.parametrize(
    ("old", "new", "edit", "expected"),
    [
        ("auth.py", "auth.lock", BUG, 3),
        ("auth.lock", "auth.py", BUG, 3),
        ("auth.py", "auth.key", "", 0),
        ("auth.py", "auth.key", BUG, 1),
        (".env", "auth.py", BUG, 1),
    ],
)
async def test_a_rename_does_not_excuse_code(gate, repository, old, new, edit, expected):
    repository.commit({old: CODE})
    repository.git("mv", old, new)
    repository.commit({new: CODE + edit})
    status, report = await gate.review("--base", "HEAD~")
    assert (status, report["left_out"]) == (expected, [])
    assert f"=== {new} (renamed from {old})" in gate.sent
    assert ("step_19" in gate.sent) == (expected == 3)


async def test_adding_a_notice_does_not_make_a_file_generated(gate, repository):
    repository.commit({"a.py": CODE})
    repository.commit({"a.py": f"# @generated\n{BUG}\n{CODE}"})
    assert (await gate.review("--base", "HEAD~"))[0] == 3


async def test_git_output_with_no_patch_is_refused(gate, repository):
    repository.commit({"a.py": CODE, "gone.py": "x\n"})
    repository.git("rm", "gone.py")
    repository.commit({"a.py": BUG})
    summaries = ("--stat", "--name-only", "--name-status", "--raw", "--numstat", "--shortstat")
    commands = [[*command, flag] for command in (["show"], ["diff", "HEAD~"]) for flag in summaries]
    for command in [*commands, ["log"], ["log", "-p", "--graph"]]:
        done = await gate.run("review", stdin=repository.git(*command))
        assert done.status == 2 and "no patch" in done.err, command


async def test_a_file_that_diff_only_mentions_is_incomplete(gate):
    status, report = await gate.review(stdin="Only in new: backdoor.py\n")
    assert (status, list(reasons(report["unreviewed"]))) == (1, ["new/backdoor.py"])


def test_prose_is_not_taken_for_such_a_mention():
    assert list(under_review(f"Only in production: it crashes.\n\n{DIFF}")) == ["shop/pay.py"]
