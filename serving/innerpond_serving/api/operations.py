"""Routes for those who run the server."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from innerpond_serving.api.gateway import gateway_of
from innerpond_serving.api.openapi import describe
from innerpond_serving.api.replies import json_response
from innerpond_serving.engines.process import is_healthy
from innerpond_serving.errors import RequestError
from innerpond_serving.telemetry.scraping import exposition

routes = APIRouter()


@routes.get("/healthz")
async def healthz() -> Response:
    return json_response({"status": "ok"})


@routes.get("/readyz")
async def readyz(request: Request) -> Response:
    service = gateway_of(request).service
    if service.replica.admission.is_closed:
        raise RequestError(503, "draining", "This server is shutting down.")
    await service.write_probe.check()

    # One usable endpoint is enough. Those with no local engine come first, as they need no health check.
    endpoints = sorted(service.router.endpoints, key=lambda endpoint: bool(endpoint.socket))
    for endpoint in endpoints:
        if endpoint.socket is None or await is_healthy(endpoint.socket):
            return json_response({"status": "ready"})
    raise RequestError(503, "not_ready", "The local engine is not up.")


@routes.get("/metrics")
async def scrape(request: Request) -> Response:
    gateway = gateway_of(request)
    page = await exposition(gateway.metrics.registry, gateway.site.folder)
    return Response(page, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@routes.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request) -> Response:
    return json_response(describe(request.app))
