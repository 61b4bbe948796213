"""Keeps a replica's router in step with the others', through the store and about once a second."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any

from innerpond_router.state.endpoint_state import EndpointState
from innerpond_serving.runs.maintenance import repeat
from innerpond_serving.runs.snapshot import Live
from innerpond_serving.store import endpoints
from innerpond_serving.store.database import Store, StoreError
from innerpond_serving.store.endpoints import STAKE_S, Report, report_key

# How often each task runs.
_DRAINS_S = 0.5
_SHARES_S = 0.5
_REPORT_S = 1


class EndpointSync:
    """Follows drains, takes shares of rate limits, and reports how the endpoints are doing."""

    def __init__(self, live: Live, store: Store, replica_id: str) -> None:
        self._live = live
        self._store = store
        self._replica_id = replica_id
        self._now = asyncio.get_running_loop().time
        self._reading = asyncio.Lock()  # or an older read could undo a newer one
        self._published: Report | None = None
        self._share_expiry: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def running(self, is_server: bool) -> AsyncIterator[None]:
        """The replica must have its lease. A command obeys drains and limits too, but does not report."""
        self._live.snapshot.router.registry.share_limits()
        chores = [(self.follow_drains, _DRAINS_S), (self._take_shares, _SHARES_S)]
        if is_server:
            chores.append((self._publish, _REPORT_S))
        for chore, _ in chores:  # before the first request
            with suppress(StoreError):
                await chore()
        tasks = [repeat(chore, seconds) for chore, seconds in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            if self._share_expiry:
                self._share_expiry.cancel()

    async def follow_drains(self) -> None:
        async with self._reading:
            drains = await self._store.read(endpoints.drained)
            self._live.snapshot.router.registry.set_drains(drains)

    def report(self) -> Report:
        now = self._now()
        return {
            report_key(state.endpoint.name, state.endpoint.base_url): _status_of(state, now)
            for state in self._live.snapshot.router.states
        }

    async def _publish(self) -> None:
        report = self.report()
        if report == self._published:  # so an idle server writes nothing
            return
        self._published = None  # a write that fails may still have landed
        if await self._store.write(endpoints.publish, self._replica_id, report):
            self._published = report

    async def _take_shares(self) -> None:
        budgets = self._live.snapshot.router.registry.rate_budgets()
        if not budgets:
            return
        asked_at = self._now()
        demands = {name: budget.demand(asked_at) for name, budget in budgets.items()}
        granted = await self._store.write(endpoints.take_shares, self._replica_id, demands)
        for name, budget in budgets.items():
            share, replicas = granted.get(name, (0.0, 1))
            budget.set_share(share, replicas, self._now())
        if self._share_expiry:
            self._share_expiry.cancel()
        self._share_expiry = asyncio.get_running_loop().call_at(asked_at + STAKE_S, self._give_up_shares)

    def _give_up_shares(self) -> None:
        """For when the store has been silent so long that other replicas may have taken this one's shares."""
        for budget in self._live.snapshot.router.registry.rate_budgets().values():
            budget.set_share(0.0, 1, self._now())


def _status_of(state: EndpointState, now: float) -> dict[str, Any]:
    latency = state.latency
    last_error = state.health.last_error
    queued = len(state.record.unsent)
    return {
        "state": _condition(state, now),
        "queued": queued,
        "in_flight": state.load - queued,
        "first_token_s": round(latency.first_token_s, 3) if latency.knows_wait else None,
        "tokens_per_s": round(1 / max(latency.token_s, 1e-6), 1) if latency.knows_speed else None,
        "last_error": asdict(last_error) if last_error else None,
    }


def _condition(state: EndpointState, now: float) -> str:
    health = state.health
    if now < health.locked_until:
        return "locked_out"
    if now < health.ready_at or state.allowances.are_used_up(now):
        return "rate_limited"
    if health.is_open(now, load=1):
        return "failing"
    return "ok"
