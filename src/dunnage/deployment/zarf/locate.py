"""Which deployment a name means, and which cluster is the truth for it.

A plain Zarf package can be in any number of clusters under one name. A store keeps the first as
the deployment NAME, and each further one as NAME-cluster-ID, so that none overwrites another.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dunnage.archive.manifest import MANIFEST_ENTRY
from dunnage.cluster.names import in_cluster, without_cluster
from dunnage.cluster.target import ClusterTarget
from dunnage.deployment.clusters.select import cluster_of, describe, find_again, named_cluster
from dunnage.deployment.settings import ClusterFlags, RunSettings
from dunnage.deployment.stores.locate import find_store
from dunnage.deployment.stores.managed import listed_in
from dunnage.errors import DunnageError, Problem
from dunnage.state.deployments import is_recorded, source_path
from dunnage.state.foreign import is_foreign
from dunnage.state.ledger import Ledger
from dunnage.state.records import DeploymentRecord
from dunnage.state.stores.base import RECORD, Store, read_stored

if TYPE_CHECKING:
    from dunnage.archive.package import BuiltPackage


@dataclass(frozen=True)
class Located:
    store: Store
    name: str
    cluster: ClusterTarget | None = None
    """The one whose Secret is the truth. None if the records stand as they are."""
    notes: tuple[Problem, ...] = ()


class ClusterLookups:
    """Looks for each cluster once, so that one which is down costs a listing only one timeout."""

    def __init__(self, flags: ClusterFlags) -> None:
        self._flags = replace(flags, retarget=False)
        self._found: dict[ClusterTarget | None, ClusterTarget | DunnageError] = {}

    def of_shell(self) -> ClusterTarget | DunnageError | None:
        """The flags' cluster, or else the shell's. None if there is no kubeconfig."""
        has_any = os.environ.get("KUBECONFIG") or os.environ.get("KUBERNETES_SERVICE_HOST")
        if not (self._flags.is_named or has_any or Path("~/.kube/config").expanduser().exists()):
            return None  # before the Kubernetes client is imported, which is slow
        from dunnage.cluster.connect import NoKubeconfig

        found = self.of_record(None)
        return None if isinstance(found, NoKubeconfig) and not self._flags.is_named else found

    def of_record(self, recorded: ClusterTarget | None) -> ClusterTarget | DunnageError:
        if recorded not in self._found:
            try:
                found = (
                    find_again(recorded, self._flags) if recorded else named_cluster(self._flags)
                )
                self._found[recorded] = found
            except DunnageError as error:
                self._found[recorded] = error
        return self._found[recorded]


def locate_deployment(
    name: str,
    settings: RunSettings,
    *,
    existing: bool,
    ambient: bool,
    package: BuiltPackage | None = None,
    to_change: bool = False,
) -> Located:
    """Like `find_store`, but a plain Zarf package is found in its cluster too.

    `package` is the one to deploy. `ambient` lets the shell's kubeconfig choose the cluster.
    """
    unknown = None
    try:
        store = find_store(name, settings, existing=existing, ambient=ambient)
    except DunnageError as error:
        if not existing:
            raise
        unknown, store = error, find_store(name, settings, existing=False, ambient=ambient)
    flags, lookups = settings.cluster, ClusterLookups(settings.cluster)
    is_plain = not (package and MANIFEST_ENTRY in package.contents.checksums)
    is_known = is_recorded(store, name)
    ledger = following_cluster(store, name, settings) if is_known else None
    may_be_zarfs = (
        not is_known and is_plain and (existing or package) and not listed_in(store, name)
    )
    if settings.pod or flags.cluster_gone or not (ledger or may_be_zarfs):
        if unknown:
            raise unknown
        return Located(store, name)

    home = _cluster_of(ledger)
    # Zarf's spellings, and any deploy, go where the shell leads. Others go where the records do.
    follows_shell = flags.is_named or bool(package) or settings.opening.zarf_spelling or not ledger
    may_choose = (ambient or flags.is_named) and name == without_cluster(name)
    shell = None
    if may_choose and (follows_shell or _is_in_several(store, name)):
        shell = lookups.of_shell()
    if isinstance(shell, DunnageError) and follows_shell:
        if unknown:
            raise DunnageError.of([*unknown.problems, *shell.problems])
        if to_change and home and not package:
            raise shell  # it may be another cluster than the recorded one
        return Located(store, name, notes=(_out_of_date(name, shell),) if home and existing else ())
    if isinstance(shell, ClusterTarget):
        further = in_cluster(name, shell.identity)
        if is_recorded(store, further):
            follows = following_cluster(store, further, settings)
            return Located(store, further, shell if follows else None)
        if not home or home.identity == shell.identity:
            return Located(store, name, shell)
        if follows_shell and (flags.retarget or not is_plain or _may_be_same(home, shell)):
            return Located(store, name)  # the records move there, or the guard stops the command
        if follows_shell:
            return Located(store, further, shell, (_also_in(name, home, further),))
    if unknown:
        raise unknown
    return _at_home(store, name, home, lookups)


def located_as_recorded(
    store: Store, name: str, settings: RunSettings, lookups: ClusterLookups
) -> Located:
    """A deployment under exactly this name, with the cluster that its records name."""
    return _at_home(store, name, _cluster_of(following_cluster(store, name, settings)), lookups)


def _at_home(
    store: Store, name: str, home: ClusterTarget | None, lookups: ClusterLookups
) -> Located:
    if isinstance(found := home and lookups.of_record(home), DunnageError):
        return Located(store, name, notes=(_out_of_date(name, found),))
    return Located(store, name, found)


def following_cluster(store: Store, name: str, settings: RunSettings) -> Ledger | None:
    """The records, if they are a plain Zarf package's and no controller keeps them."""
    with suppress(DunnageError, ValueError):  # whoever reads them next says what is wrong
        record = read_stored(store, f"deployments/{name}/{RECORD}", DeploymentRecord)
        sources = (each.source for each in reversed(record.history if record else ()))
        if _is_plain(store, name, next(filter(None, sources), "")) and not listed_in(store, name):
            ledger = Ledger(store, name, settings.cluster.access)
            nodes = ledger.nodes.values()
            # An earlier version may have left a part that Zarf knows nothing of.
            if all(n.desired.context and not (n.provides or "/" in n.owner) for n in nodes):
                return ledger
    return None


def first_clusters_record(ledger: Ledger) -> DeploymentRecord | None:
    """The record of NAME, for a deployment NAME-cluster-ID that this store has not deployed yet."""
    first, sources = without_cluster(ledger.name), (each.source for each in ledger.history)
    if first == ledger.name or any(each and not is_foreign(each) for each in sources):
        return None
    return Ledger(ledger.store, first, ledger.access).record


def _is_plain(store: Store, name: str, source: str) -> bool:
    if is_foreign(source):
        return True
    stored = store.get(source_path(name, source)) if source else None
    entries = json.loads(stored.data).get("checksums") if stored else None
    return entries is not None and MANIFEST_ENTRY not in entries


def _cluster_of(ledger: Ledger | None) -> ClusterTarget | None:
    latest_first = sorted(
        ledger.in_order() if ledger else (), key=lambda each: each.updated, reverse=True
    )
    return next(filter(None, map(cluster_of, latest_first)), None)


def _may_be_same(one: ClusterTarget, other: ClusterTarget) -> bool:
    """Credentials that may not read a cluster's UID identify it by its address."""
    return one.server == other.server and one.server in (one.identity, other.identity)


def _is_in_several(store: Store, name: str) -> bool:
    return any(each != name == without_cluster(each) for each in store.children("deployments"))


def _out_of_date(name: str, error: DunnageError) -> Problem:
    return Problem(
        f"the cluster of {name} was not reached, so its records may be out of date",
        str(replace(error.problems[0], remedy="")),
        f"If that cluster no longer exists, run `dunnage remove {name} --cluster-gone`.",
        severity="warning",
    )


def _also_in(name: str, home: ClusterTarget, further: str) -> Problem:
    return Problem(
        f"{name} was deployed to another cluster, {describe(home)}, and stays as it is there",
        f"The records for this cluster have the name {further}. Here, {name} finds them too.",
        f"If the other no longer exists, run `dunnage remove {name} --cluster-gone`.",
        severity="warning",
    )
