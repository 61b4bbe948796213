"""Finds the line under review that a finding means, without going through them all."""

from collections import defaultdict
from collections.abc import Iterable

from innerpond.prompting.review.listing import Place

_MOST_NAMESAKES = 200  # files of one name, in different folders, that are tried for an inexact path


class LineIndex:
    """The lines under review, by file."""

    def __init__(self, places: Iterable[Place]) -> None:
        self._lines: dict[str, set[int]] = defaultdict(set)
        for file, line in places:
            self._lines[file].add(line)
        self._namesakes: dict[str, list[str]] = defaultdict(list)
        for file in self._lines:
            self._namesakes[_base_name(file)].append(file)

    def nearest(self, file: str, line: int, slack: int) -> Place | None:
        files = [file]
        if file not in self._lines:
            namesakes = self._namesakes.get(_base_name(file), [])[:_MOST_NAMESAKES]
            files = [known for known in namesakes if _is_same_file(known, file)]
        for distance in range(slack + 1):
            for known in files:
                for near in (line - distance, line + distance):
                    if near in self._lines[known]:
                        return known, near
        return None


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_same_file(first: str, second: str) -> bool:
    """Models drop or add leading folders."""
    return first.endswith(f"/{second}") or second.endswith(f"/{first}")
