"""Finds why an engine died. Its log ends with follow-on errors from other processes, which are skipped."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# As in "(EngineCore pid=71) ERROR 03-02 10:15:07 [core.py:1108] ".
_PREFIX = re.compile(r"(\(\w+ pid=\d+\) )*(\[rank\d+]: )?((?P<level>[A-Z]+) [\d-]+ [\d:]+ \[[^]]*] ?)?")
_ERROR = re.compile(r"([\w.]*(Error|Exception)\b: |[\w ]+: error: |.*\berror loading model: )")
_HARMLESS_LEVELS = ("DEBUG", "INFO", "WARNING")
_FOLLOW_ON_ERRORS = ("see root cause above", "see stack trace", "check the stack trace above")
_MOST_CHARS = 500
_TAIL_LINES = 4

_REMEDIES = {
    "trust_remote_code": "If you trust the model's code, put `--trust-remote-code` in `extra_args`.",
    "max_model_len (": "Lower `context_window`.",
    "kv cache is needed": "Lower `context_window`.",
    "out of memory": "Lower `max_concurrency` or `context_window`, or choose a smaller model.",
    "free memory on device": "Another program holds the card's memory: see `nvidia-smi`.",
    "driver on your system is too old": "Update the NVIDIA driver.",
    "driver version is insufficient": "Update the NVIDIA driver.",
    "nvcc": "Install the CUDA toolkit, or run `vllm download-kernels`.",
    "c compiler": "Install g++, which vLLM compiles kernels with.",
    "unrecognized arguments": "Check `extra_args`.",
}


def root_cause(log: str) -> str | None:
    """The last error before another process first reported it, with a remedy if one is known."""
    lines = _messages(log)
    cause = None
    for number, line in enumerate(lines):
        if not _ERROR.match(line):
            continue
        if any(words in line.lower() for words in _FOLLOW_ON_ERRORS):
            if cause:
                break
            continue
        cause = _whole_error(lines, number)
    if cause is None:
        return None
    remedy = next((remedy for words, remedy in _REMEDIES.items() if words in cause.lower()), "")
    return f"{cause[:_MOST_CHARS].rstrip('.')}. {remedy}".strip()


def tail(log: str) -> str:
    return " | ".join(line[:_MOST_CHARS] for line in log.strip().splitlines()[-_TAIL_LINES:])


def _messages(log: str) -> list[str]:
    messages = []
    for line in _COLOURS.sub("", log).splitlines():
        prefix = _PREFIX.match(line)
        assert prefix  # it matches the empty text
        if prefix["level"] not in _HARMLESS_LEVELS:
            messages.append(line[prefix.end() :])
    return messages


def _whole_error(lines: list[str], number: int) -> str:
    """Pydantic's first line only counts the errors, which follow until a link to its manual."""
    if "validation error" not in lines[number]:
        return lines[number]
    details = " ".join(line.strip() for line in lines[number + 1 : number + 6])
    return details.partition(" [type=")[0].removeprefix("Value error, ") or lines[number]
