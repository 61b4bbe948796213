"""One page of metrics for a whole node: the sum of its gateway replicas, and each engine's own."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Metric,
    generate_latest,
    multiprocess,
    values,
)
from prometheus_client.parser import text_string_to_metric_families

from innerpond_serving.engines.process import engines_in, get

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_ENGINE_TIMEOUT_S = 3
_ENGINE_METRIC_PREFIXES = ("vllm:", "llamacpp:")


@dataclass(frozen=True)
class _EnginePage:
    """One local engine's metrics, and the labels that tell it from the others."""

    labels: dict[str, str]
    text: str | None  # None if the engine did not answer


def share_counts(folder: Path) -> None:
    """Makes the metrics that this process goes on to create add up with those of others in the folder."""
    os.environ[SHARED_FOLDER] = str(folder)
    # prometheus_client reads the variable at import, and Ray's worker has already imported it.
    values.ValueClass = values.get_value_class()


async def exposition(registry: CollectorRegistry, folder: Path | None) -> bytes:
    """The node's page, in Prometheus's text format."""
    engines = engines_in(folder) if folder else {}
    pages = await asyncio.gather(*(_scrape_engine(socket, name) for socket, name in engines.items()))

    def render() -> bytes:
        return _gateway_metrics(registry) + generate_latest(_EngineCollector(pages))

    return await asyncio.to_thread(render)


@asynccontextmanager
async def own_port(
    host: str, port: int, registry: CollectorRegistry, folder: Path | None
) -> AsyncIterator[None]:
    """Every replica on a node listens on the same port, and any of them gives the same page."""

    async def scrape(_: web.Request) -> web.Response:
        page = await exposition(registry, folder)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, reuse_port=True).start()
        yield
    finally:
        await runner.cleanup()


async def _scrape_engine(socket: str, endpoint_name: str) -> _EnginePage:
    text = await get(socket, "/metrics", seconds=_ENGINE_TIMEOUT_S)
    return _EnginePage(labels={"endpoint": endpoint_name, "engine_id": Path(socket).stem}, text=text)


def _gateway_metrics(registry: CollectorRegistry) -> bytes:
    folder = os.environ.get(SHARED_FOLDER)
    if not folder:
        return generate_latest(registry)
    _remove_gauges_of_dead_replicas(folder)
    return generate_latest(multiprocess.MultiProcessCollector(None, folder))


def _remove_gauges_of_dead_replicas(folder: str) -> None:
    for file in Path(folder).glob("gauge_live*.db"):
        pid = int(file.stem.rpartition("_")[2])  # as in gauge_livesum_1234.db
        if not psutil.pid_exists(pid):
            with suppress(FileNotFoundError):  # another replica removed it first
                multiprocess.mark_process_dead(pid, folder)


class _EngineCollector:
    """Merges the engines' pages into one set of metrics, with each sample labelled by its engine."""

    def __init__(self, pages: list[_EnginePage]) -> None:
        self._pages = pages

    def collect(self) -> Iterable[Metric]:
        up = Metric("innerpond_engine_up", "Whether a local engine answers", "gauge")
        merged = {up.name: up}
        for page in self._pages:
            up.add_sample(up.name, page.labels, page.text is not None)
            for family in text_string_to_metric_families(page.text or ""):
                if not family.name.startswith(_ENGINE_METRIC_PREFIXES):
                    continue
                if family.name not in merged:
                    merged[family.name] = Metric(family.name, family.documentation, family.type)
                for sample in family.samples:
                    labelled = sample._replace(labels=sample.labels | page.labels)
                    merged[family.name].samples.append(labelled)
        return merged.values()
