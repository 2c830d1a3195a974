"""Correcting a deployment's records by Zarf's Secret, before a verb reads them.

The corrections stay in memory until a verb changes something, so reading never loses a record.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.zarf_versions import NEEDS_DUNNAGE, ZARF_VERSION
from dunnage.cluster.api import ApiError
from dunnage.cluster.client import Cluster
from dunnage.cluster.connect import connect
from dunnage.cluster.names import without_cluster
from dunnage.cluster.target import ClusterTarget
from dunnage.cluster.zarf.package_secret import PackageSecret, read_secret, removed_components
from dunnage.deployment.clusters.select import cluster_of
from dunnage.deployment.zarf_secret import INSTALLED, deploy_id, release_of
from dunnage.errors import DunnageError, Problem
from dunnage.state.foreign import foreign_source, is_foreign
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord, NodeRecord, PackageId, Revision, now
from dunnage.state.stores.memory import ReadOnlyStore

if TYPE_CHECKING:
    from dunnage.deployment.pins import Pins

_RESULTS = {"Failed": "failed", "Deploying": "waiting", "Removing": "waiting"}


def reconcile(ledger: Ledger, target: ClusterTarget, pins: Pins | None = None) -> list[Problem]:
    """Return any warning. With `pins`, the records get what a step needs to work on them."""
    cluster = connect(target)
    try:
        secret = read_secret(cluster, without_cluster(ledger.name))
        _Reconciler(ledger, cluster, secret, pins).run()
    except ApiError as error:
        if error.status != 403:
            raise
        # Credentials for one namespace have only the records to go by.
        return [unread_secret(ledger.name, error)]
    return []


class _Reconciler:
    def __init__(
        self, ledger: Ledger, cluster: Cluster, secret: PackageSecret | None, pins: Pins | None
    ) -> None:
        self._ledger, self._cluster, self._secret, self._pins = ledger, cluster, secret, pins
        self._own: dict[str, list[NodeRecord]] = {}
        for node in ledger.in_order():
            self._own.setdefault(node.component, []).append(node)

    def run(self) -> None:
        ledger, secret = self._ledger, self._secret
        theirs, gone = self._deployed_by_others(), self._removed()
        if not (theirs or gone):
            return
        nodes: dict[str, NodeRecord | None] = {
            node.slot: None for name in (*theirs, *gone) for node in self._own.get(name, ())
        }
        record = ledger.record
        if secret and theirs:
            record = self._with_their_deploy(secret, theirs)
            nodes |= {each.slot: each for each in self._adopted(secret, theirs, record)}
        assert record is not None
        if gone:
            record = _with_revision(
                record, verb="remove", started=secret.changed if secret else now()
            )
        pending = {
            n: at for n, at in record.pending.items() if n.split("/")[0] not in theirs + gone
        }
        nodes |= _in_sequence([n for n in (ledger.nodes | nodes).values() if n], record.components)
        ledger.correct(record.model_copy(update={"pending": pending}), nodes)

    def _deployed_by_others(self) -> list[str]:
        """The components that the Secret lists, and whose last deploy was not from this store."""
        if not (secret := self._secret):
            return []
        history = self._ledger.history
        known = {*map(deploy_id, history)}
        is_from_before = not secret.is_stamped and self._written_by_first_release(secret)

        def is_ours(component: str, writer: str) -> bool:
            has_own = any(not is_foreign(each.source) for each in self._own.get(component, ()))
            # A deploy that the history has came before ours, which failed to update the Secret.
            is_superseded = any(each.source == foreign_source(writer) for each in history)
            return has_own and (is_from_before or writer in known or is_superseded)

        theirs = [name for name, writer in secret.writers.items() if not is_ours(name, writer)]
        required = secret.record["data"].get("build", {}).get("versionRequirements") or ()
        # A list of the cluster's packages has no store, and may show it.
        has_store = not isinstance(self._ledger.store, ReadOnlyStore)
        if theirs and has_store and NEEDS_DUNNAGE in required:
            raise DunnageError(
                f"dunnage deployed {self._ledger.name}, but from another store",
                detail="The cluster's record does not hold its Terraform state or its inputs.",
                remedy="Work on the machine that deployed it, or name that store with --store.",
            )
        return theirs

    def _written_by_first_release(self, secret: PackageSecret) -> bool:
        """dunnage 0.1.0 wrote no digest, but kept Zarf's when it deployed the same build."""
        record, data = secret.record, secret.record["data"]
        if not record.get("digest"):
            versions = {each.package.version for each in self._ledger.history}
            is_known = data["metadata"].get("version", "") in versions
            return is_known and record.get("cliVersion") == ZARF_VERSION
        from dunnage.definition.built_definition import built_data

        content = ContentStore(host.home_folder() / "content")
        digest = self._ledger.record.package.digest if self._ledger.record else ""
        with suppress(DunnageError, OSError):  # only the machine that deployed it has the package
            ours = built_data(content.path(digest.removeprefix("sha256:")).read_bytes())
            return record.get("generation", 0) > 1 and _build_of(ours) == _build_of(data)
        return False

    def _removed(self) -> list[str]:
        """The components that the Secret no longer lists, and of which no release is left.

        Zarf also stops listing a component when a deploy merely leaves it out.
        """
        secret = self._secret
        unlisted = {
            name: [self._exists(chart) for node in nodes for chart in _charts(node)]
            for name, nodes in self._own.items()
            if any(map(cluster_of, nodes)) and not (secret and name in secret.writers)
        }
        every = [exists for each in unlisted.values() for exists in each]
        if not secret and every and all(every):
            return []  # only the Secret is lost
        removed = removed_components(secret.record) if secret else unlisted.keys()
        return [n for n, found in unlisted.items() if not any(found) and (found or n in removed)]

    def _exists(self, chart: dict[str, Any]) -> bool:
        namespace, name = release_of(chart)
        return bool(self._cluster.list("v1", "Secret", namespace, f"owner=helm,name={name}"))

    def _with_their_deploy(self, secret: PackageSecret, theirs: Sequence[str]) -> DeploymentRecord:
        """The deployment's record, with a revision for each deploy that it has not seen."""
        data, record = secret.record["data"], self._ledger.record
        package = PackageId(
            name=secret.package,
            version=str(data["metadata"].get("version", "")),
            digest=secret.record.get("digest", ""),
        )
        record = record or DeploymentRecord(name=self._ledger.name, package=package, verified_by="")
        statuses = [each.get("status") for each in secret.record["deployedComponents"]]
        result = next((_RESULTS[each] for each in _RESULTS if each in statuses), "succeeded")
        for source in dict.fromkeys(foreign_source(secret.writers[name]) for name in theirs):
            if all(each.source != source for each in record.history):
                # The Secret lists only what that deploy selected, so it shows none to be dropped.
                listed = (*(each["name"] for each in data["components"]), *secret.writers)
                names = _merged_order(record.components, list(dict.fromkeys(listed)))
                record = record.model_copy(update={"package": package, "components": names})
                record = _with_revision(
                    record, verb="deploy", source=source, started=secret.changed, result=result
                )
        return record

    def _adopted(
        self, secret: PackageSecret, theirs: Collection[str], record: DeploymentRecord
    ) -> Iterator[NodeRecord]:
        from dunnage.deployment.zarf.adopt import Adoption

        adoption = Adoption(self._ledger, secret, self._cluster.target, self._pins)
        for entry in (e for e in secret.record["deployedComponents"] if e["name"] in theirs):
            before, listed = (
                self._own.get(entry["name"], ()),
                set(map(release_of, entry[INSTALLED])),
            )
            unlisted = (c for node in before for c in _charts(node) if release_of(c) not in listed)
            charts = [*filter(self._exists, unlisted), *entry[INSTALLED]]
            source = foreign_source(secret.writers[entry["name"]])
            revision = next(each for each in record.history if each.source == source)
            yield from adoption.records(entry | {INSTALLED: charts}, revision)


def unread_secret(name: str, error: DunnageError) -> Problem:
    return Problem(
        f"the records of {name} could not be checked against Zarf's record in the cluster",
        str(replace(error.problems[0], remedy="")),
        error.problems[0].remedy,
        severity="warning",
    )


def _charts(node: NodeRecord) -> list[dict[str, Any]]:
    return list(node.facts.get(INSTALLED, ()))


def _build_of(data: dict[str, Any]) -> str:
    metadata, build = data["metadata"], data.get("build", {})
    return json.dumps([metadata.get("aggregateChecksum"), build.get("timestamp")])


def _with_revision(record: DeploymentRecord, **fields: Any) -> DeploymentRecord:
    number = record.history[-1].number + 1 if record.history else 1
    given = {"result": "succeeded", "finished": fields["started"]} | fields
    revision = Revision(number=number, package=record.package, who="zarf", **given)
    return record.model_copy(update={"history": (*record.history, revision)})


def _merged_order(old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    """`new`, with each other name of `old` after the one that it followed."""
    merged = list(new)
    for index, name in enumerate(old):
        if name not in merged:
            merged.insert(merged.index(old[index - 1]) + 1 if index else 0, name)
    return tuple(merged)


def _in_sequence(nodes: Sequence[NodeRecord], components: Sequence[str]) -> dict[str, NodeRecord]:
    """The nodes by slot, each after the one before it, as Zarf deploys them."""
    rank = {name: index for index, name in enumerate(components)}
    ordered: dict[str, NodeRecord] = {}
    for node in sorted(nodes, key=lambda each: (rank.get(each.component, -1), each.position)):
        update = {"position": len(ordered), "needs": tuple(ordered)[-1:]}
        ordered[node.slot] = node.model_copy(update=update)
    return ordered
