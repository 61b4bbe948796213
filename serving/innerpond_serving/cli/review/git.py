"""Has git make the diff, in one form whatever the repository or its user has configured."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from innerpond.validation import ConfigError

_CONTEXT_LINES = 25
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
    for path in named:
        if not _git(*_DIFF, "--name-only", base, "--", path):
            _git("ls-files", "--cached", "--others", "--error-unmatch", "--", path)  # a typo must not pass
    return _git(*_DIFF, base, "--", *named)


def _merge_base(base: str) -> str:
    try:
        return _git("merge-base", base, "HEAD").decode().strip()
    except ConfigError as error:
        raise ConfigError(
            f"Cannot find where HEAD parted from `{base}`. In a shallow clone, fetch the history first. "
            f"{error}"
        ) from None


def untracked(base: str, paths: Sequence[Path]) -> list[Path]:
    """The new files that `git add` would put into that diff."""
    if ".." in base:
        return []
    named = [str(path) for path in paths] or [":/"]  # the diff is of the whole tree, even from a sub-folder
    listed = _git("ls-files", "-z", "--others", "--exclude-standard", "--", *named)
    return [Path(os.fsdecode(name)) for name in listed.split(b"\0") if name]


def _git(*arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise ConfigError(f"`--base` needs git, which cannot be run: {error.strerror}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise ConfigError(f"git says: {said or 'there is none'}")
    return done.stdout
