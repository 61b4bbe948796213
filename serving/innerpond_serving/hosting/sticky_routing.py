"""Finds an engine replica for a debate on a cluster.

A debate holds an assignment: one Serve request that stays open until the debate ends. Serve then balances,
scales and drains the replicas by their debates, and each debate stays where its prefix is cached. The tokens
themselves go straight to the replica's relay.
"""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from innerpond_router.providers.affinity import SessionAffinity
from innerpond_router.providers.attempt import Attempt
from innerpond_router.providers.faults import REQUEST_FAULTS, Fault
from innerpond_router.providers.http import HttpTransport
from innerpond_serving.engines.relay import Address
from innerpond_serving.hosting.names import engine_name

_ASSIGNMENT_TIMEOUT_S = 2.0  # Serve would wait for ever for an engine that is loading


class _Assignment:
    """The open Serve request that ties one debate to one engine replica."""

    def __init__(self, handle: Any) -> None:
        self._response = handle.assignment.remote()
        self.address: asyncio.Future[Address] = asyncio.ensure_future(anext(self._response))

    def release(self) -> None:
        if not self.address.done():
            self.address.cancel()
        elif not self.address.cancelled():
            self.address.exception()  # or asyncio would log an error that nobody retrieved
        self._response.cancel()


class StickyTransport(HttpTransport):
    """Sends all of a debate's calls to an engine to the same replica of that engine."""

    def __init__(self, engines: Collection[str]) -> None:
        super().__init__()
        self._engines = engines
        self._handles: dict[str, Any] = {}
        self._assignments: dict[tuple[SessionAffinity, str], _Assignment] = {}

    async def send(self, attempt: Attempt) -> None:
        name = attempt.endpoint.name
        if name not in self._engines:
            return await super().send(attempt)
        key = (attempt.affinity, name)
        try:
            address = await self._address(key)
            attempt.endpoint = replace(attempt.endpoint, base_url=address.url, api_key=address.token)
            await super().send(attempt)
        except Fault as fault:
            if fault.kind not in REQUEST_FAULTS:
                self._release(key)
            raise

    async def _address(self, key: tuple[SessionAffinity, str]) -> Address:
        affinity, name = key
        try:
            if name not in self._handles:
                handle = await asyncio.to_thread(serve.get_app_handle, engine_name(name))
                self._handles[name] = handle.options(stream=True)
            if key not in self._assignments:
                self._assignments[key] = _Assignment(self._handles[name])
                affinity.on_end.append(partial(self._release, key))
            address = self._assignments[key].address
            await asyncio.wait([address], timeout=_ASSIGNMENT_TIMEOUT_S)
            if address.done() and not address.cancelled():
                return address.result()
        except (RayError, RayServeException) as error:
            raise Fault("unreachable", f"its engine is not up: {type(error).__name__}") from error
        raise Fault("unreachable", "its engine is not up")

    def _release(self, key: tuple[SessionAffinity, str]) -> None:
        assignment = self._assignments.pop(key, None)
        if assignment is not None:
            assignment.release()
