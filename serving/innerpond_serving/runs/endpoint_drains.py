"""Drains and restores endpoints, by the names that an administrator knows them by."""

from functools import partial

from innerpond.validation import suggest
from innerpond_router.endpoints.endpoint import label_of
from innerpond_router.state.registry import EVERY_COPY, Drain
from innerpond_serving.config import Config
from innerpond_serving.errors import RequestError
from innerpond_serving.store import endpoints
from innerpond_serving.store.database import Query
from innerpond_serving.wiring import copies_of


def change(config: Config, label: str, is_enabled: bool) -> Query:
    """The query that drains or restores `label`. A copy goes by its address, as its number may change."""
    targets = _targets(config)
    if label not in targets:
        message = f"There is no endpoint `{label[:100]}`. {suggest(label, list(targets))}"
        raise RequestError(404, "endpoint_not_found", message)
    name, _ = targets[label]
    entry = config.endpoints[name]
    if is_enabled and not entry.enabled:
        message = f"`{name}` has `enabled: false` in the configuration. Change it there, and reload."
        raise RequestError(400, "endpoint_disabled", message)
    addresses = list(copies_of(entry).values())
    return partial(
        endpoints.set_enabled, label=label, target=targets[label], addresses=addresses, is_enabled=is_enabled
    )


def _targets(config: Config) -> dict[str, Drain]:
    targets = {}
    for name, entry in config.endpoints.items():
        targets[name] = (name, EVERY_COPY)
        for number, address in copies_of(entry).items():
            if number:
                targets[label_of(name, number)] = (name, address)
    return targets
