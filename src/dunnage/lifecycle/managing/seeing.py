"""Where the commands that know nothing else of the controller come across its Packages."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from dunnage.errors import DunnageError
from dunnage.lifecycle.options import Options
from dunnage.lifecycle.targeting.clusters import named_cluster
from dunnage.state.forwarding import moved_to
from dunnage.state.store import Store

if TYPE_CHECKING:
    from dunnage.managed.resource import Package


def packages_in(store: Store, name: str = "") -> list[Package]:
    if not store.address.startswith("kubernetes://"):
        return []  # before the Kubernetes client is imported, which is slow
    from dunnage.managed.finding import packages_of

    return packages_of(store, name)


def store_of_package(name: str, options: Options) -> Store | None:
    """That of the Package of this name in the cluster of the flags or the shell."""
    from dunnage.cluster.access import connect
    from dunnage.managed.finding import only_package
    from dunnage.state.cluster_store import ClusterStore

    remedy = "Choose one with --store kubernetes://NAMESPACE. For one more, give another --name."
    try:
        target = named_cluster(options)
    except DunnageError:
        return None  # whoever needs the cluster says why it cannot be reached
    found = only_package(connect(target), name, remedy)
    return ClusterStore(target, found.metadata.namespace) if found else None


def packages_of_cluster(options: Options) -> list[tuple[Store, Package]]:
    from dunnage.cluster.access import connect
    from dunnage.managed.finding import visible_packages
    from dunnage.state.cluster_store import ClusterStore

    with suppress(DunnageError):  # the cluster is only one more place to look
        target = named_cluster(options)
        found = visible_packages(connect(target))
        return [(ClusterStore(target, each.metadata.namespace), each) for each in found]
    return []


def promised_store(store: Store, name: str) -> Store | None:
    """Where a hand-over sent this name, if a Package has it there, even with no records yet."""
    later = moved_to(store, name)
    return later if later and packages_in(later, name) else None


def check_not_managed(store: Store, name: str) -> None:
    if store.address.startswith("kubernetes://"):
        from dunnage.managed.finding import refuse_if_managed

        refuse_if_managed(store, name)
