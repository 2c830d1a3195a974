"""Reaching the clusters that records name, by this run's kubeconfig."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.provided import ProvidedClusters
from dunnage.deployment.clusters.select import cluster_of, find_again, named_cluster
from dunnage.deployment.settings import ClusterFlags
from dunnage.errors import DunnageError
from dunnage.process.environment import in_pod
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord, SecretPlace


class Clusters:
    """Remembers how this run reaches each cluster. None of that is written to a record."""

    def __init__(self, flags: ClusterFlags, provided: ProvidedClusters) -> None:
        self._flags, self.provided, self._guard = flags, provided, threading.Lock()
        self._found: dict[ClusterTarget, ClusterTarget | DunnageError] = {}
        self._by_slot: dict[str, tuple[ClusterTarget | None, SecretPlace | None]] = {}

    def reach(self, recorded: ClusterTarget) -> ClusterTarget:
        """Look for a recorded cluster only once, so that an unreachable one costs one timeout."""
        if recorded.provider:
            return self.provided.reach(recorded)
        with self._guard:
            if recorded not in self._found:
                try:
                    self._found[recorded] = find_again(recorded, self._flags)
                except DunnageError as error:
                    self._found[recorded] = error
        if isinstance(found := self._found[recorded], DunnageError):
            raise found
        return found

    def locate(self, ledger: Ledger, records: Iterable[NodeRecord]) -> None:
        """Reach the clusters of these nodes, and those of their Secrets, for `as_reached`."""
        for record in records:
            context, place = record.desired.context, record.desired.secret_place
            provider = ledger.nodes.get(context.awaits) if context else None
            cluster = cluster_of(record) or (provider.provides if provider else None)
            if not self._flags.cluster_gone:
                cluster, place = cluster and self.reach(cluster), place and self._reach_place(place)
            self._by_slot[record.slot] = cluster, place

    def as_reached(self, record: NodeRecord) -> NodeRecord:
        """A copy of the record with the clusters that `locate` found for it, if it was called."""
        if record.slot not in self._by_slot:
            return record
        cluster, place = self._by_slot[record.slot]
        if context := record.desired.context:
            context = context.model_copy(update={"cluster": cluster})
            return record.with_desired(context=context, secret_place=place)
        return record.with_desired(cluster=cluster, secret_place=place)

    def _reach_place(self, place: SecretPlace) -> SecretPlace:
        if in_pod():
            return place
        recorded = place.cluster  # it has no kubeconfig if a pod recorded it
        found = self.reach(recorded) if recorded.kubeconfig else named_cluster(self._flags)
        return place.model_copy(update={"cluster": found})
