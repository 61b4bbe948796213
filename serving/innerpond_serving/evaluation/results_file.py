"""An evaluation's finished work, on disk, so that it resumes without paying twice."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from innerpond.validation import ConfigError
from innerpond_serving.evaluation.folder import drop_torn_line, hold_folder, unwritable, whole_lines

VERSION = 1


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one debate or call answered and cost. It is stored as a line of the results file."""

    key: str  # empty for one that was paid for but is of no use
    text: str
    usd: float
    charged_usd: str  # what the cap counts: the worst case, for a call that was cut
    tokens: int
    seconds: float
    error: str = ""
    degraded: bool = False


class ResultsFile:
    """A file that only grows: a header that names the setup, then one outcome on each line."""

    def __init__(self, path: Path, setups: Sequence[str]) -> None:
        """A new file gets the first of the `setups`, and an old one may have any."""
        self.setup = setups[0]
        self._path = path
        self._outcomes: dict[str, Outcome] = {}
        self.spent = Decimal(0)
        if not path.exists() or path.stat().st_size == 0:
            path.write_text(json.dumps({"version": VERSION, "setup": self.setup}) + "\n", encoding="utf-8")
        self._load(setups)
        drop_torn_line(path)  # only now is the file known to be ours

    def _load(self, setups: Sequence[str]) -> None:
        try:
            first, *lines = whole_lines(self._path)
            header = json.loads(first)
            if header not in [{"version": VERSION, "setup": setup} for setup in setups]:
                raise ConfigError(
                    f"{self._path.parent} holds results for other endpoints or panels. Choose another --out."
                )
            self.setup = header["setup"]
            for line in lines:
                self._count(Outcome(**json.loads(line)))
        except (ValueError, TypeError, InvalidOperation):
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


@contextmanager
def open_results(folder: Path, setups: Sequence[str]) -> Iterator[ResultsFile]:
    with hold_folder(folder, "evaluation"):
        try:
            results = ResultsFile(folder / "results.jsonl", setups)
        except OSError as error:
            raise unwritable(folder, error) from None
        yield results
