"""The Python API."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path

from innerpond.events import DebateFailed, Event
from innerpond.model import Prefer, Privacy
from innerpond.panels.schema import Panel, Style
from innerpond.request import Request
from innerpond.validation import ConfigError, validate
from innerpond_serving.config import load_config
from innerpond_serving.errors import RequestError, failure
from innerpond_serving.files.limits import check_bytes
from innerpond_serving.hosting.embedded import embedded_service
from innerpond_serving.request import ONLY_FILES, Caller, InlineFile, Options, RunRequest
from innerpond_serving.service import Service

__all__ = ["Pond", "RequestError", "open_pond"]


class Pond:
    """Debates in this process. Get one from `open_pond`."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def debate(
        self,
        question: str,
        *,
        panel: str | Panel | None = None,
        system: str = "",
        max_cost_usd: Decimal | float | None = None,
        deadline_s: float | None = None,
        max_rounds: int | None = None,
        prefer: Prefer | None = None,
        privacy: Privacy | None = None,
        memory: str | None = None,
        style: Style | None = None,
        files: Sequence[str | Path] = (),
        tools: Sequence[str] | None = None,
    ) -> AsyncGenerator[Event]:
        """Yields the debate's events, the last being `DebateCompleted`, or raises `RequestError`.

        `files` are paths, and `tools` name configured servers. Closing the generator cancels the debate.
        """
        if isinstance(files, str | Path):
            raise RequestError(400, "invalid_value", "`files` must be a list of paths.")
        if files and not question.strip():
            question = ONLY_FILES
        if not question.strip():
            raise RequestError(400, "invalid_value", "The question is empty.")
        model = "innerpond"
        inline_panel = None
        if isinstance(panel, str):
            model = f"innerpond/{panel}"
        else:
            inline_panel = panel
        given = {
            "max_cost_usd": max_cost_usd,
            "deadline_s": deadline_s,
            "max_rounds": max_rounds,
            "prefer": prefer,
            "privacy": privacy,
            "panel": inline_panel,
            "memory": memory,
            "style": style,
            "tools": tools,
        }
        try:
            options = validate(Options, given)
        except ConfigError as error:
            raise RequestError(400, "invalid_value", str(error)) from None
        inline = await asyncio.to_thread(_read_files, files, self._service.config.serve.max_upload_bytes)
        run = await self._service.start(RunRequest(Request(question, system), model, options, files=inline))
        try:
            async for batch in run.batches():
                for event in batch:
                    if isinstance(event, DebateFailed):
                        raise failure(event.code, event.message)
                    yield event
        finally:
            run.cancel()
            await run.wait()
        if memory:
            await self._service.memory.catch_up(Caller(), memory)


def _read_files(paths: Sequence[str | Path], most_bytes: int) -> tuple[InlineFile, ...]:
    files = []
    size = 0
    for path in paths:
        try:
            with Path(path).open("rb") as stream:
                files.append(InlineFile.named(str(path), stream.read(most_bytes - size + 1)))
        except OSError as error:
            raise RequestError(400, "unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            raise RequestError(400, "invalid_value", f"`files`: {error}.") from None
        size += len(files[-1].data)
        check_bytes(size, most_bytes)
    return tuple(files)


@asynccontextmanager
async def open_pond(config: str | Path | None = None) -> AsyncIterator[Pond]:
    """Loads the configuration as the CLI does, and runs its local engines until the block ends."""
    async with embedded_service(load_config(config)) as service:
        yield Pond(service)
