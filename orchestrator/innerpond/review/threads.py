"""Gathers all that the reviewers have said of one place, and works out where it stands."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from innerpond.events import Turn, TurnFinished
from innerpond.protocols.review import CHALLENGE, FIRST_LOOK
from innerpond.report_schema import SEVERITIES, Finding, Severity
from innerpond.text.similarity import likeness

_NEAR_LINES = 4
_SAME_FAULT = 0.4


@dataclass(frozen=True, slots=True)
class Remark:
    """One finding or rating, and the turn that gave it."""

    turn: Turn
    finding: Finding


@dataclass
class Thread:
    """The findings about one place, and the later ratings of it."""

    raised: list[Remark]
    second_looks: dict[str, Remark] = field(default_factory=dict)  # by reviewer
    challenge: Remark | None = None

    @property
    def place(self) -> Finding:
        """The first finding, by whose file and line the thread is known."""
        return self.raised[0].finding

    @property
    def part(self) -> int:
        return self.raised[0].turn.part

    @property
    def reviewers(self) -> list[str]:
        return list(dict.fromkeys(remark.turn.role for remark in self.raised))

    @property
    def claims(self) -> list[Finding]:
        return [remark.finding for remark in self.raised]

    @property
    def ratings(self) -> dict[str, Severity]:
        """Each reviewer's latest rating."""
        ratings: dict[str, Severity] = dict.fromkeys(self.reviewers, "none")
        for remark in sorted(self.raised, key=_rank, reverse=True):
            ratings[remark.turn.role] = remark.finding.severity
        for reviewer, remark in self.second_looks.items():
            ratings[reviewer] = remark.finding.severity
        return ratings

    @property
    def severity(self) -> Severity:
        if self.challenge:
            return self.challenge.finding.severity
        return min(self.ratings.values(), key=SEVERITIES.index)

    def join(self, remark: Remark) -> None:
        """Adds a finding. An earlier rating, as a resumed review may have, cannot lower it."""
        self.raised.append(remark)
        second_look = self.second_looks.get(remark.turn.role)
        if second_look and _rank(remark) < _rank(second_look):
            del self.second_looks[remark.turn.role]
        if self.challenge and _rank(remark) < _rank(self.challenge):
            self.challenge = None

    def rate(self, remark: Remark) -> None:
        """Adds a rating. A reply may rate each claim here on its own, so the worst of them stands."""
        role = remark.turn.role
        if remark.turn.stage == CHALLENGE.name:
            self.challenge = min(self.challenge or remark, remark, key=_rank)
        else:
            self.second_looks[role] = min(self.second_looks.get(role, remark), remark, key=_rank)

    def merged(self) -> Finding:
        """One finding, in the words of a reviewer who still holds it. If dismissed, it keeps its severity."""
        ratings = self.ratings
        ordered = sorted(
            self.raised, key=lambda remark: (SEVERITIES.index(ratings[remark.turn.role]), _rank(remark))
        )
        lead = ordered[0].finding
        ruling = self.challenge
        if ruling is None and self.severity != lead.severity:  # or it would only repeat the finding
            ruling = min(self.second_looks.values(), key=_rank, default=None)
        others = dict.fromkeys(remark.finding.issue for remark in ordered)
        return replace(
            lead,
            severity=lead.severity if self.severity == "none" else self.severity,
            reviewers=tuple(self.reviewers),
            also=tuple(issue for issue in others if issue != lead.issue),
            ruling=ruling.finding.issue if ruling else "",
        )


def threads_of(turns: Iterable[TurnFinished]) -> list[Thread]:
    """Groups the findings by place: the most severe first, and then those that most reviewers raised."""
    by_file: dict[tuple[int, str], list[Thread]] = {}
    for finished in turns:
        for finding in finished.findings:
            of_file = by_file.setdefault((finished.turn.part, finding.file), [])
            _add(of_file, Remark(finished.turn, finding), finished.findings)
    threads = [thread for of_file in by_file.values() for thread in of_file]
    return sorted(threads, key=lambda thread: (SEVERITIES.index(thread.severity), -len(thread.reviewers)))


def _add(threads: list[Thread], remark: Remark, of_its_turn: Sequence[Finding]) -> None:
    finding = remark.finding
    is_first_look = remark.turn.stage == FIRST_LOOK.name
    thread = next((thread for thread in threads if thread.place.line == finding.line), None)
    # In a later turn, a new finding names its reviewer, and a rating does not.
    if thread and not is_first_look and not finding.reviewers:
        thread.rate(remark)
        return
    if thread is None and is_first_look:
        thread = next((thread for thread in threads if _is_same_fault(thread, remark, of_its_turn)), None)
    if thread:
        thread.join(remark)
    else:
        threads.append(Thread([remark]))


def _is_same_fault(thread: Thread, remark: Remark, of_its_turn: Sequence[Finding]) -> bool:
    """For a finding on another line. A reviewer who names both lines means two faults, however alike."""
    place = thread.place
    finding = remark.finding
    if abs(place.line - finding.line) > _NEAR_LINES or remark.turn.role in thread.reviewers:
        return False
    if any((other.file, other.line) == (place.file, place.line) for other in of_its_turn):
        return False
    return any(likeness(claim.issue, finding.issue) >= _SAME_FAULT for claim in thread.claims)


def _rank(remark: Remark) -> int:
    return SEVERITIES.index(remark.finding.severity)
