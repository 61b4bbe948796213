"""The route for reports of usage."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from innerpond_serving.api.gateway import caller_of, gateway_of
from innerpond_serving.api.usage_request import parse_usage_query
from innerpond_serving.store.usage_report import report
from innerpond_serving.views.usage import as_csv, as_json

routes = APIRouter()
_AS_A_FILE = {"content-disposition": 'attachment; filename="usage.csv"', "x-content-type-options": "nosniff"}


@routes.get("/v1/usage")
async def get_usage(
    request: Request,
    group_by: Annotated[list[str], Query(default_factory=list)],
    since: str = "",
    until: str = "",
    format: Literal["json", "csv"] = "json",
) -> Response:
    usage_query = parse_usage_query(since, until, group_by, caller_of(request).sees)
    lines = await gateway_of(request).service.store.read(report, usage_query)
    if format == "csv":
        text = await asyncio.to_thread(as_csv, usage_query.groups, lines)
        return Response(text, headers=_AS_A_FILE, media_type="text/csv")
    return Response(await asyncio.to_thread(as_json, lines), media_type="application/json")
