"""`innerpond ask`. In-process or against a server, it is the same chat completion."""

import asyncio
import os
import select
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import orjson

from innerpond.changes.parsing import code_text, read_change
from innerpond.changes.pasting import pasted
from innerpond.panels.library import load_panel
from innerpond.validation import ConfigError, decode
from innerpond_serving.api.chat_request import parse_chat
from innerpond_serving.cli.attachments import Attached, gather
from innerpond_serving.cli.flags import read_config
from innerpond_serving.cli.remote import api_base
from innerpond_serving.cli.terminal import Terminal
from innerpond_serving.config import Config
from innerpond_serving.credentials import administrators_key
from innerpond_serving.errors import RequestError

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


class Reader(Protocol):
    """Takes a chat completion's chunks as they come."""

    is_complete: bool

    def show(self, chunk: Mapping[str, Any]) -> None: ...


def ask(body: dict[str, Any], config: Path | None, url: str | None, as_json: bool) -> None:
    with Terminal() as terminal:
        send(body, config, url, None if as_json else terminal)


def send(body: dict[str, Any], config: Path | None, url: str | None, reader: Reader | None) -> None:
    """With no reader, the whole completion is printed as JSON."""
    if url:
        _ask_server(body, url, reader)
    else:
        asyncio.run(_ask_here(body, read_config(config), reader))


def _print_json(reply: Any) -> None:
    sys.stdout.buffer.write(orjson.dumps(reply, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()


def resume(debate_id: str, ruling: str, config: Config) -> None:
    from innerpond_serving.hosting.embedded import embedded_service
    from innerpond_serving.request import Caller
    from innerpond_serving.views.completion import chunks

    async def main() -> None:
        async with embedded_service(config) as service:
            run = await service.resume(debate_id, Caller(), ruling, is_background=False)
            async for ready in chunks(run, "innerpond", include_usage=True):
                for chunk in ready:
                    terminal.show(chunk)

    with Terminal() as terminal:
        asyncio.run(main())


async def _ask_here(body: dict[str, Any], config: Config, reader: Reader | None) -> None:
    from innerpond_serving.catalog import Catalog
    from innerpond_serving.hosting.embedded import embedded_service
    from innerpond_serving.request import Caller, RunRequest
    from innerpond_serving.views.completion import chunks, completion

    chat = parse_chat(body)
    Catalog(config).panel_for(chat.model, chat.options)  # a wrong name should not wait for a model to load
    async with embedded_service(config) as service:
        run = await service.start(RunRequest(chat.request, chat.model, chat.options, files=chat.files))
        async for ready in chunks(run, chat.model, include_usage=True):
            for chunk in ready:
                if reader:
                    reader.show(chunk)
        if reader is None:
            _print_json(completion(run, chat.model))
        scope = chat.options.memory
        if scope:
            print("Remembered. Scoring the new memories (Ctrl-C leaves that for later)", file=sys.stderr)
            await service.memory.catch_up(Caller(), scope)


def _ask_server(body: dict[str, Any], url: str, reader: Reader | None) -> None:
    import openai

    base = api_base(url)
    key = administrators_key() or "none"
    client = openai.OpenAI(base_url=base, api_key=key, max_retries=0, timeout=None)
    create = client.chat.completions.create
    request = {
        "model": body["model"],
        "messages": body["messages"],
        "extra_body": {"innerpond": body["innerpond"]},
    }
    try:
        if reader is None:
            reply = create(**request).to_dict()
            if reply:
                _print_json(reply)
            return
        for chunk in create(**request, stream=True, stream_options={"include_usage": True}):
            reader.show(chunk.to_dict())
    except openai.APIConnectionError:
        raise RequestError(
            503, "unreachable", f"Cannot reach {base}. Is `innerpond serve` running?"
        ) from None
    except openai.APIError as error:
        message = error.message
        if isinstance(error.body, dict):
            message = error.body.get("message", message)
        raise RequestError(getattr(error, "status_code", 502), error.code or "error", message) from None
    if not reader.is_complete:
        raise RequestError(502, "cut", "The server's reply was cut off.")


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
