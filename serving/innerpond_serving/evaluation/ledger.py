"""An evaluation's finished work, on disk, so that it resumes without paying twice."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.evaluation.folder import hold_folder

VERSION = 1


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one debate or call answered and cost. It is stored as a line of the ledger."""

    key: str  # empty for one that was paid for but is of no use
    text: str
    usd: float
    charged_usd: str  # what the cap counts: the worst case, for a call that was cut
    tokens: int
    seconds: float
    error: str = ""
    degraded: bool = False


class Ledger:
    """The results file: a header that names the setup, then one outcome on each line."""

    def __init__(self, path: Path, setups: Sequence[str]) -> None:
        """A new file gets the first of the `setups`, and an old one may have any."""
        self.setup = setups[0]
        self._path = path
        self._outcomes: dict[str, Outcome] = {}
        self.spent = Decimal(0)
        lines, is_torn = _read_whole_lines(path)
        if lines:
            self._load(lines, setups)
        if is_torn or not lines:
            kept = lines or [json.dumps({"version": VERSION, "setup": self.setup})]
            path.write_text("\n".join(kept) + "\n", encoding="utf-8")

    def _load(self, lines: list[str], setups: Sequence[str]) -> None:
        try:
            header = json.loads(lines[0])
            if header not in [{"version": VERSION, "setup": setup} for setup in setups]:
                raise ConfigError(
                    f"{self._path.parent} holds results for other endpoints or panels. Choose another --out."
                )
            self.setup = header["setup"]
            for line in lines[1:]:
                self._count(Outcome(**json.loads(line)))
        except (ValueError, TypeError):
            raise ConfigError(f"{self._path} is not an evaluation's results. Choose another --out.") from None

    def get(self, key: str) -> Outcome | None:
        return self._outcomes.get(key)

    def add(self, outcome: Outcome) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")
        self._count(outcome)

    def _count(self, outcome: Outcome) -> None:
        self.spent += Decimal(outcome.charged_usd)
        if not outcome.error:  # a failure is tried again on the next run
            self._outcomes[outcome.key] = outcome


def _read_whole_lines(path: Path) -> tuple[list[str], bool]:
    """The complete lines, and whether a last one follows them that a crash cut short."""
    if not path.exists():
        return [], False
    whole, _, torn = path.read_text(encoding="utf-8").rpartition("\n")
    lines = whole.split("\n") if whole else []
    return lines, bool(torn)


@contextmanager
def open_ledger(folder: Path, setups: Sequence[str]) -> Iterator[Ledger]:
    with hold_folder(folder, "evaluation"):
        yield Ledger(folder / "results.jsonl", setups)
