"""The route that has every replica read its configuration again."""

from fastapi import APIRouter, Request, Response

from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.replies import json_response

routes = APIRouter(prefix="/v1/admin")


@routes.post("/reload")
async def reload(request: Request) -> Response:
    return json_response(await gateway_of(request).reloader.reload())
