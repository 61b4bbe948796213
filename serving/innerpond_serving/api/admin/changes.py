"""The route for the record of administrative changes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.replies import json_response
from innerpond_serving.store import changes

routes = APIRouter(prefix="/v1/admin/changes")


@routes.get("")
async def list_changes(
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[int | None, Query(ge=1, lt=1 << 31)] = None,
) -> Response:
    return json_response(await gateway_of(request).service.store.read(changes.listed, limit, after))
