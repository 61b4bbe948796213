"""Scripted reviewers, in simulated time."""

import json
import re
from dataclasses import replace

from innerpond.panels.library import load_panels
from innerpond.request import Request
from tests.harness import prompt
from tests.routing.world import USUAL, World

REVIEW = load_panels()["code-review"]
DIFF = """\
Please review.

diff --git a/shop/cart.py b/shop/cart.py
index 1..2 100644
--- a/shop/cart.py
+++ b/shop/cart.py
@@ -10,3 +10,4 @@ class Cart:
 def total(db, ids):
--- a removed line that looks like a header
+    rows = [db.run("SELECT " + i) for i in ids]
+++ an added one that does too
     return sum(rows)
"""
QUERY = 'rows = [db.run("SELECT " + i) for i in ids]'
_CARDS = {
    "security": "a security reviewer",
    "performance": "a performance reviewer",
    "maintainability": "a maintainability reviewer",
    "logic": "a reviewer of business logic",
    "maintainer": "the maintainer",
    "combined": "the only reviewer",
}


def found(where, severity="high", issue="It fails.", **more):
    return {"where": where, "severity": severity, "issue": issue, **more}


def new_file(name, lines):
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def asker(body):
    """The reviewer, with `_again` if it is asked to rate findings."""
    name = next((name for name, card in _CARDS.items() if f"You are {card}." in prompt(body)), "other")
    return f"{name}_again" if "one for each place above" in prompt(body) else name


class Reviewers(World):
    """Each line is a list of findings, a whole reply, a `Behaviour`, or a function of the prompt.

    Without a line, a reviewer finds nothing, and rates every place as high.
    """

    def __init__(self, endpoints=("s1", "m1", "l1"), **lines):
        super().__init__(*endpoints)
        self.lines = lines
        self.asked = []
        self.behave = self._reply

    def _reply(self, body):
        name, text = asker(body), prompt(body)
        self.asked.append((name, text))
        upheld = [found(where, issue="It holds.") for where in re.findall(r"^At (.+)$", text, re.MULTILINE)]
        line = self.lines.get(name, self.lines.get("everyone", upheld))
        line = line(text) if callable(line) else line
        if isinstance(line, list):
            line = json.dumps({"findings": line})
        return replace(USUAL, text=line) if isinstance(line, str) else line

    def prompts(self, name):
        return [text for asked, text in self.asked if asked == name]

    async def review(self, code=DIFF, panel=REVIEW, **terms):
        request = Request(code) if isinstance(code, str) else code
        self.transcript = await self.debate(panel, request, **terms)
        self.answer = self.transcript.end.answer
        return self.transcript.end.report
