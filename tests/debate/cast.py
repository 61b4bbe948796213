"""Scripted speakers, in simulated time."""

import json
import re
from dataclasses import replace

from innerpond.panels.schema import Panel
from tests.debate.test_draft import REPORT
from tests.harness import prompt
from tests.routing.world import POND, USUAL, World

BRIEF = "Decide.\n1. What does it cost?\n1.1 Licences\n2. Can the team run it?\n3. What is the logo?"
POINTS = [
    "Transactional schema changes would halve our deployment accidents.",
    "Nobody on call knows how to tune vacuuming under pressure.",
    "Row level security finally isolates each tenant's invoices.",
    "Dual writes during cutover risk charging customers twice.",
    "Licence savings amount to ninety thousand every single year.",
    "Auditors arrive in March and demand frozen infrastructure.",
    "Partial indexes shrink the overdue lookup from minutes to milliseconds.",
    "Stored procedures written decades ago lack any documentation whatsoever.",
    "Hiring gets easier because graduates already studied this engine.",
    "Replication lag could corrupt month-end reconciliation exports.",
    "Geographic extensions enable regional tax computation natively.",
    "Opportunity cost: the mobile launch slips by a whole quarter.",
    "Vendor support for our current version expires next autumn.",
    "Connection limits force an additional pooling layer upon us.",
]
OF_A_REVIEW = ("findings", "verdict", "dismissed", "reviewed", "unreviewed", "left_out")
NO_VERDICT = {"agreed": False, "disputes": [], "settled": [], "exhausted": False}


def pond(moderation=None, roles=None, **changes):
    panel = POND.model_dump() | changes
    panel["moderation"] |= moderation or {}
    for name, fields in (roles or {}).items():
        panel["roles"][name] = panel["roles"].get(name, {}) | fields
    return Panel.model_validate(panel)


def kind_of(body):
    """The name of the schema that is asked for, else the role."""
    if form := body.get("response_format"):
        return form["json_schema"]["name"]
    task = prompt(body).rpartition("\n\n")[2]
    names = {"neutral chair": "initiator", "a mediator": "connector", "the referee": "observer"}
    return next((name for words, name in names.items() if words in task), "speaker")


class Cast(World):
    """Each line is a value, or a function of the request body. Speakers make a new point every turn."""

    def __init__(self, endpoints=("s1", "m1", "l1"), **lines):
        super().__init__(*endpoints)
        fresh = iter(POINTS * 3)
        self.asked = []
        self.lines = {
            "initiator": "We must decide on the move.",
            "speaker": lambda body: f"{next(fresh)} [T2, T3]",
            "connector": "Both sides have spoken, and they differ on timing.",
            "observer": "Bring figures, please.",
            "review": {"assessment": "Bring figures, please.", "directive": "none"},
            "ruling": {"ruling": "fine"},
            "verdict": NO_VERDICT,
            "report": REPORT,
        } | lines
        self.behave = self._speak

    def _speak(self, body):
        self.asked.append((kind := kind_of(body), prompt(body)))
        line = self.lines[kind](body) if callable(self.lines[kind]) else self.lines[kind]
        return replace(USUAL, text=line if isinstance(line, str) else json.dumps(line))

    def prompts(self, kind, containing=""):
        return [text for asked, text in self.asked if asked == kind and containing in text]


def heard(text):
    return re.findall(r"^\[(T\d+)]", text, re.MULTILINE)
