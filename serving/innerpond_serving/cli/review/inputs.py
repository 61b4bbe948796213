"""Gathers what `innerpond review` is given, as one diff."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from innerpond.changes.change import UNNAMED
from innerpond.changes.parsing import (
    ABOUT_A_COMMIT,
    COMMIT,
    code_text,
    is_a_diff,
    lines_of,
    read_change,
    without_exclusions,
)
from innerpond.changes.pasting import as_unchanged
from innerpond.validation import ConfigError
from innerpond_serving.cli.output import path_as_text, short_list
from innerpond_serving.cli.review.git import diff_against, untracked
from innerpond_serving.cli.review.job_log import say

_STANDARD_INPUT = "-"
_SUMMARY_LINE = re.compile(
    r" \d+ files? changed\b.*|:+\d{6} \d{6} .*|"
    r"[ACDMRTU]\d*\t.+|(?:\d+|-)\t(?:\d+|-)\t.+|[|* ]+diff --git .*"
)
_PATH = re.compile(r"[\w./@-]{1,1000}")
_NO_PATCH = (
    "Standard input has git's output, but no patch that can be read. Use `git diff`, `git show` or `git log "
    "-p`, without options such as --stat, --name-only or --graph."
)


def gather(paths: Sequence[Path], base: str | None, takes_untracked: bool = False) -> str:
    """The diff, or "" if nothing changed. Excluded files are emptied here, so they are never sent."""
    if base is not None:
        texts = [code_text(diff_against(base, paths))]
        new_files = untracked(base, paths)
        if takes_untracked:
            texts += [_read_file(path) for path in new_files if path.is_file() and not path.is_symlink()]
        elif new_files:
            say(f"No part of the change until `git add`: {short_list([str(path) for path in new_files])}")
    else:
        texts = [_read(path) for path in paths or [Path(_STANDARD_INPUT)]]
    return without_exclusions("\n".join(text for text in texts if text.strip()))


def _read(path: Path) -> str:
    if str(path) == _STANDARD_INPUT:
        return _piped()
    return _read_file(path)


def _read_file(path: Path) -> str:
    try:
        text = code_text(path.read_bytes())
    except OSError as error:
        hint = " For a folder's changes, add `--base`." if path.is_dir() else ""
        raise ConfigError(f"Cannot read {path}: {error.strerror}.{hint}") from None
    if not text.strip() or is_a_diff(path.name, lines_of(text)):
        return text
    return as_unchanged(path_as_text(path), text)


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise ConfigError("Give a diff or files, as in: git diff | innerpond review, or use `--base main`.")
    text = code_text(sys.stdin.buffer.read())
    if not text.strip() or read_change(text).has_diff:
        return text
    lines = [line for line in lines_of(text) if line]
    if lines and COMMIT.match(lines[0]):
        rest = lines[1:]
        if not rest or not all(line.startswith("    ") or ABOUT_A_COMMIT.match(line) for line in rest):
            raise ConfigError(_NO_PATCH)
        return ""  # a merge, or a commit that changes nothing
    are_names = all(os.path.lexists(line) or _PATH.fullmatch(line) for line in lines)
    if are_names or any(_SUMMARY_LINE.fullmatch(line) for line in lines):
        raise ConfigError(_NO_PATCH)
    return as_unchanged(UNNAMED, text)
