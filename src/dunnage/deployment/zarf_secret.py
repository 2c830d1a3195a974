"""Writing Zarf's own record of a package, so that either tool can go on from the other."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dunnage.archive.zarf_versions import ZARF_VERSION
from dunnage.cluster.api import ApiError
from dunnage.cluster.connect import connect
from dunnage.cluster.names import record_key, without_cluster
from dunnage.cluster.zarf.package_secret import (
    PackageRecord,
    delete_package,
    read_secret,
    write_package,
)
from dunnage.definition.built_definition import built_document
from dunnage.deployment.clusters.select import cluster_of
from dunnage.errors import DunnageError, Problem
from dunnage.state.foreign import is_foreign
from dunnage.state.records import Context, NodeRecord, Revision, digest_of

if TYPE_CHECKING:
    from dunnage.archive.package import BuiltPackage
    from dunnage.deployment.session import Session

INSTALLED = "installedCharts"
_STATUSES = {"failed": "Failed", "interrupted": "Failed", "removing": "Removing"}
_DIGESTS_KEPT = 10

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


def zarf_packages(
    deployment: str, records: Iterable[NodeRecord], source: str = ""
) -> list[ZarfPackage]:
    """The packages that have used a cluster, each with the context of its latest deploy.

    That is the deploy of `source`, if it has reached the package.
    """
    found = {}
    for record in sorted(records, key=lambda each: (each.source == source, each.updated)):
        if (context := record.desired.context) and context.cluster:
            prefix, own = _prefix(record), record_key("", context.namespace)
            name = context.package if prefix else without_cluster(deployment).removesuffix(own)
            package = ZarfPackage(prefix, name, context)
            found[prefix, package.key] = package
    return list(found.values())


def deploy_id(revision: Revision) -> str:
    """Names a revision in the Secret, so that its store can tell its own deploys from others'."""
    return digest_of([revision.number, revision.who, revision.started.isoformat()])[:24]


class ZarfSecrets:
    """Keeps the Secrets of a session's packages up to date, through one revision."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.package: BuiltPackage | None = None
        """The one that is being deployed, unless it is an earlier revision's."""
        self._digests: dict[str, str] = {}
        self._all_done = False

    def before_step(self, node: NodeRecord) -> None:
        """Show the node's component as under way, with the release that it is about to make."""
        if cluster_of(node):
            self._write_all(working_on=node)  # the last write reports what is still wrong

    def write(self, *, all_done: bool = False) -> None:
        """`all_done` says that every node has succeeded, or has turned out not to run."""
        self._all_done = all_done
        if problems := self._write_all(working_on=None):
            summary = "Zarf's record of the package in the cluster could not be updated"
            remedy = "dunnage's own records are complete. Deploy again before Zarf works on it."
            self._session.settings.warn(Problem(summary, str(DunnageError.of(problems)), remedy))

    def _write_all(self, working_on: NodeRecord | None) -> list[Problem]:
        session, problems = self._session, list[Problem]()
        ledger, settings = session.ledger, session.settings
        before, now = (
            [*map(session.clusters.as_reached, each)]
            for each in (session.records_at_start, ledger.in_order())
        )
        clusters = filter(None, map(cluster_of, (*before, *now)))
        exists = any(not each.provider or each.provider in ledger.nodes for each in clusters)
        if settings.cluster.cluster_gone or not exists:
            return []
        source = ledger.history[-1].source
        current = {each.prefix: each for each in zarf_packages(ledger.name, now, source)}
        packages = (*zarf_packages(ledger.name, before), *current.values())
        for package in {(each.prefix, each.key): each for each in packages}.values():
            renamed = current.get(package.prefix, package).key != package.key
            if working_on and (renamed or package.prefix != _prefix(working_on)):
                continue
            ours = {} if renamed else package.components(now)
            try:
                self._update(package, ours, package.components(before), working_on)
            except DunnageError as error:
                # A Package's pod has rights in its own namespaces only.
                if not (settings.pod and isinstance(error, ApiError) and error.status == 403):
                    problems += error.problems
        return problems

    def _update(
        self,
        package: ZarfPackage,
        now: dict[str, list[NodeRecord]],
        before: dict[str, list[NodeRecord]],
        working_on: NodeRecord | None,
    ) -> None:
        ledger, context = self._session.ledger, package.context
        assert context.cluster is not None
        cluster, this = connect(context.cluster), deploy_id(ledger.history[-1])
        secret = read_secret(cluster, package.key)
        old, writers = (secret.record, dict(secret.writers)) if secret else ({}, {})
        entries = {each["name"]: each for each in old.get("deployedComponents", ())}
        touched = {name for name in now.keys() | before.keys() if now.get(name) != before.get(name)}
        is_deploy = ledger.history[-1].verb in ("deploy", "rollback")
        deployed = touched & now.keys() if is_deploy else set()
        is_new = not old or (deployed and this not in writers.values())
        generation = old.get("generation", 0) + bool(is_new)
        for name in touched | (now.keys() - entries.keys()):
            nodes, entry = now.get(name, []), entries.get(name, {})
            charts = _merged_charts(entry.get(INSTALLED, ()), before.get(name, ()), nodes)
            if nodes or charts:
                seen = generation if is_deploy else entry.get("observedGeneration", generation)
                status = self._status(nodes, working_on) if nodes else entry["status"]
                entries[name] = {"name": name, INSTALLED: charts}
                entries[name] |= {"status": status, "observedGeneration": seen}
            else:
                entries.pop(name, None)
        if not entries:
            delete_package(cluster, package.key)
            return
        known = set(map(deploy_id, ledger.history))
        for name, nodes in now.items():
            is_ours = not all(is_foreign(each.source) for each in nodes)
            if is_ours and (name in deployed or writers.get(name) not in known):
                writers[name] = this
        record: PackageRecord = old | {"name": package.name, "generation": generation}
        digests = dict(secret.digests) if secret else {}
        if digest := self._digest_of(package):
            digests.pop(context.definition.digest, None)
            digests[context.definition.digest] = digest
        listed = {each["name"] for each in old.get("data", {}).get("components", ())}
        if deployed or not old or (is_deploy and entries.keys() - listed):
            record |= self._described(package, old, entries, entries.keys() - deployed)
            record["digest"] = digests.get(context.definition.digest, "")
        record = _with_entries(record, entries.values(), context.namespace)
        writers = {name: writer for name, writer in writers.items() if name in entries}
        if not (secret and secret.is_stamped and (old, secret.writers) == (record, writers)):
            kept = dict(list(digests.items())[-_DIGESTS_KEPT:])
            write_package(
                cluster,
                record,
                package=context.package,
                writers=writers,
                digests=kept,
                store=ledger.store.label,
            )

    def _status(self, nodes: Sequence[NodeRecord], working_on: NodeRecord | None) -> str:
        """A component's. While a step runs, a failure may be one that this revision mends."""
        ledger, owner = self._session.ledger, _owner(nodes[0])
        assert ledger.record is not None
        revision = ledger.history[-1]
        if working_on and _owner(working_on) == owner:
            return "Removing" if working_on.status == "removing" else "Deploying"
        if troubles := [_STATUSES[each.status] for each in nodes if each.status in _STATUSES]:
            return troubles[0]
        unapplied = {name for name in ledger.record.pending if name.startswith(f"{owner}/")}
        unapplied -= {each.name for each in nodes if each.source == revision.source}
        is_behind = revision.source and unapplied and not self._all_done
        if is_behind or any(each.status != "deployed" for each in nodes):
            return "Deploying" if working_on else "Failed"
        return "Succeeded"

    def _digest_of(self, package: ZarfPackage) -> str:
        """The OCI digest, if this is one of the packages that were opened for the deploy."""
        if self.package and not self._digests:
            from dunnage.oci.package_manifest import package_digest
            from dunnage.packager.nested import PackageTree

            for tree in PackageTree(self.package).with_inner():
                with suppress(DunnageError):  # Zarf does without one too
                    digest = package_digest(tree.package.contents)
                    self._digests[tree.definition_blob.digest] = digest
        return self._digests.get(package.context.definition.digest, "")

    def _described(
        self,
        package: ZarfPackage,
        old: PackageRecord,
        listed: Collection[str],
        untouched: Collection[str],
    ) -> PackageRecord:
        context = package.context
        text = self._session.content.path(context.definition.digest).read_text("utf-8", "replace")
        data = built_document(text, "zarf.yaml").data
        former = {each["name"]: each for each in old.get("data", {}).get("components", ())}
        # Zarf removes a component by what it finds here, so each stays as it was deployed.
        components = {each["name"]: each for each in data["components"]}
        components |= {
            name: former[name] for name in untouched if name in components and name in former
        }
        gone = [each for name, each in former.items() if name not in components]
        data["components"] = [c for c in (*gone, *components.values()) if c["name"] in listed]
        data["metadata"]["name"] = package.name  # Zarf finds the Secret again by this
        return {
            "data": data,
            "cliVersion": ZARF_VERSION,
            "packageConnectivity": "connected" if context.connected else "airgap",
        }


def _with_entries(record: PackageRecord, entries: Collection[Entry], namespace: str) -> Entry:
    order = {each["name"]: index for index, each in enumerate(record["data"]["components"])}
    connections = {
        name: connection
        for entry in entries
        for chart in entry[INSTALLED]
        for name, connection in (chart.get("connectStrings") or {}).items()
    }
    record = record | {
        "deployedComponents": sorted(entries, key=lambda each: order.get(each["name"], -1)),
        "connectStrings": connections,
        "namespaceOverride": namespace,
    }
    return _without_empty(record, "connectStrings", "namespaceOverride")


def _merged_charts(
    listed: Iterable[Entry], before: Iterable[NodeRecord], now: Iterable[NodeRecord]
) -> list[Entry]:
    """The releases to list. One that dunnage did not install stays, so it can be removed."""
    was_ours, ours = _charts(before), _charts(now)
    theirs = [each for each in listed if release_of(each) not in was_ours | ours]
    return [_without_empty(each, "connectStrings") for each in (*theirs, *ours.values())]


def _charts(records: Iterable[NodeRecord]) -> dict[tuple[str, str], Entry]:
    return {release_of(each): each for r in records for each in r.facts.get(INSTALLED, ())}


def release_of(chart: Entry) -> tuple[str, str]:
    return chart["namespace"], chart["chartName"]


def _without_empty(entry: Entry, *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if value or key not in keys}


def _owner(record: NodeRecord) -> str:
    return record.owner or record.component


def _prefix(record: NodeRecord) -> str:
    return "".join(_owner(record).rpartition("/")[:2])
