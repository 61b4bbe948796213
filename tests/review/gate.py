"""Runs the command against scripted reviewers on the simulated provider."""

import asyncio
import io
import json
import re
import sys
from unittest.mock import patch

import pytest

from innerpond_serving.cli.main import main
from tests.harness import Finished, prompt, quick

BUG = "total = price / count"
DIFF = f"""\
diff --git a/shop/pay.py b/shop/pay.py
index 1111111..2222222 100644
--- a/shop/pay.py
+++ b/shop/pay.py
@@ -10,2 +10,3 @@
 def pay(price, count):
+    {BUG}
     return total
"""


def new_file(name, *lines):
    header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return f"{header}@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def finding(severity="high", **changes):
    usual = {"where": "shop/pay.py:11", "quote": BUG, "issue": "It divides by zero.", "fix": "Check it."}
    return usual | {"severity": severity} | changes


class Gate:
    """Reviewers find `findings` wherever they are shown `BUG`, and later give each place `rating`."""

    def __init__(self, stack, capsys):
        self.stack, self._capsys = stack, capsys
        self.config = stack.configure()
        self.findings = [finding()]
        self.rating = "high"
        stack.behave = self._reply

    def _reply(self, body):
        text = prompt(body)
        findings = self.findings if BUG in text else []
        if "one for each place above" in text:
            places = re.findall(r"^At (.+)$", text, re.MULTILINE)
            findings = [
                {"where": at, "issue": findings[0]["issue"], "severity": self.rating} for at in places
            ]
        return quick(text=json.dumps({"findings": findings}))

    @property
    def sent(self):
        return "\n".join(map(prompt, self.stack.bodies))

    async def run(self, *arguments, stdin=b""):
        """In this process, which is ten times as quick."""
        if "--url" not in arguments:
            arguments = (*arguments, "--config", self.config)
        piped = io.TextIOWrapper(io.BytesIO(stdin if isinstance(stdin, bytes) else stdin.encode()))

        def call():
            with pytest.raises(SystemExit) as ended:
                main()
            return ended.value.code

        with (
            patch.object(sys, "argv", ["innerpond", *map(str, arguments)]),
            patch.object(sys, "stdin", piped),
        ):
            status = await asyncio.to_thread(call)
        return Finished(status, *self._capsys.readouterr())

    async def review(self, *arguments, stdin=b""):
        """The exit status and the report."""
        done = await self.run("review", "--format", "json", *arguments, stdin=stdin)
        assert done.out, done.err
        return done.status, json.loads(done.out)["report"]


def places(report):
    return [(found["file"], found["line"], found["located"]) for found in report["findings"]]


def reasons(skipped):
    return {entry["file"]: entry["reason"] for entry in skipped}
