"""Whatever git prints of a random repository, every changed file and line has its true place."""

import os
import re
import subprocess
from collections import defaultdict

import pytest

from innerpond.changes.parsing import code_text, read_change, without_exclusions
from innerpond_serving.cli.review.git import diff_against
from tests.review.repositories import EXECUTABLE, FILE, SUBMODULE, Entry, Trees, write_tree

SEEDS = range(int(os.environ.get("INNERPOND_TEST_CASES", "8")))
NOTHING = Entry(FILE, b"")
OF_TWO_COMMITS = [
    "diff",
    "diff --no-prefix",
    "diff --src-prefix=before/ --dst-prefix=after/",
    "diff --src-prefix=old: --dst-prefix=new:",
    "diff --src-prefix=x/left-tree/ --dst-prefix=y/right-tree/",
    "diff -U0",
    "diff --color=always --color-moved --ws-error-highlight=all",
    "diff --binary",
    "diff --text",
    "diff --no-renames",
    "diff --find-copies-harder",
    "diff --stat --summary --patch",
    "diff --submodule=log",
    "-c core.quotePath=false diff",
    "-c core.quotePath=false diff --no-prefix",
    "-c diff.suppressBlankEmpty=true diff",
]
OF_A_SERIES = [
    "log -p --reverse",
    "log -p --reverse --stat",
    "log -p --reverse --color=always --format=fuller --decorate",
    "show --reverse",
    "format-patch --stdout",
    "format-patch --stdout --cover-letter --no-prefix",
]


def readings(output):
    text = code_text(output)
    return [read_change(text).files, read_change(without_exclusions(text)).files]


def source_of(file):
    origins = (re.fullmatch(r"(?:renamed|copied) from (.+)", fact, re.DOTALL) for fact in file.facts)
    return next((origin[1] for origin in origins if origin), file.path)


def check_places(file, old, new):
    """Each line is where it is said to be, and no changed line is missing."""
    if "deleted" in file.facts:
        removed = [(line.number, line.mark, line.text) for line in file.lines if line.mark != "@"]
        assert removed == [(number, "-", text) for number, text in enumerate(old.lines, 1)]
        return
    before = [] if "new" in file.facts else old.lines
    after = new.lines
    for line in file.lines:
        if line.mark in " +":
            assert after[line.number - 1] == line.text

    added = {line.number for line in file.lines if line.mark == "+"}
    kept = [(number, text) for number, text in enumerate(after, 1) if number not in added]
    removed = [(line.number, line.text) for line in file.lines if line.mark == "-"]
    assert sorted(text for _, text in kept + removed) == sorted(before)
    for number, text in removed:
        # With no line after it in the hunk, a removed line takes the number of the one before.
        kept_above = sum(kept_number < number for kept_number, _ in kept)
        least = kept_above + sum(other < number for other, _ in removed)
        most = kept_above + sum(other <= number for other, _ in removed) + 1
        assert text in before[least:most]


def check(files, old, new):
    named = {file.path for file in files}
    moved = {source_of(file) for file in files if any(fact.startswith("renamed") for fact in file.facts)}
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    assert named | moved == changed
    for file in files:
        before, after = old.get(source_of(file), NOTHING), new.get(file.path, NOTHING)
        assert not file.fault
        if before.is_binary or after.is_binary:
            assert file.exclusion == ("binary" if before.data != after.data else "")
        elif SUBMODULE in (before.mode, after.mode) and not file.lines:
            assert any("submodule" in fact for fact in file.facts)
        else:
            assert not file.exclusion
            check_places(file, before, after)
        if {before.mode, after.mode} == {FILE, EXECUTABLE} and NOTHING is not before and NOTHING is not after:
            assert f"its mode is now {after.mode}" in file.facts


def history(repository, seed):
    trees = Trees(seed)
    first = trees.first()
    second = trees.changed(first)
    third = trees.changed(second)
    repository.import_tree("first", first)
    repository.import_tree("second", second, "first")
    repository.import_tree("main", third, "second")
    return first, second, third


@pytest.mark.parametrize("seed", SEEDS)
def test_a_diff_of_two_commits(repository, seed):
    old, _, new = history(repository, seed)
    outputs = [repository.git(*form.split(), "first", "main") for form in OF_TWO_COMMITS]
    outputs.append(repository.git("diff", "-R", "main", "first"))
    outputs.append(diff_against("first...main", []))
    repository.git("reset", "--hard")
    outputs.append(repository.git("-c", "diff.mnemonicPrefix=true", "diff", "--cached", "first"))
    outputs.append(repository.git("-c", "diff.mnemonicPrefix=true", "diff", "first"))
    outputs.append(diff_against("first", []))
    for output in outputs:
        for files in readings(output):
            check(files, old, new)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_series_of_commits(repository, seed):
    first, second, third = history(repository, seed)
    for form in OF_A_SERIES:
        for files in readings(repository.git(*form.split(), "first..main")):
            by_commit = defaultdict(list)
            for file in files:
                by_commit[file.commit].append(file)
            earlier, later = by_commit.values()
            check(earlier, first, second)
            check(later, second, third)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_merge(repository, seed):
    trees = Trees(seed)
    base = trees.first()
    ours, theirs = trees.changed(base), trees.changed(base)
    merged = trees.changed(theirs | ours)
    repository.import_tree("base", base)
    repository.import_tree("ours", ours, "base")
    repository.import_tree("theirs", theirs, "base")
    repository.import_tree("main", merged, "ours", "theirs")
    names = ours.keys() | theirs.keys() | merged.keys()
    from_neither = {name for name in names if merged.get(name) not in (ours.get(name), theirs.get(name))}

    for form in ("-c", "--cc"):
        for files in readings(repository.git("show", "--no-renames", form, "main")):
            named = {file.path for file in files}
            assert named <= from_neither
            assert form == "--cc" or named == from_neither
            for file in files:
                assert not file.fault
                after = merged.get(file.path, NOTHING).lines
                shown = {line.number: line.text for line in file.lines if line.mark in " +"}
                assert shown.items() <= dict(enumerate(after, 1)).items()
            for name in from_neither & merged.keys():
                known = {*ours.get(name, NOTHING).lines, *theirs.get(name, NOTHING).lines}
                lines = [line for file in files if file.path == name for line in file.lines]
                added = {line.text for line in lines if line.mark == "+"}
                assert merged[name].is_binary or set(merged[name].lines) - known <= added


@pytest.mark.parametrize("seed", SEEDS)
def test_two_folders(repository, seed):
    trees = Trees(seed)
    first = trees.first()
    old, new = (
        {name: Entry(FILE, entry.data) for name, entry in tree.items() if entry.data}
        for tree in (first, trees.changed(first))
    )
    old["a\t and b.bin"], new["a\t and b.bin"] = Entry(FILE, b"\0a"), Entry(FILE, b"\0b")
    write_tree(repository.path / "old", old)
    write_tree(repository.path / "new", new)

    output = repository.git("diff", "--no-index", "--no-renames", "old", "new", statuses=(1,))
    for files in readings(output):  # git names each file by the folder that has it
        places = {name: f"new/{name}" if name in new else f"old/{name}" for name in old | new}
        check(files, *({places[name]: entry for name, entry in tree.items()} for tree in (old, new)))

    for files in readings(subprocess.run(["diff", "-ruN", "old", "new"], capture_output=True).stdout):
        check(files, old, new)

    for files in readings(subprocess.run(["diff", "-ru", "old", "new"], capture_output=True).stdout):
        shared = old.keys() & new.keys()
        compared = [file for file in files if not file.fault]
        check(compared, *({name: tree[name] for name in shared} for tree in (old, new)))
        unreviewed = [f"{file.path}/" for file in files if file.fault]
        for name in old.keys() ^ new.keys():
            assert f"{'new' if name in new else 'old'}/{name}/".startswith(tuple(unreviewed))
