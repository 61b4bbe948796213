"""What the routers of one replica share, from its first configuration to its latest."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

from innerpond_router.endpoints.endpoint import Endpoint
from innerpond_router.state.endpoint_state import EndpointState
from innerpond_router.state.lengths import Lengths
from innerpond_router.state.rate_budget import RateBudget
from innerpond_router.state.record import EndpointRecord, FleetRecord

Drain = tuple[str, str]  # an endpoint's name, and the address of one copy or `EVERY_COPY`
EVERY_COPY = ""


def is_drained(drains: frozenset[Drain], name: str, address: str) -> bool:
    return (name, EVERY_COPY) in drains or (name, address) in drains


class Registry:
    """Keeps each endpoint's record for as long as any router, and so any debate, may use it."""

    def __init__(self) -> None:
        self.lengths = Lengths()
        self.latest: list[EndpointState] = []
        self.version = 0  # rises whenever the endpoints that may be called change
        self._drains: frozenset[Drain] = frozenset()
        self._first_share = 1.0
        self._fleets: WeakValueDictionary[str, FleetRecord] = WeakValueDictionary()
        self._records: WeakValueDictionary[tuple[str, ...], EndpointRecord] = WeakValueDictionary()

    def configure(self, endpoints: Sequence[Endpoint]) -> list[EndpointState]:
        self.latest = [EndpointState(endpoint, self._record_of(endpoint)) for endpoint in endpoints]
        self.version += 1
        return self.latest

    def set_drains(self, drains: frozenset[Drain]) -> None:
        if drains == self._drains:
            return
        self._drains = drains
        self.version += 1
        for record in list(self._records.values()):
            self._apply_drains(record)

    def share_limits(self) -> None:
        """Other replicas may exist, so from now on no rate limit is used before a share of it is granted."""
        self._first_share = 0.0
        for fleet in list(self._fleets.values()):
            fleet.rate.share = 0.0

    def rate_budgets(self) -> dict[str, RateBudget]:
        """Those with a limit, under names that every replica knows them by."""
        return {name: fleet.rate for name, fleet in list(self._fleets.items()) if fleet.rate.is_limited}

    def _record_of(self, endpoint: Endpoint) -> EndpointRecord:
        key = (endpoint.name, endpoint.model, endpoint.base_url, endpoint.socket or "")
        record = self._records.get(key)
        if record is None:
            record = self._records[key] = EndpointRecord(endpoint, self._fleet_of(endpoint))
            self._apply_drains(record)
        else:
            record.reconfigure(endpoint)
        record.fleet.rate.set_limits(endpoint.rpm, endpoint.tpm)
        return record

    def _fleet_of(self, endpoint: Endpoint) -> FleetRecord:
        key = f"{endpoint.name} {endpoint.model}"
        fleet = self._fleets.get(key)
        if fleet is None:
            fleet = self._fleets[key] = FleetRecord()
            fleet.rate.share = self._first_share
        return fleet

    def _apply_drains(self, record: EndpointRecord) -> None:
        record.set_drained(is_drained(self._drains, record.endpoint.name, record.endpoint.base_url))
