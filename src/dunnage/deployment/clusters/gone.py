"""`remove --cluster-gone`: what went with a cluster is forgotten, and the rest is destroyed."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from dunnage.cluster.connect import ClusterUnreachable
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.select import cluster_of, describe
from dunnage.deployment.session import Session
from dunnage.deployment.zarf.locate import following_cluster
from dunnage.errors import DunnageError
from dunnage.protocol.changes import Change, NodePlan
from dunnage.protocol.steps import Planned
from dunnage.state.records import NodeRecord

_GONE = "gone with its cluster"
_CLUSTER_RESOURCES = ("kubernetes_", "helm_", "kubectl_")


def gone_with_cluster(session: Session, records: Collection[NodeRecord]) -> set[str]:
    """The slots of the nodes that leave nothing to destroy. Refuse if a cluster still answers."""
    if not session.settings.cluster.cluster_gone:
        return set()
    clusters = (each.provides or cluster_of(each) for each in records)
    for cluster in {each.identity: each for each in clusters if each}.values():
        _check_gone(session, cluster)
    if following_cluster(session.ledger.store, session.name, session.settings):
        # A plain Zarf package's actions are meant for its cluster, and might reach its successor.
        return {each.slot for each in records if cluster_of(each)}
    owners = {each.owner for each in records if each.in_cluster}
    return {
        each.slot
        for each in records
        # The actions of such a component would only fail to reach it.
        if each.in_cluster
        or (each.fleeting and (each.owner in owners or _awaits_cluster(each)))
        or _only_in_cluster(each)
    }


def plan_to_forget(record: NodeRecord) -> Planned:
    changes = tuple(
        Change(address=each.address, type=each.type, action="forget", reason=_GONE)
        for each in record.resources
    )
    plan = NodePlan(
        node=record.name, kind=record.kind, layer=record.layer, destroy=True, changes=changes
    )
    return Planned(plan=plan, effect=_GONE)


def is_plan_to_forget(planned: Planned) -> bool:
    return planned.effect == _GONE


def _awaits_cluster(record: NodeRecord) -> bool:
    return bool(record.desired.context and record.desired.context.awaits)


def _only_in_cluster(record: NodeRecord) -> bool:
    made = [each.type.startswith(_CLUSTER_RESOURCES) for each in record.resources]
    return bool(record.desired.cluster and made and all(made))


def _check_gone(session: Session, cluster: ClusterTarget) -> None:

    try:
        try:
            session.clusters.reach(cluster)
        except DunnageError:
            if not (session.settings.cluster.is_named and cluster.provider):
                raise
            session.clusters.provided.probe(cluster)
    except ClusterUnreachable as error:
        if error.status in (401, 403):
            summary = "a cluster still answers at its address, so it may not be gone"
            raise DunnageError.of([replace(error.problems[0], summary=summary)]) from error
        return
    except DunnageError:
        return  # another cluster has its address, or its kubeconfig went with it
    raise DunnageError(
        f"the cluster {describe(cluster)} is not gone: it answers",
        remedy="Leave out --cluster-gone, so that what is in it is removed too.",
    )
