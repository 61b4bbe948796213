"""Runs a chat completion, in this process or on a server. Both ways give the same reply."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from innerpond_serving.api.chat_request import parse_chat
from innerpond_serving.cli import remote
from innerpond_serving.cli.flags import read_config
from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionChunk

OnChunk = Callable[[Mapping[str, Any]], None]


def send(body: dict[str, Any], config: Path | None, url: str | None, on_chunk: OnChunk | None) -> None:
    """Streams the reply to `on_chunk`. Without one, prints the whole completion as JSON."""
    if url:
        _ask_server(body, url, on_chunk)
    else:
        asyncio.run(_ask_here(body, read_config(config), on_chunk))


async def resume(debate_id: str, ruling: str, config: Config, on_chunk: OnChunk) -> None:
    from innerpond_serving.hosting.embedded import embedded_service
    from innerpond_serving.request import Caller
    from innerpond_serving.views.completion import chunks

    async with embedded_service(config) as service:
        run = await service.resume(debate_id, Caller(), ruling, is_background=False)
        async for ready in chunks(run, "innerpond", include_usage=True):
            for chunk in ready:
                on_chunk(chunk)


async def _ask_here(body: dict[str, Any], config: Config, on_chunk: OnChunk | None) -> None:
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
                if on_chunk:
                    on_chunk(chunk)
        if on_chunk is None:
            _print_json(completion(run, chat.model))
        scope = chat.options.memory
        if scope:
            print("Remembered. Scoring the new memories (Ctrl-C leaves that for later)", file=sys.stderr)
            await service.memory.catch_up(Caller(), scope)


def _ask_server(body: dict[str, Any], url: str, on_chunk: OnChunk | None) -> None:
    import httpx2
    import openai

    base = remote.api_base(url)
    request = {
        "model": body["model"],
        "messages": body["messages"],
        "extra_body": {"innerpond": body["innerpond"]},
    }
    try:
        client = openai.OpenAI(base_url=base, api_key=remote.api_key() or "none", max_retries=0, timeout=None)
        create = client.chat.completions.create
        if on_chunk:
            _read_stream(
                create(**request, stream=True, stream_options={"include_usage": True}), base, on_chunk
            )
            return
        reply = create(**request)
    except (openai.APIConnectionError, httpx2.InvalidURL):
        raise remote.unreachable(base) from None
    except openai.APIStatusError as error:
        refusal = remote.refusal_in(error.response, base)
        # The exit status follows the HTTP status, even where a proxy refused.
        raise RequestError(error.status_code, refusal.code, str(refusal)) from None
    except openai.APIError as error:  # sent within a stream that had begun
        raise RequestError(502, error.code or "error", error.message) from None
    if not isinstance(reply, openai.BaseModel):  # the SDK gives plain text for a reply that is not JSON
        raise remote.not_innerpond(base, 200)
    _print_json(reply.to_dict())


def _read_stream(stream: Iterable["ChatCompletionChunk"], base: str, on_chunk: OnChunk) -> None:
    """A whole stream ends with a chunk that has the `innerpond` field, and then one that has the usage."""
    import openai

    has_receipt = False
    has_usage = False
    with suppress(openai.APIConnectionError):  # reported below
        for chunk in stream:
            has_receipt = has_receipt or hasattr(chunk, "innerpond")
            has_usage = chunk.usage is not None
            if has_usage and not has_receipt:
                raise remote.not_innerpond(base, 200)
            on_chunk(chunk.to_dict())
    if not has_usage:
        raise RequestError(502, "cut", "The server's reply was cut off.")


def _print_json(reply: Any) -> None:
    sys.stdout.buffer.write(orjson.dumps(reply, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()
