"""Routes for a tenant's memory."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, StringConstraints

from innerpond.memory.records import Memory, MemoryKind
from innerpond.model import Privacy
from innerpond.panels.schema import Name
from innerpond.validation import Document
from innerpond_serving.api.body import read_document
from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import json_response
from innerpond_serving.errors import RequestError
from innerpond_serving.memory.service import MemoryService
from innerpond_serving.request import ScopeName
from innerpond_serving.views import memories as views

routes = APIRouter(prefix="/v1/memories")
ScopeQuery = Annotated[ScopeName, Query()]
Limit = Annotated[int, Query(ge=1, le=1000)]


class InScope(Document):
    """A request about one scope of memory."""

    scope: ScopeName
    privacy: Privacy | None = None


class Note(InScope):
    """A fact to remember."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=8000)]
    importance: int | None = Field(None, ge=1, le=10)
    role: Name | None = None
    expires_at: datetime | None = None

    def as_memory(self) -> Memory:
        expires_at = None
        if self.expires_at:
            timezone = self.expires_at.tzinfo or UTC
            expires_at = self.expires_at.replace(tzinfo=timezone).timestamp()
        return Memory(
            kind="observation",
            text=self.text,
            importance=self.importance,
            role=self.role or "",
            expires_at=expires_at,
        )


class Goal(InScope):
    """What to draft a plan for, and when the plan starts and ends."""

    goal: str = Field("", max_length=2000)
    debate_id: str = Field("", max_length=64)
    start: datetime | None = None
    end: datetime | None = None


@routes.post("", openapi_extra=takes(Note))
async def add_memory(request: Request) -> Response:
    note = await read_document(request, Note)
    memory = await _memory(request).add(caller_of(request), note.scope, note.as_memory(), note.privacy)
    return json_response(views.as_json(memory))


@routes.get("")
async def search_memories(
    request: Request,
    scope: ScopeQuery,
    kind: Annotated[list[MemoryKind], Query(default_factory=list)],
    query: str = "",
    limit: Limit = 20,
    after: Annotated[str, Query(pattern="^[A-Za-z0-9]{0,64}$")] = "",
    privacy: Privacy | None = None,
) -> Response:
    caller = caller_of(request)
    if not query.strip():
        found = await _memory(request).newest(caller, scope, limit + 1, after, kind)
    elif after or kind:
        message = "`after` and `kind` go with no `query`. For more results, raise `limit`."
        raise RequestError(400, "invalid_value", message, "query")
    else:
        found = await _memory(request).search(caller, scope, query, limit + 1, privacy)
    return _page([views.as_json(memory) for memory in found], limit)


@routes.get("/scopes")
async def list_scopes(
    request: Request,
    limit: Limit = 100,
    after: Annotated[str, Query(pattern=r"^[^\x00]*$")] = "",
    name: ScopeName | None = None,
) -> Response:
    return _page(await _memory(request).list_scopes(caller_of(request), limit + 1, after, name), limit)


@routes.delete("")
async def forget_scope(request: Request, scope: ScopeQuery, dry_run: bool = False) -> Response:
    forgetting = await _memory(request).forget_scope(caller_of(request), scope, dry_run)
    return json_response(views.forgetting_as_json(forgetting, dry_run))


@routes.post("/reflections", openapi_extra=takes(InScope))
async def reflect(request: Request) -> Response:
    body = await read_document(request, InScope)
    reflections = await _memory(request).reflect(caller_of(request), body.scope, body.privacy)
    return _listed(reflections)


@routes.get("/reflections")
async def reflection_tree(request: Request, scope: ScopeQuery) -> Response:
    memories = await _memory(request).tree(caller_of(request), scope)
    return _listed(memories)


@routes.post("/plan", openapi_extra=takes(Goal))
async def draft_plan(request: Request) -> Response:
    body = await read_document(request, Goal)
    parts = await _memory(request).draft(
        caller_of(request),
        body.scope,
        goal=body.goal,
        debate_id=body.debate_id,
        start=body.start,
        end=body.end,
        privacy=body.privacy,
    )
    return _listed(parts)


@routes.get("/plan")
async def get_plan(
    request: Request, scope: ScopeQuery, format: Literal["json", "markdown", "ics"] = "json"
) -> Response:
    parts = await _memory(request).plan(caller_of(request), scope)
    if format == "json":
        return _listed(parts)
    if not parts:
        raise RequestError(404, "plan_not_found", f"The scope `{scope}` has no plan.")
    if format == "ics":
        return Response(views.plan_as_icalendar(parts), media_type="text/calendar")
    return Response(views.plan_as_markdown(parts), media_type="text/markdown")


@routes.post("/{memory_id}/refine")
async def refine_step(request: Request, memory_id: str) -> Response:
    steps = await _memory(request).refine(caller_of(request), memory_id)
    return _listed(steps)


@routes.delete("/{memory_id}")
async def forget_memory(request: Request, memory_id: str, dry_run: bool = False) -> Response:
    forgetting = await _memory(request).forget(caller_of(request), memory_id, dry_run)
    return json_response(views.forgetting_as_json(forgetting, dry_run))


def _memory(request: Request) -> MemoryService:
    return gateway_of(request).service.memory


def _listed(memories: Sequence[Memory]) -> Response:
    return json_response({"object": "list", "data": [views.as_json(memory) for memory in memories]})


def _page(found: Sequence[object], limit: int) -> Response:
    """`found` holds one more than `limit` if there are more."""
    return json_response({"object": "list", "data": found[:limit], "has_more": len(found) > limit})
