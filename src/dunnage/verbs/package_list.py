"""`package list`: the store's deployments, and the packages that only the cluster knows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal, Unpack

from dunnage.cluster.connect import NoKubeconfig, connect
from dunnage.cluster.names import without_cluster
from dunnage.cluster.target import ClusterTarget
from dunnage.cluster.zarf.package_secret import PackageRecord, read_packages
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import stores_by_name
from dunnage.deployment.zarf.follow import follow_to_read
from dunnage.deployment.zarf.locate import Located, following_cluster
from dunnage.deployment.zarf_secret import ZarfPackage, zarf_packages
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord
from dunnage.state.stores.base import Store
from dunnage.state.stores.memory import ReadOnlyStore
from dunnage.verbs.list import deployments
from dunnage.verbs.status import DeploymentStatus, status_of

_FINE = ("Succeeded", "", None)  # old versions of Zarf wrote no status


class ListedPackage(Frozen):
    name: str
    """What `package remove` takes."""
    package: str
    namespace_override: str
    version: str
    connectivity: str = ""
    """`airgap` or `connected`, for a package in this cluster."""
    components: tuple[str, ...]
    status: str
    known_to: Literal["store", "cluster"]


@explaining_os_errors()
def list_packages(**options: Unpack[Options]) -> list[ListedPackage]:
    """List the packages. An unreadable cluster is only a warning, unless the options name it.

    As in Zarf, a plain Zarf package is listed only if it is in this cluster.
    """
    settings = RunSettings.of(options)
    stores, listed = stores_by_name(settings, ambient=True), []
    cluster, records = _read_cluster(settings)
    others = _not_recorded(cluster, records, stores)
    for each in deployments(ambient=True, **options):
        store, name = stores.get(each.name), each.name
        written = zarf_packages(name, _records(store, name))
        if cluster and store and following_cluster(store, name, settings):
            name = without_cluster(name)
            if name in others or any(not _is_in(cluster, package) for package in written):
                continue
        for problem in () if each.is_readable else each.problems:
            settings.warn(problem)
        listed.append(
            ListedPackage(
                name=name,
                package=each.package.name,
                namespace_override=written[0].context.namespace if written else "",
                version=each.package.version,
                connectivity=_connectivity(records[name]) if written and name in records else "",
                components=tuple(dict.fromkeys(node.component for node in each.nodes)),
                status=each.status,
                known_to="store",
            )
        )
    listed += (_from_cluster(key, records[key]) for key in others)
    return sorted(listed, key=lambda each: each.name)


def deployed_by_zarf(settings: RunSettings) -> list[DeploymentStatus]:
    """The status of each package that only the cluster has a record of."""
    cluster, records = _read_cluster(settings)
    statuses, empty = [], ReadOnlyStore("the cluster", {})
    for key in _not_recorded(cluster, records, stores_by_name(settings, ambient=True)):
        try:
            ledger = follow_to_read(Ledger(empty, key), Located(empty, key, cluster))
        except DunnageError as error:
            settings.warn(error.problems[0])
        else:
            statuses.append(status_of(ledger, settings))
    return list(filter(None, statuses))


def _records(store: Store | None, name: str) -> list[NodeRecord]:
    """A deployment's records, or none if it has none yet or they cannot be read."""
    with suppress(DunnageError, OSError):
        return Ledger(store, name).in_order() if store else []
    return []


def _read_cluster(settings: RunSettings) -> tuple[ClusterTarget | None, dict[str, PackageRecord]]:
    """The cluster of the flags or the shell, with Zarf's records in it."""
    try:
        cluster = named_cluster(settings.cluster)
        found = read_packages(connect(cluster))
    except DunnageError as error:
        if settings.cluster.is_named:
            raise
        for problem in () if isinstance(error, NoKubeconfig) else error.problems:
            settings.warn(problem)
        return None, {}
    for damaged in (each for each in found.values() if isinstance(each, DunnageError)):
        settings.warn(damaged.problems[0])
    return cluster, {key: each for key, each in found.items() if not isinstance(each, DunnageError)}


def _not_recorded(
    cluster: ClusterTarget | None, keys: Iterable[str], stores: Mapping[str, Store]
) -> list[str]:
    """Those of the cluster's packages that no deployment in the stores has put there."""
    ours = {
        package.key
        for name, store in stores.items()
        for package in zarf_packages(name, _records(store, name))
        if cluster and _is_in(cluster, package)
    }
    return [key for key in keys if key not in ours]


def _is_in(cluster: ClusterTarget, package: ZarfPackage) -> bool:
    return bool(package.context.cluster and package.context.cluster.identity == cluster.identity)


def _connectivity(record: PackageRecord) -> str:
    return str(record.get("packageConnectivity") or "airgap")


def _from_cluster(key: str, record: PackageRecord) -> ListedPackage:
    components = record["deployedComponents"]
    troubles = (each["status"] for each in components if each.get("status") not in _FINE)
    return ListedPackage(
        name=key,
        package=record["name"],
        namespace_override=record.get("namespaceOverride", ""),
        version=record["data"]["metadata"].get("version", ""),
        connectivity=_connectivity(record),
        components=tuple(each["name"] for each in components),
        status=next(troubles, "deployed").lower(),
        known_to="cluster",
    )
