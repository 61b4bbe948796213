"""The benchmark that reviews every commit of a repository."""

import sys

import pytest

from benchmarks import review_history


@pytest.mark.parametrize(("cap", "missed"), [("1", 0), ("0", 3)])
def test_it_counts_the_files_that_were_missed(repository, monkeypatch, capsys, cap, missed):
    repository.commit({"a.py": "a()\n", "uv.lock": "x\n"})
    repository.git("switch", "--create", "topic")
    repository.commit({"größe.py": "b()\n"})
    repository.git("switch", "main")
    repository.git("merge", "--no-ff", "--no-edit", "topic")
    monkeypatch.setattr(sys, "argv", ["review_history", "--max-cost", cap])
    with pytest.raises(SystemExit) as ended:
        review_history.main()
    printed = capsys.readouterr().out
    assert ended.value.code == bool(missed)
    assert "Commits: 3" in printed and f"Missed: {missed}" in printed and "'lock file': 1" in printed
