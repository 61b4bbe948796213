"""A program that checks one schema, or one answer against it, and dies at its limit of CPU or memory.

It reads a line with the schema and then the answer, if there is one. It writes the fault as a JSON string.
It imports nothing of ours, so that it starts quickly.
"""

import json
import resource
import signal
import sys
from typing import Any

import jsonschema_rs

_MOST_BYTES = 512 << 20
_MOST_MESSAGE_CHARS = 200
# The schema's own dialect, if it names one that is known. Only draft 7 has lists in `items`.
_DIALECTS = (jsonschema_rs.validator_for, jsonschema_rs.Draft202012Validator, jsonschema_rs.Draft7Validator)
# A pattern that gave up would count as a mismatch, which `not` would turn into a pass.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=sys.maxsize)


def _fault(schema: Any, answer: bytes) -> str:
    faults = []
    for dialect in _DIALECTS:
        try:
            validator = dialect(schema, offline=True, pattern_options=_PATTERNS)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            faults.append(str(error).partition("\n")[0][:_MOST_MESSAGE_CHARS])
            continue
        if not answer:
            return ""
        try:
            validator.validate(json.loads(answer))
        except jsonschema_rs.ValidationError as error:
            path = "".join(
                f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.instance_path
            )
            return f"at ${path[:_MOST_MESSAGE_CHARS]}, {_shortened(error.message)}"
        return ""
    return faults[0]


def _shortened(message: str) -> str:
    """A message opens with the value, which may be long, and ends with what is wrong with it."""
    if len(message) <= _MOST_MESSAGE_CHARS:
        return message
    half = _MOST_MESSAGE_CHARS // 2
    return f"{message[:half]}…{message[-half:]}"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    signal.setitimer(signal.ITIMER_PROF, float(sys.argv[1]))
    print(json.dumps(_fault(json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read())))
