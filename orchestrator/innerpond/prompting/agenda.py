"""The tree of sub-questions in the brief, and where the debate stands in it."""

import re
from dataclasses import dataclass

from innerpond.events import Directive
from innerpond.panels.schema import Panel
from innerpond.runtime.view import DebateView

ASK = "Then list up to three sub-questions, one a line, numbered 1. and 2., with any parts as 1.1 and 1.2."

_ITEM = re.compile(r"^(?:[^\S\n]|[*#-])*+(\d(?:\.\d)*)(?:[.)]?\s+|[、．])(\S.*)$", re.MULTILINE)
_MOST_ITEMS = 12


@dataclass(frozen=True, slots=True)
class Agenda:
    """The brief's sub-questions, and which of them the speakers should address."""

    items: dict[str, str]  # by number, such as "1" and "1.2"
    dropped: tuple[str, ...]
    open: tuple[str, ...]
    focus: str  # empty once nothing is open
    directive: Directive | None  # for the round in progress

    def branch(self, number: str) -> str:
        return " ".join(f"({item}) {self.items[item]}" for item in self.open if _is_under(item, number))

    @property
    def has_more(self) -> bool:
        """Whether anything is open outside the focus."""
        return any(not _is_under(number, self.focus) for number in self.open)


def agenda_of(view: DebateView, panel: Panel) -> Agenda:
    items = _items_in_brief(view, panel)
    directives = {finished.turn.round: finished.directive for finished in view.spoken if finished.directive}
    exhausted = {judged.round: judged.exhausted for judged in view.judgements if judged.exhausted}

    def under(branch: str) -> set[str]:
        return {number for number in items if _is_under(number, branch)}

    closed: set[str] = set()
    dropped: list[str] = []
    pinned = ""
    for round in sorted({*directives, *exhausted}):
        directive = directives.get(round)
        if directive and directive.action == "drop":
            dropped.append(directive.item)
        elif directive and directive.action == "refocus":
            pinned = directive.item
            closed -= under(pinned)
        if round in exhausted:
            closed |= under(exhausted[round])
    for branch in dropped:
        closed |= under(branch)

    still_open = tuple(number for number in items if number not in closed)
    focus = ""
    if pinned in still_open:
        focus = pinned
    elif still_open:
        focus = still_open[0]
    return Agenda(items, tuple(dropped), still_open, focus, directives.get(view.rounds))


def _items_in_brief(view: DebateView, panel: Panel) -> dict[str, str]:
    for finished in view.spoken:
        if panel.protocol.stage(finished.turn.stage).steering == "ask_for_agenda":
            return {number: text.strip(" *") for number, text in _ITEM.findall(finished.text)[:_MOST_ITEMS]}
    return {}


def _is_under(number: str, branch: str) -> bool:
    return number == branch or number.startswith(f"{branch}.")
