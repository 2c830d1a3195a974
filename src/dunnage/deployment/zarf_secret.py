"""Writing Zarf's own record of a package, so that either tool can go on from the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dunnage.archive.content_store import ContentStore
from dunnage.archive.zarf_versions import ZARF_VERSION
from dunnage.cluster.api import ApiError
from dunnage.cluster.connect import connect
from dunnage.cluster.names import record_key
from dunnage.cluster.zarf.package_secret import (
    PackageRecord,
    delete_package,
    read_package,
    write_package,
)
from dunnage.definition.built_definition import built_document
from dunnage.errors import DunnageError, Problem
from dunnage.state.ledger import Ledger
from dunnage.state.records import Context, NodeRecord

INSTALLED = "installedCharts"
_STATUSES = {"failed": "Failed", "interrupted": "Failed", "removing": "Removing"}

Entry = dict[str, Any]


@dataclass(frozen=True)
class ZarfPackage:
    """A deployment's own package, or one nested in it, as Zarf would know it."""

    prefix: str
    """What the paths of its components start with."""
    name: str
    context: Context

    @property
    def key(self) -> str:
        return record_key(self.name, self.context.namespace)

    def components(self, records: Iterable[NodeRecord]) -> dict[str, list[NodeRecord]]:
        found: dict[str, list[NodeRecord]] = {}
        for record in records:
            if _prefix(record) == self.prefix:
                found.setdefault(_owner(record).removeprefix(self.prefix), []).append(record)
        return found


def zarf_packages(deployment: str, records: Iterable[NodeRecord]) -> list[ZarfPackage]:
    """The packages that have used a cluster, each with the context of its latest deploy."""
    found = {}
    for record in sorted(records, key=lambda each: each.updated):
        if (context := record.desired.context) and context.cluster:
            prefix, own = _prefix(record), record_key("", context.namespace)
            name = context.package if prefix else deployment.removesuffix(own)
            package = ZarfPackage(prefix, name, context)
            found[prefix, package.key] = package
    return list(found.values())


def write_zarf_records(
    ledger: Ledger,
    content: ContentStore,
    before: Sequence[NodeRecord],
    now: Sequence[NodeRecord],
    *,
    if_allowed: bool,
) -> None:
    """`before` has the records at the revision's start. `if_allowed` ignores a 403 answer."""
    deploying = bool(ledger.record and ledger.record.history[-1].verb == "deploy")
    current = {each.prefix: each for each in zarf_packages(ledger.name, now)}
    known = {(p.prefix, p.key): p for p in (*zarf_packages(ledger.name, before), *current.values())}
    problems: list[Problem] = []
    for package in known.values():
        renamed = current.get(package.prefix, package).key != package.key
        ours = {} if renamed else package.components(now)
        try:
            _update(package, ours, package.components(before), content, deploying=deploying)
        except DunnageError as error:
            if not (if_allowed and isinstance(error, ApiError) and error.status == 403):
                problems += error.problems
    if problems:
        raise DunnageError.of(problems)


def _update(
    package: ZarfPackage,
    now: dict[str, list[NodeRecord]],
    before: dict[str, list[NodeRecord]],
    content: ContentStore,
    *,
    deploying: bool,
) -> None:
    touched = {name for name in now.keys() | before.keys() if now.get(name) != before.get(name)}
    context = package.context
    assert context.cluster is not None
    cluster = connect(context.cluster)
    old = read_package(cluster, package.key) or {}
    entries = {each["name"]: each for each in old.get("deployedComponents", ())}
    if not touched and now.keys() <= entries.keys():
        return
    generation = old.get("generation", 0) + (deploying or not old)
    for name in touched | (now.keys() - entries.keys()):
        nodes, entry = now.get(name, []), entries.get(name, {})
        charts = _merged_charts(entry.get(INSTALLED, ()), before.get(name, ()), nodes)
        if nodes or charts:
            seen = generation if deploying else entry.get("observedGeneration", generation)
            status = _status(nodes) if nodes else entry["status"]
            entries[name] = {"name": name, INSTALLED: charts}
            entries[name] |= {"status": status, "observedGeneration": seen}
        else:
            entries.pop(name, None)
    if not entries:
        delete_package(cluster, package.key)
        return
    record: PackageRecord = old | {"name": package.name, "generation": generation}
    if (deploying and now) or not old:
        record |= _described(package, old, entries, content)
    order = {each["name"]: index for index, each in enumerate(record["data"]["components"])}
    record["deployedComponents"] = sorted(entries.values(), key=lambda e: order.get(e["name"], -1))
    record["connectStrings"] = {
        name: connection
        for entry in entries.values()
        for chart in entry[INSTALLED]
        for name, connection in chart.get("connectStrings", {}).items()
    }
    record["namespaceOverride"] = context.namespace
    write_package(cluster, _without_empty(record, "connectStrings", "namespaceOverride"))


def _described(
    package: ZarfPackage, old: PackageRecord, deployed: Iterable[str], content: ContentStore
) -> PackageRecord:
    context = package.context
    text = content.path(context.definition.digest).read_text("utf-8", "replace")
    data, former = built_document(text, "zarf.yaml").data, old.get("data", {})
    # Zarf removes only the components that it finds here, so those of an earlier version stay.
    components = {each["name"]: each for each in data["components"]}
    gone = [each for each in former.get("components", ()) if each["name"] not in components]
    data["components"] = [
        each for each in (*gone, *components.values()) if each["name"] in deployed
    ]
    data["metadata"]["name"] = package.name  # Zarf finds the Secret again by this
    same_build = all(data.get(key) == former.get(key) for key in ("metadata", "build"))
    return {
        # That of the package as an OCI artifact, which only Zarf has worked out.
        "digest": old.get("digest", "") if same_build else "",
        "data": data,
        "cliVersion": ZARF_VERSION,
        "packageConnectivity": "connected" if context.connected else "airgap",
    }


def _merged_charts(
    listed: Iterable[Entry], before: Iterable[NodeRecord], now: Iterable[NodeRecord]
) -> list[Entry]:
    """The releases to list. One that dunnage did not install stays, so it can be removed."""
    was_ours, ours = _charts(before), _charts(now)
    theirs = [each for each in listed if _release(each) not in was_ours | ours]
    return [_without_empty(each, "connectStrings") for each in (*theirs, *ours.values())]


def _charts(records: Iterable[NodeRecord]) -> dict[tuple[str, str], Entry]:
    return {_release(each): each for r in records for each in r.facts.get(INSTALLED, ())}


def _release(chart: Entry) -> tuple[str, str]:
    return chart["namespace"], chart["chartName"]


def _status(nodes: Sequence[NodeRecord]) -> str:
    troubles = (_STATUSES[each.status] for each in nodes if each.status in _STATUSES)
    finished = all(each.status == "deployed" for each in nodes)
    return next(troubles, "Succeeded" if finished else "Deploying")


def _without_empty(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if value or key not in keys}


def _owner(record: NodeRecord) -> str:
    return record.owner or record.component


def _prefix(record: NodeRecord) -> str:
    return "".join(_owner(record).rpartition("/")[:2])
