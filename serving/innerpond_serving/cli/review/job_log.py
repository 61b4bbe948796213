"""Makes text safe for a CI job's log, where the runner obeys commands that a change could smuggle in."""

import json
import re
import sys
from collections.abc import Mapping
from typing import Any

from innerpond_serving.cli.output import printable

# GitHub's and Azure's runners obey this older form of command anywhere in a line of a job's output.
_LOG_COMMAND = re.compile(r"##(?=\w*\[)")
_LINE_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)  # the newer form, which must open its line


def for_a_log(text: str) -> str:
    """Breaks up anything that a runner would take for a command."""
    return _LINE_COMMAND.sub(r"\1: ", _LOG_COMMAND.sub("# #", printable(text)))


def json_for_a_log(document: Mapping[str, Any]) -> str:
    """Commands are hidden by JSON escapes, so a program that parses it gets the text unchanged."""
    return _LOG_COMMAND.sub(r"#\\u0023", json.dumps(document, indent=2))


def say(message: str) -> None:
    """Prints it on standard error, as one line."""
    print(" ".join(for_a_log(message).split()), file=sys.stderr)
