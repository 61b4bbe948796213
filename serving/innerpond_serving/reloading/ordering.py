"""Orders a reload through the store, and waits for the replicas to follow."""

import asyncio
from contextlib import suppress
from typing import Any

from innerpond.panels.library import load_panels
from innerpond_serving.catalog import policy_of
from innerpond_serving.config import Config
from innerpond_serving.request import digest
from innerpond_serving.store import reloads
from innerpond_serving.store.database import Store
from innerpond_serving.store.reloads import ReloadStatus

_WAIT_S = 5
_POLL_S = 0.1


def digest_of_files(config: Config) -> str:
    """A digest of the configuration file and of the panel and policy files that it names, which it reads."""
    versions = [panel.version for panel in load_panels(config.panels).values()]
    policy = policy_of(config)
    if policy:
        versions.append(policy.model_dump_json())
    return digest(config.source.digest, versions)


async def order_reload(store: Store, files_digest: str) -> dict[str, Any]:
    """Says how each replica has fared after a few seconds. Those that lag go on trying."""
    reload = await store.write(reloads.order, files_digest)
    followers: dict[str, ReloadStatus] = {}
    with suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_S):
            while True:
                followers = await store.read(reloads.followers)
                if all(status.reload_id >= reload.id for status in followers.values()):
                    break
                await asyncio.sleep(_POLL_S)

    replicas = []
    needs_restart: list[str] = []
    for replica, status in followers.items():
        fault = status.fault if status.reload_id >= reload.id else "It has not answered yet."
        replicas.append({"id": replica, "followed": not fault, "fault": fault or None})
        if not fault:
            needs_restart += [key for key in status.needs_restart if key not in needs_restart]
    return {"object": "reload", "id": reload.id, "replicas": replicas, "needs_restart": needs_restart}
