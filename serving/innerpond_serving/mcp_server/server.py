"""The three tools, as an MCP server for either transport."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from innerpond.changes.change import Change
from innerpond.changes.parsing import without_exclusions
from innerpond.validation import ConfigError, suggest, validate
from innerpond_serving.errors import RequestError, internal_error
from innerpond_serving.mcp_server import results
from innerpond_serving.mcp_server.arguments import (
    Ask,
    Backend,
    Fetch,
    LocalReview,
    ReportProgress,
    Review,
    ToolResult,
    schema_of,
)
from innerpond_serving.mcp_server.progress import reporting
from innerpond_serving.mcp_server.reviews import change_in

log = logging.getLogger("innerpond")
DiffReader = Callable[[Sequence[str], str | None], str]  # takes `paths` and `base`
_Arguments = type[Ask | Review | LocalReview | Fetch]
_VERSION = version("innerpond")


def build_server(backend: Backend, read_diff: DiffReader | None = None) -> Server[Any]:
    """Without `read_diff`, no tool has an argument that names a file."""
    tools = _Tools(backend, read_diff)
    return Server("innerpond", version=_VERSION, on_list_tools=tools.describe, on_call_tool=tools.call)


class _Tools:
    """Checks a call's arguments, hands it to the backend, and gives any failure as a tool error."""

    def __init__(self, backend: Backend, read_diff: DiffReader | None) -> None:
        self._backend = backend
        self._read_diff = read_diff
        self._kinds: dict[str, _Arguments] = {
            "ask": Ask,
            "review": LocalReview if read_diff else Review,
            "fetch": Fetch,
        }

    async def describe(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_tool(name, kind) for name, kind in self._kinds.items()])

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            async with reporting(context.session) as report_progress:
                result = await self._perform(params.name, params.arguments or {}, report_progress)
        except ConfigError as error:
            result = results.of_refusal(RequestError(400, "invalid_value", str(error)))
        except RequestError as error:
            result = results.of_refusal(error)
        except Exception:  # the SDK would pass its message on, and that may hold anything
            log.exception("tool crashed")
            result = results.of_refusal(internal_error())
        # Some clients show a model only the text, and others only the structure.
        text = types.TextContent(text=orjson.dumps(result).decode())
        return types.CallToolResult(content=[text], structured_content=result, is_error="error" in result)

    async def _perform(
        self, name: str, given: Mapping[str, Any], report_progress: ReportProgress
    ) -> ToolResult:
        if name not in self._kinds:
            message = f"There is no tool `{name[:100]}`. {suggest(name, list(self._kinds))}"
            raise RequestError(404, "unknown_tool", message)
        arguments = validate(self._kinds[name], given)
        if isinstance(arguments, Ask | Fetch):
            return await self._backend(arguments, report_progress)

        review, change = await asyncio.to_thread(self._prepare, arguments)
        if not change.to_review:
            return results.of_nothing_to_review(change, review.fail_on)
        return await self._backend(review, report_progress)

    def _prepare(self, arguments: Review | LocalReview) -> tuple[Review, Change]:
        if arguments.diff is not None:
            diff = without_exclusions(arguments.diff)
        else:
            assert self._read_diff and isinstance(arguments, LocalReview)
            diff = self._read_diff(arguments.paths, arguments.base)
        review = Review(diff=diff, **arguments.model_dump(exclude={"diff", "base", "paths"}))
        return review, change_in(diff)


@cache
def _tool(name: str, kind: _Arguments) -> types.Tool:
    return types.Tool(
        name=name,
        description=" ".join((kind.__doc__ or "").split()),
        input_schema=schema_of(kind),
        annotations=types.ToolAnnotations(read_only_hint=kind is Fetch, destructive_hint=False),
    )
