"""`package list`: the store's deployments, and the packages that only the cluster knows."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal, Unpack

from dunnage.cluster.connect import NoKubeconfig, connect
from dunnage.cluster.zarf.package_secret import PackageRecord, read_packages
from dunnage.deployment.clusters.select import named_cluster
from dunnage.deployment.settings import RunSettings
from dunnage.deployment.stores.locate import stores_by_name
from dunnage.deployment.zarf_secret import zarf_packages
from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.packager.options import Options, explaining_os_errors
from dunnage.protocol.registry import RELEASE_KIND
from dunnage.state.ledger import Ledger
from dunnage.state.records import NodeRecord, PackageId
from dunnage.state.stores.base import Store
from dunnage.verbs.list import deployments
from dunnage.verbs.status import DeploymentStatus, NodeStatus

_FINE = ("Succeeded", "", None)  # old versions of Zarf wrote no status


class ListedPackage(Frozen):
    name: str
    """What `package remove` takes."""
    package: str
    namespace_override: str
    version: str
    components: tuple[str, ...]
    status: str
    known_to: Literal["store", "cluster"]


@explaining_os_errors()
def list_packages(**options: Unpack[Options]) -> list[ListedPackage]:
    """List the packages. An unreadable cluster is only a warning, unless the options name it."""
    settings = RunSettings.of(options)
    stores, listed = stores_by_name(settings, ambient=True), []
    for each in deployments(ambient=True, **options):
        written = zarf_packages(each.name, _records(stores.get(each.name), each.name))
        for problem in () if each.is_readable else each.problems:
            settings.warn(problem)
        listed.append(
            ListedPackage(
                name=each.name,
                package=each.package.name,
                namespace_override=written[0].context.namespace if written else "",
                version=each.package.version,
                components=tuple(dict.fromkeys(node.component for node in each.nodes)),
                status=each.status,
                known_to="store",
            )
        )
    listed += (_from_cluster(*each) for each in _only_in_cluster(settings).items())
    return sorted(listed, key=lambda each: each.name)


def deployed_by_zarf(settings: RunSettings) -> list[DeploymentStatus]:
    """The status of what only Zarf deployed. Its record has releases, but no objects or times."""
    statuses = []
    for key, record in _only_in_cluster(settings).items():
        listed = _from_cluster(key, record)
        package = PackageId(
            name=listed.package, version=listed.version, digest=record.get("digest", "")
        )
        nodes = tuple(
            NodeStatus(
                node=f"{each['name']}/chart:{chart['chartName']}" if chart else each["name"],
                component=each["name"],
                kind=RELEASE_KIND if chart else "component",
                layer="zarf",
                status="deployed" if each.get("status") in _FINE else each["status"].lower(),
                package=package,
                release=f"{chart['namespace']}/{chart['chartName']}" if chart else None,
            )
            for each in record["deployedComponents"]
            for chart in each["installedCharts"] or [None]
        )
        statuses.append(
            DeploymentStatus(
                name=key, package=package, status=listed.status, deployed_by="zarf", nodes=nodes
            )
        )
    return statuses


def _records(store: Store | None, name: str) -> list[NodeRecord]:
    """A deployment's records, or none if it has none yet or they cannot be read."""
    with suppress(DunnageError, OSError):
        return Ledger(store, name).in_order() if store else []
    return []


def _only_in_cluster(settings: RunSettings) -> dict[str, PackageRecord]:
    ours = set[str]()
    for name, store in stores_by_name(settings, ambient=True).items():
        ours |= {name, *(each.key for each in zarf_packages(name, _records(store, name)))}
    found, errors = {}, []
    try:
        for key, record in read_packages(connect(named_cluster(settings.cluster))).items():
            if isinstance(record, DunnageError):
                errors.append(record)
            elif key not in ours:
                found[key] = record
    except DunnageError as error:
        if settings.cluster.is_named:
            raise
        errors += [] if isinstance(error, NoKubeconfig) else [error]
    for problem in (problem for each in errors for problem in each.problems):
        settings.warn(problem)
    return found


def _from_cluster(key: str, record: PackageRecord) -> ListedPackage:
    components = record["deployedComponents"]
    troubles = (each["status"] for each in components if each.get("status") not in _FINE)
    return ListedPackage(
        name=key,
        package=record["name"],
        namespace_override=record.get("namespaceOverride", ""),
        version=record["data"]["metadata"].get("version", ""),
        components=tuple(each["name"] for each in components),
        status=next(troubles, "deployed").lower(),
        known_to="cluster",
    )
