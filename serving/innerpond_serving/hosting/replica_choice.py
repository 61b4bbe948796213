"""Which of an engine's replicas Ray Serve gives a debate to."""

from ray.serve.request_router import FIFOMixin, PendingRequest, RequestRouter, RunningReplica

IS_UP = "is_up"


class WorkingReplicasFirst(FIFOMixin, RequestRouter):
    """Passes over replicas whose engine is down. They are the least busy, so Serve would prefer them."""

    async def choose_replicas(
        self, candidate_replicas: list[RunningReplica], pending_request: PendingRequest | None = None
    ) -> list[list[RunningReplica]]:
        working = [replica for replica in candidate_replicas if replica.routing_stats.get(IS_UP)]
        # Serve takes the least busy of these. If none works, the call fails at once and goes elsewhere.
        return [working or candidate_replicas]
