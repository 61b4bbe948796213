"""`innerpond reload`: has a running server read its configuration again."""

import asyncio
import sys
from pathlib import Path
from typing import Any

from innerpond_serving.catalog import Catalog
from innerpond_serving.cli import remote
from innerpond_serving.cli.flags import open_store, read_config
from innerpond_serving.cli.output import printable
from innerpond_serving.errors import RequestError
from innerpond_serving.reloading.ordering import digest_of_files, order_reload
from innerpond_serving.store import reloads


def reload(config: Path | None, url: str | None) -> bool:
    """Returns whether every replica took the new configuration."""
    outcome = remote.call(url, "POST", "/admin/reload").json() if url else _through_the_store(config)
    replicas = outcome["replicas"]
    behind = [replica for replica in replicas if not replica["followed"]]
    print(f"Reloaded on {len(replicas) - len(behind)} of {len(replicas)} replicas.")
    for replica in behind:
        print(
            printable(f"Replica {replica['id'][:8]} goes on as it was: {replica['fault']}"), file=sys.stderr
        )
    if outcome["needs_restart"]:
        print(printable(f"These take effect only on a restart: {', '.join(outcome['needs_restart'])}."))
    return not behind


def _through_the_store(path: Path | None) -> dict[str, Any]:
    """The replicas check the providers' keys, which this shell need not have."""
    config = read_config(path)
    Catalog(config)  # refuses a faulty panel or policy before any replica is told
    with open_store(config) as store:
        if not store.read_now(reloads.followers):
            raise RequestError(503, "not_running", "No server is running on this configuration's store.")
        return asyncio.run(order_reload(store, digest_of_files(config)))
