"""Finding the controller's Packages, for the commands that otherwise ignore the controller."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dunnage.cluster.connect import connect
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.settings import ClusterFlags
from dunnage.errors import DunnageError
from dunnage.formats import NewerFormat
from dunnage.state.placement.model import moved_to
from dunnage.state.stores.base import Store

if TYPE_CHECKING:
    from dunnage.crd.client import ListedResource


def listed_in(store: Store, name: str = "") -> list[ListedResource]:
    if not store.address.startswith("kubernetes://"):
        return []  # before the Kubernetes client is imported, which is slow
    from dunnage.crd.client import listed_for

    return listed_for(store, name)


def store_of_package(name: str, flags: ClusterFlags) -> Store | None:
    """The store of the Package of this name, in the cluster of the flags or the shell."""
    from dunnage.crd.client import only_package
    from dunnage.state.stores.kubernetes import ClusterStore

    remedy = "Choose one with --store kubernetes://NAMESPACE. For one more, give another --name."
    try:
        target = named_cluster(flags)
    except DunnageError:
        return None  # whoever needs the cluster says why it cannot be reached
    found = only_package(connect(target), name, remedy)
    return ClusterStore(target, found.metadata.namespace) if found else None


def packages_of_cluster(flags: ClusterFlags) -> list[tuple[Store, ListedResource]]:
    from dunnage.crd.client import list_packages
    from dunnage.state.stores.kubernetes import ClusterStore

    try:
        target = named_cluster(flags)
        found = list_packages(connect(target))
    except NewerFormat:
        raise
    except DunnageError:
        return []  # the cluster is only one more place to look
    return [(ClusterStore(target, each.namespace), each) for each in found]


def promised_store(store: Store, name: str) -> Store | None:
    """The store that `deploy --managed` chose, if a Package is there, even with no records."""
    later = moved_to(store, name)
    return later if later and listed_in(later, name) else None


def check_not_managed(store: Store, name: str) -> None:
    if store.address.startswith("kubernetes://"):
        from dunnage.crd.client import refuse_if_managed

        refuse_if_managed(store, name)
