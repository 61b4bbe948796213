"""Shows endpoints, and drains and restores them."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import StrictBool

from innerpond.validation import Document
from innerpond_serving.api.body import read_document
from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.openapi import takes
from innerpond_serving.api.replies import json_response
from innerpond_serving.config import Config
from innerpond_serving.runs import endpoint_drains
from innerpond_serving.service import Service
from innerpond_serving.store import endpoints
from innerpond_serving.views.endpoints import listing

routes = APIRouter(prefix="/v1/admin/endpoints")


class EndpointChange(Document):
    """`false` drains an endpoint, or one of its copies, and `true` restores it."""

    enabled: StrictBool


@routes.get("")
async def list_endpoints(request: Request) -> Response:
    service = gateway_of(request).service
    return json_response(await _listing(service, service.config))


@routes.patch("/{name}", openapi_extra=takes(EndpointChange))
async def change_endpoint(request: Request, name: str) -> Response:
    wanted = await read_document(request, EndpointChange)
    service = gateway_of(request).service
    config = service.config
    await service.store.write(endpoint_drains.change(config, name, wanted.enabled))
    await service.endpoint_sync.follow_drains()
    statuses: dict[str, Any] = {}
    for status in (await _listing(service, config))["data"]:
        statuses |= {each["name"]: each for each in (status, *status["copies"])}
    return json_response(statuses[name])


async def _listing(service: Service, config: Config) -> dict[str, Any]:
    drains = await service.store.read(endpoints.drained)
    others = await service.store.read(endpoints.reports, but=service.replica.id)
    return listing(config, drains, [service.endpoint_sync.report(), *others])
