"""Each endpoint's status, over all live server replicas."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from innerpond_router.endpoints.endpoint import label_of
from innerpond_router.state.registry import Drain, is_drained
from innerpond_serving.config import Config
from innerpond_serving.store.endpoints import Report, report_key
from innerpond_serving.upstreams import EndpointConfig
from innerpond_serving.wiring import copies_of

_WORST_FIRST = ("locked_out", "failing", "rate_limited", "ok")

Status = dict[str, Any]


def listing(config: Config, drains: frozenset[Drain], reports: Sequence[Report]) -> dict[str, Any]:
    data = [_endpoint(name, entry, drains, reports) for name, entry in config.endpoints.items()]
    return {"object": "list", "replicas": len(reports), "data": data}


def _endpoint(
    name: str, entry: EndpointConfig, drains: frozenset[Drain], reports: Sequence[Report]
) -> Status:
    copies = []
    all_facts = []
    for number, address in copies_of(entry).items():
        key = report_key(name, address)
        facts = [report[key] for report in reports if key in report]
        all_facts += facts
        is_enabled = entry.enabled and not is_drained(drains, name, address)
        copies.append(
            {
                "name": label_of(name, number),
                "base_url": address if entry.provider else None,
                "enabled": is_enabled,
                "state": _state(entry, is_enabled, facts),
                **_figures(facts),
            }
        )
    about = {"name": name, "tier": entry.tier, "model": entry.model, "rpm": entry.rpm, "tpm": entry.tpm}
    if len(copies) == 1:
        return about | copies[0] | {"copies": []}
    return about | {
        "base_url": None,
        "enabled": any(copy["enabled"] for copy in copies),
        "state": _fleet_state({copy["state"] for copy in copies}),
        **_figures(all_facts),
        "copies": copies,
    }


def _state(entry: EndpointConfig, is_enabled: bool, facts: Sequence[Status]) -> str:
    if not entry.enabled:
        return "disabled"
    if not is_enabled:
        return "draining" if any(fact["in_flight"] for fact in facts) else "drained"
    states = {fact["state"] for fact in facts}
    return next((state for state in _WORST_FIRST if state in states), "unknown")


def _fleet_state(states: set[str]) -> str:
    if len(states) == 1:
        return next(iter(states))
    if "ok" in states:
        return "partial"
    return next(state for state in (*_WORST_FIRST, "unknown", "draining") if state in states)


def _figures(facts: Sequence[Status]) -> Status:
    errors = [fact["last_error"] for fact in facts if fact["last_error"]]
    return {
        "queued": sum(fact["queued"] for fact in facts),
        "in_flight": sum(fact["in_flight"] for fact in facts),
        "latency": {name: _mean(facts, name) for name in ("first_token_s", "tokens_per_s")},
        "last_error": max(errors, key=lambda error: error["at"], default=None),
    }


def _mean(facts: Sequence[Status], name: str) -> float | None:
    known = [fact[name] for fact in facts if fact[name] is not None]
    return round(fmean(known), 3) if known else None
