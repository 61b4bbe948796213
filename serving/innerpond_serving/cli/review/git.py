"""Has git make the diff, in one form whatever the repository or its user has configured."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.cli.review.formats import for_a_log

_CONTEXT_LINES = 25
_MOST_NAMES_SHOWN = 10
_DIFF = (
    *("-c", "diff.relative=false", "-c", "diff.suppressBlankEmpty=false", "diff"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"),
    *("--find-renames", "--submodule=short", "--ignore-submodules=dirty", f"--unified={_CONTEXT_LINES}"),
    "--text",  # or a change could mark its own code as binary, in .gitattributes
)


def diff_against(base: str, paths: Sequence[Path]) -> bytes:
    """Of the working tree since it parted from `base`, or of a range such as `main...topic`."""
    if not base or base.startswith("-"):
        raise ConfigError("`--base` must name a branch, a commit or a range.")
    _git("rev-parse", "--git-dir")
    named = [str(path) for path in paths]
    if ".." not in base:
        base = _merge_base(base)
        _tell_of_untracked(named or [":/"])  # the diff is of the whole tree, even from a sub-folder
    for path in named:
        if not _git(*_DIFF, "--name-only", base, "--", path):
            _git("ls-files", "--error-unmatch", "--", path)  # a mistyped path must not pass
    return _git(*_DIFF, base, "--", *named)


def _merge_base(base: str) -> str:
    try:
        return _git("merge-base", base, "HEAD").decode().strip()
    except ConfigError as error:
        raise ConfigError(
            f"Cannot find where HEAD parted from `{base}`. In a shallow clone, fetch the history first. "
            f"{error}"
        ) from None


def _tell_of_untracked(paths: Sequence[str]) -> None:
    listed = _git(
        "ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory", "--", *paths
    )
    names = listed.decode(errors="replace").splitlines()
    if names:
        shown = ", ".join(names[:_MOST_NAMES_SHOWN])
        if len(names) > _MOST_NAMES_SHOWN:
            shown += f" and {len(names) - _MOST_NAMES_SHOWN} more"
        print(for_a_log(f"No part of the change until `git add`: {shown}"), file=sys.stderr)


def _git(*arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise ConfigError(f"`--base` needs git, which cannot be run: {error.strerror}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise ConfigError(f"git says: {said or 'there is none'}")
    return done.stdout
