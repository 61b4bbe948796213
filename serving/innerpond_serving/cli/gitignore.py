"""What the `.gitignore` files in and above a folder leave out."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec, RegexPattern

from innerpond.validation import ConfigError


@dataclass(frozen=True, slots=True)
class _Rule:
    """One line of a `.gitignore`."""

    pattern: RegexPattern
    is_for_folders: bool

    def matches(self, path: str, is_folder: bool) -> bool:
        if self.is_for_folders and not is_folder:
            return False
        result = self.pattern.match_file(path)
        # pathspec also matches what is below a folder, and marks that with a named group. Git does not.
        return result is not None and result.match.lastgroup is None


class GitIgnore:
    """The rules that hold under one folder. Its paths are absolute, with no links on the way."""

    def __init__(self, folder: Path) -> None:
        self._top = _top_of(folder)
        self._rules: dict[Path, list[_Rule]] = {}
        self._is_ignored = {self._top: False}

    def ignores(self, path: Path) -> bool:
        """As in git, nothing under an ignored folder can be let back in."""
        if path not in self._is_ignored:
            self._is_ignored[path] = self.ignores(path.parent) or self._matches(path)
        return self._is_ignored[path]

    def _matches(self, path: Path) -> bool:
        """The last rule for it decides, in the nearest file that has one."""
        is_folder = path.is_dir()
        for folder in path.parents:
            relative = str(path.relative_to(folder))
            for rule in reversed(self._rules_in(folder)):
                if rule.matches(relative, is_folder):
                    return bool(rule.pattern.include)
            if folder == self._top:
                break
        return False

    def _rules_in(self, folder: Path) -> list[_Rule]:
        if folder not in self._rules:
            self._rules[folder] = _read_rules(folder / ".gitignore")
        return self._rules[folder]


def _top_of(folder: Path) -> Path:
    """The repository's root or, with no repository, the working folder if it is above."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    if folder.is_relative_to(Path.cwd()):
        return Path.cwd()
    return folder


def _read_rules(file: Path) -> list[_Rule]:
    try:
        text = file.read_text("utf-8-sig", "surrogateescape") if file.is_file() else ""
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    rules = []
    for line in text.splitlines():
        is_for_folders = line.rstrip().endswith("/")
        name = line.rstrip().removesuffix("/") if is_for_folders else line
        with suppress(ValueError):  # git passes over a malformed rule too
            rules += [_Rule(pattern, is_for_folders) for pattern in GitIgnoreSpec.from_lines([name]).patterns]
    return rules
