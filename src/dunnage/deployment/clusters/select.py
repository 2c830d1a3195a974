"""Choosing the cluster for a deploy or a removal, before anything is changed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.settings import ClusterFlags
from dunnage.errors import DunnageError
from dunnage.state.placement.model import CLUSTER_STORE
from dunnage.state.records import NodeRecord


def cluster_of(record: NodeRecord) -> ClusterTarget | None:
    desired = record.desired
    return desired.context.cluster if desired.context else desired.cluster


def cluster_of_secrets(record: NodeRecord) -> ClusterTarget | None:
    """The cluster of its Secrets. None if a pod, which may not know its identity, recorded it."""
    place = record.desired.secret_place
    return place.cluster if place and place.cluster.kubeconfig else None


def named_cluster(flags: ClusterFlags) -> ClusterTarget:
    """The cluster that the flags name, or else the shell's."""
    from dunnage.cluster.connect import locate

    return locate([str(flags.kubeconfig or "")], flags.context)


def find_again(recorded: ClusterTarget, flags: ClusterFlags) -> ClusterTarget:
    """Reach a recorded cluster by the flags, else by its recorded kubeconfig, else the shell's."""
    from dunnage.cluster.connect import locate

    if flags.retarget:
        return _retargeted(recorded, flags)
    if flags.is_named:
        return same_cluster(recorded, named_cluster(flags))
    try:
        return same_cluster(recorded, locate(recorded.kubeconfig, recorded.context or None))
    except DunnageError as first:
        try:
            return same_cluster(recorded, named_cluster(flags))
        except DunnageError:
            raise first from None


def _retargeted(recorded: ClusterTarget, flags: ClusterFlags) -> ClusterTarget:
    """Reach it under --retarget, which may be meant for a cloud, so the shell never chooses."""
    try:
        return find_again(recorded, replace(flags, retarget=False))
    except DunnageError:
        if flags.is_named:
            return named_cluster(flags)
    from dunnage.cluster.connect import locate

    return locate(recorded.kubeconfig, recorded.context or None)


def check_same_cluster(target: ClusterTarget, records: Iterable[NodeRecord]) -> None:
    for record in records:
        recorded = cluster_of(record) or cluster_of_secrets(record)
        if recorded and not (record.fleeting or recorded.provider):
            same_cluster(recorded, target)


def describe(target: ClusterTarget) -> str:
    return f"{target.context} ({target.server})" if target.context else target.server


def same_cluster(recorded: ClusterTarget, found: ClusterTarget) -> ClusterTarget:
    if recorded.provider and found.identity == found.server != recorded.identity:
        from dunnage.state.stores.kubernetes import ClusterStore

        # It may not read kube-system's UID, but the cluster's store remembers it.
        namespace = CLUSTER_STORE.removeprefix("kubernetes://")
        if ClusterStore(found, namespace).identity.endswith(f"={recorded.identity}"):
            return found.model_copy(update={"identity": recorded.identity})
    if recorded.identity != found.identity:
        raise DunnageError(
            "this is not the cluster that it was deployed to",
            detail=f"Deployed to: {describe(recorded)}, identity {recorded.identity}\n"
            f"Reached now: {describe(found)}, identity {found.identity}",
            remedy="Choose the first with --kubeconfig or --context. For a second cluster, "
            "deploy under another --name."
            + " If the move is meant, add --retarget."
            * (not recorded.provider),
        )
    return found
