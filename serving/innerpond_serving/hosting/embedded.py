"""Engines and the service in this process, with no Ray."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from innerpond_serving.config import Config
from innerpond_serving.engines.plan import EnginePlan, plan_engines
from innerpond_serving.engines.process import Engine
from innerpond_serving.hosting import notices
from innerpond_serving.service import Service, open_service
from innerpond_serving.wiring import check_wiring

# A socket's path may have only about 100 bytes, and Ray's sockets add 65 to our folder's.
_LONGEST_TEMP_PATH = 15


@contextmanager
def private_folder() -> Iterator[Path]:
    parent = tempfile.gettempdir()
    if len(parent) > _LONGEST_TEMP_PATH:
        parent = "/tmp"
    with tempfile.TemporaryDirectory(prefix="innerpond-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@asynccontextmanager
async def running_engines(plans: Mapping[str, EnginePlan]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for plan in plans.values():
            notices.loading(plan)
            engine = await stack.enter_async_context(Engine(plan))
            if not engine.is_up:
                notices.engine_is_down(plan)
        yield


@asynccontextmanager
async def embedded_service(config: Config, with_engines: bool = True) -> AsyncIterator[Service]:
    check_wiring(config)
    with private_folder() as folder:
        plans = await asyncio.to_thread(plan_engines, config, folder)
        to_start = plans if with_engines else {}
        async with running_engines(to_start), open_service(config, plans) as service:
            yield service
