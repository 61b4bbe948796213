"""Gives one replica a new snapshot when a reload is ordered."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from innerpond.validation import ConfigError
from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_serving import wiring
from innerpond_serving.catalog import Catalog
from innerpond_serving.config import Config, load_config
from innerpond_serving.engines.plan import EnginePlan
from innerpond_serving.errors import RequestError
from innerpond_serving.reloading.ordering import digest_of_files, order_reload
from innerpond_serving.reloading.restarts import reloadable_part
from innerpond_serving.runs.maintenance import repeat
from innerpond_serving.service import Service
from innerpond_serving.store import reloads
from innerpond_serving.store.database import StoreError
from innerpond_serving.store.reloads import Reload, ReloadStatus
from innerpond_serving.tools.servers import ToolServers

log = logging.getLogger("innerpond")

_POLL_S = 0.5
_RETRY_S = 3  # a mounted file may reach this node later than another
_STARTING_S = 60  # that a debate may take to start, with the snapshot that it was checked against
_NO_FILE = "This server was not started from a configuration file, so there is none to read again."
_OTHER_FILES = "Its files are not those that were checked."


@dataclass(frozen=True, slots=True)
class _CheckedConfig:
    """A new configuration and all that is built from it, ready to be applied with no chance of failure."""

    digest: str
    config: Config
    catalog: Catalog
    endpoints: Sequence[Endpoint]
    tools: ToolServers
    needs_restart: Sequence[str]


class Reloader:
    """Polls the store for reloads, and applies them. Running debates keep the snapshot that they have."""

    def __init__(
        self, service: Service, engines: Mapping[str, EnginePlan], on_reload: Callable[[], None]
    ) -> None:
        self._service = service
        self._engines = engines
        self._on_reload = on_reload
        self._source = service.config.source
        self._status = ReloadStatus()
        self._retry_at = 0.0
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Catches up first, since Ray gives a replacement replica the configuration from the launch."""
        with suppress(StoreError):
            await self._follow()
        polling = repeat(self._follow, _POLL_S)
        try:
            yield
        finally:
            for task in (polling, *self._closing):
                task.cancel()
            await asyncio.wait([polling, *self._closing])
            await self._service.live.snapshot.tools.aclose()

    async def reload(self) -> dict[str, Any]:
        """Orders every replica to reload. Raises `RequestError`, with nothing changed, if a file is wrong."""
        try:
            checked = await asyncio.to_thread(self._check)
        except ConfigError as error:
            raise RequestError(400, "invalid_config", f"Nothing was changed. {error}") from None
        return await order_reload(self._service.store, checked.digest)

    async def _follow(self) -> None:
        store = self._service.store
        replica = self._service.replica.id
        reload, reported = await store.read(reloads.news, replica)
        now = asyncio.get_running_loop().time()
        is_retry_due = bool(self._status.fault) and now >= self._retry_at
        if reload and (reload.id != self._status.reload_id or is_retry_due):
            self._retry_at = now + _RETRY_S
            status = await self._try_reload(reload)
            if status != self._status and status.fault:
                log.error("reload failed", extra={"fields": {"cause": status.fault}})
            self._status = status
        if reported != self._status:
            await store.write(reloads.report, replica, self._status)

    async def _try_reload(self, reload: Reload) -> ReloadStatus:
        if reload.at < self._source.read_at:  # the server was started since, on files that are no older
            return ReloadStatus(reload.id)
        try:
            checked = await asyncio.to_thread(self._check)
        except ConfigError as error:
            return ReloadStatus(reload.id, fault=str(error))
        if checked.digest != reload.digest:
            return ReloadStatus(reload.id, fault=_OTHER_FILES)
        self._apply(checked)
        log.info("reloaded", extra={"fields": {"needs_restart": checked.needs_restart}})
        return ReloadStatus(reload.id, needs_restart=tuple(checked.needs_restart))

    def _check(self) -> _CheckedConfig:
        """Reads the files, so it belongs on a thread. Raises `ConfigError`."""
        if self._source.path is None:
            raise ConfigError(_NO_FILE)
        snapshot = self._service.live.snapshot
        wanted = load_config(self._source.path)
        wiring.check_wiring(wanted)  # so that the next start cannot fail on it either
        config, needs_restart = reloadable_part(snapshot.config, wanted, self._engines)
        return _CheckedConfig(
            digest=digest_of_files(wanted),
            config=config,
            catalog=Catalog(config),
            endpoints=wiring.endpoints_of(config, self._engines),
            tools=ToolServers(config, earlier=snapshot.tools),
            needs_restart=needs_restart,
        )

    def _apply(self, checked: _CheckedConfig) -> None:
        live = self._service.live
        old = live.snapshot
        live.snapshot = replace(
            old,
            config=checked.config,
            catalog=checked.catalog,
            router=old.router.reconfigured(checked.endpoints),
            retriever=old.retriever.with_profile(checked.catalog.profile),
            tools=checked.tools,
        )
        self._on_reload()
        task = asyncio.create_task(self._close_when_unused(old.tools, checked.tools))
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def _close_when_unused(self, old: ToolServers, new: ToolServers) -> None:
        """Closes the tool servers that the reload replaced, once no debate can be using them."""
        try:
            await asyncio.sleep(_STARTING_S)
            for run in list(self._service.replica.runs.values()):
                await run.wait()
        finally:
            await old.aclose(except_shared_with=new)
