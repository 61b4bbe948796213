"""Makes a chat completion request from the question, the piped input and the files of `innerpond ask`."""

import os
import select
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from innerpond.changes.parsing import code_text, read_change
from innerpond.changes.pasting import pasted
from innerpond.panels.library import load_panel
from innerpond.validation import ConfigError, decode
from innerpond_serving.cli.attachments import Attached, gather

_PIPE_WAIT_S = 3


def request_body(
    question: str, files: Sequence[Path], panel: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    content = _message(question, files)
    extra = {key: value for key, value in options.items() if value is not None}
    model = "innerpond"
    if panel and _is_panel_file(panel):
        extra["panel"] = load_panel(panel).model_dump(mode="json")
    elif panel:
        model = f"innerpond/{panel}"
    return {"model": model, "messages": [{"role": "user", "content": content}], "innerpond": extra}


def _message(question: str, files: Sequence[Path]) -> str | list[dict[str, Any]]:
    """The question, then standard input, then the files."""
    if question == "-":
        question = ""
    question = decode(os.fsencode(question), "the question")
    text = _joined([question, _piped(wait=not question and not files)])
    attached = gather(files)
    if not text and not attached:
        raise ConfigError('Give a question, as in: innerpond ask "Should we move to Postgres?"')
    if not attached:
        return text
    if text:
        return [{"type": "text", "text": text}, *(file.as_part() for file in attached)]
    if all(file.is_named and file.is_plain for file in attached):
        return _joined([_pasted(file) for file in attached])  # they are the question
    return [file.as_part() for file in attached]


def _joined(blocks: Sequence[str]) -> str:
    return "\n\n".join(block.strip("\n") for block in blocks if block.strip())


def _pasted(file: Attached) -> str:
    return pasted(file.name, _text_of(file.data, file.name))


def _is_panel_file(panel: str) -> bool:
    return Path(panel).suffix.lower() in (".yaml", ".yml") or os.sep in panel


def _piped(wait: bool) -> str:
    """Standard input, unless it is a terminal or something that was merely left open."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not wait and not _input_arrives():
        return ""
    return _text_of(sys.stdin.buffer.read(), "Standard input")


def _input_arrives() -> bool:
    """A pipe gets a few seconds, since the program that writes to it may be slow to start."""
    is_pipe = stat.S_ISFIFO(os.fstat(0).st_mode)
    timeout_s = _PIPE_WAIT_S if is_pipe else 0
    readable, _, _ = select.select([0], [], [], timeout_s)
    if is_pipe and not readable:
        print(f"Nothing came on standard input in {_PIPE_WAIT_S} s; going on without it.", file=sys.stderr)
    return bool(readable)


def _text_of(data: bytes, source: str) -> str:
    text = code_text(data)
    if not read_change(text).has_diff:
        text = decode(data, source)
    if "\0" in text:
        raise ConfigError(f"{source} is not text.")
    return text.replace("\r\n", "\n")
