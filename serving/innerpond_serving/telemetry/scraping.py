"""One page of metrics for a whole node: the sum of its gateway replicas, and each engine's own."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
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


def share_counts(folder: Path) -> None:
    """Makes the metrics that this process goes on to create add up with those of others in the folder."""
    os.environ[SHARED_FOLDER] = str(folder)
    values.ValueClass = values.get_value_class()  # it was chosen at import, which Ray's worker did long ago


async def exposition(registry: CollectorRegistry, folder: Path | None) -> bytes:
    engines = engines_in(folder) if folder else {}
    pages = await asyncio.gather(*(get(socket, "/metrics", seconds=3) for socket in engines))
    labels = [{"endpoint": name, "engine_id": Path(socket).stem} for socket, name in engines.items()]
    theirs = _Engines(list(zip(labels, pages, strict=True)))
    return await asyncio.to_thread(lambda: _ours(registry) + generate_latest(theirs))


@asynccontextmanager
async def own_port(
    host: str, port: int, registry: CollectorRegistry, folder: Path | None
) -> AsyncIterator[None]:
    """Every replica on a node listens on the same port, and any of them gives the same page."""

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(
            body=await exposition(registry, folder), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, reuse_port=True).start()
        yield
    finally:
        await runner.cleanup()


def _ours(registry: CollectorRegistry) -> bytes:
    if not (folder := os.environ.get(SHARED_FOLDER)):
        return generate_latest(registry)
    for gauge in Path(folder).glob("gauge_live*.db"):
        if not psutil.pid_exists(pid := int(gauge.stem.rpartition("_")[2])):
            with suppress(FileNotFoundError):  # another replica was as quick
                multiprocess.mark_process_dead(pid, folder)
    return generate_latest(multiprocess.MultiProcessCollector(None, folder))


class _Engines:
    def __init__(self, pages: list[tuple[dict[str, str], str | None]]) -> None:
        self._pages = pages

    def collect(self) -> Iterable[Metric]:
        up = Metric("innerpond_engine_up", "Whether a local engine answers", "gauge")
        merged = {up.name: up}
        for labels, page in self._pages:
            up.add_sample(up.name, labels, page is not None)
            for family in text_string_to_metric_families(page or ""):
                if family.name.startswith(("vllm:", "llamacpp:")):
                    metric = merged.setdefault(
                        family.name, Metric(family.name, family.documentation, family.type)
                    )
                    metric.samples += [s._replace(labels=s.labels | labels) for s in family.samples]
        return merged.values()
