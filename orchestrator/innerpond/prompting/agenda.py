"""The tree of sub-questions in the brief, and where the debate stands in it."""

import re
from dataclasses import dataclass

from innerpond.events import Directive
from innerpond.transcript import Transcript

ASK = "Then list up to three sub-questions, one a line, numbered 1. and 2., with any parts as 1.1 and 1.2."

_ITEM = re.compile(r"^[\s*#-]*(\d(?:\.\d)*)(?:[.)]?\s+|[、．])(\S.*)$", re.MULTILINE)
_MOST_ITEMS = 12


@dataclass(frozen=True, slots=True)
class Agenda:
    items: dict[str, str]  # by number, such as "1" and "1.2"
    dropped: tuple[str, ...]
    open: tuple[str, ...]
    focus: str  # empty once nothing is open
    directive: Directive | None  # for the round in progress

    def branch(self, number: str) -> str:
        return " ".join(f"({n}) {self.items[n]}" for n in self.open if _is_under(n, number))

    @property
    def has_more(self) -> bool:
        """Whether anything is open outside the focus."""
        return any(not _is_under(number, self.focus) for number in self.open)


def agenda_of(transcript: Transcript) -> Agenda:
    spoken = transcript.spoken
    brief = next((said.text for said in spoken if said.turn.stage == "brief"), "")
    items = {number: text.strip(" *") for number, text in _ITEM.findall(brief)[:_MOST_ITEMS]}
    directives = {said.turn.round: said.directive for said in spoken if said.directive}
    exhausted = {judged.round: judged.exhausted for judged in transcript.judgements if judged.exhausted}
    closed: set[str] = set()
    dropped: list[str] = []
    pinned = ""
    for round in sorted({*directives, *exhausted}):
        directive = directives.get(round)
        if directive and directive.action == "drop":
            dropped.append(directive.item)
        elif directive and directive.action == "refocus":
            pinned = directive.item
            closed -= {number for number in items if _is_under(number, pinned)}
        closed |= {number for number in items if _is_under(number, exhausted.get(round, "-"))}
    open_ = tuple(n for n in items if n not in closed and not any(_is_under(n, gone) for gone in dropped))
    focus = pinned if pinned in open_ else next(iter(open_), "")
    return Agenda(items, tuple(dropped), open_, focus, directives.get(transcript.rounds))


def _is_under(number: str, branch: str) -> bool:
    return number == branch or number.startswith(f"{branch}.")
